from pcbench.reporting.tables import Entry, Table
from tests.helpers import ODD_NAMES, rows_of

NAMES = [*ODD_NAMES, "[bold]a|b\\"]
TABLE = Table(
    "[red]title",
    ["name", "gap"],
    [[Entry(name), Entry("-1")] for name in NAMES],
    records=[{"name": name, "gap": -1} for name in NAMES],
)


def test_names_stay_text_in_every_format(tmp_path, capsys):
    TABLE.save(tmp_path, "table")
    rows = rows_of(tmp_path / "table.csv")
    assert [row["name"] for row in rows] == [name.replace("=1", "'=1") for name in NAMES]
    assert rows[0]["gap"] == "-1"

    assert [line.split(" & ")[0] for line in TABLE.latex().splitlines()[5:11]] == [
        r"\textless{}b\textgreater{}x\textless{}/b\textgreater{}",
        "=1+1",
        r"50\%\_a\&b",
        r"\$x\$",
        "椅子",
        r"{[}bold]a\textbar{}b\textbackslash{}",
    ]
    assert [line[2:].removesuffix(" | -1 |") for line in TABLE.markdown().splitlines()[2:]] == [
        r"\<b\>x\</b\>",
        "=1+1",
        r"50%\_a\&b",
        r"\$x\$",
        "椅子",
        r"\[bold\]a\|b\\",
    ]

    TABLE.print()
    printed = capsys.readouterr().out
    assert all(name in printed for name in [*NAMES, "[red]title"])
