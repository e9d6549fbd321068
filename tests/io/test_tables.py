import numpy as np
import pytest

from pcbench import InputError
from pcbench.io.labels import read_labels
from pcbench.io.scans import read_scan

POSITIONS = [[0.5, -1.25, 2.5], [1.5, 2.5, -0.75], [7.25, 8.5, 9.5]]
ROWS = "0.5,-1.25,2.5\n1.5,2.5,-0.75\n7.25,8.5,9.5\n"


def each(pattern):
    return "".join(pattern.format(row, n=n) + "\n" for n, row in enumerate(ROWS.splitlines()))


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_habits_gives_the_clean_result(survey, saved, seed):
    truth, random = survey(seed, 6), np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    records, mark = truth.records(), pick(",", ", ", ";", "\t", " ", "|")
    names = random.permutation(records.dtype.names).tolist()
    cell = pick("{}", '"{}"')
    lines = [mark.join(cell.format(value) for value in row) for row in records[names].tolist()]
    if "," not in mark and pick(True, False):
        lines = [line.replace(".", ",") for line in lines]
    lines.insert(3, pick("", "# checked", "// checked", "  "))
    header = pick("", "# ", "//") + mark.join(map(pick(str.upper, str.title, str), names))
    title = pick("", "Scan 3 2024", "Façade, north side", "Columns are x, y and z in metres")
    ending = pick("\n", "\r\n", "\r")
    text = pick("", "\ufeff") + ending.join([title, header, pick("", "6"), *lines, *pick([], [""])])
    points = read_scan(saved(pick("a.csv", "a.TXT", "a.xyz", "a.pts"), text)).points
    assert np.array_equal(points.positions, truth.positions)
    assert np.allclose(points.fields["colors"], truth.colors / 255)
    assert np.array_equal(points.fields["labels"], truth.labels)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n" + ROWS,
        ",x,y,z\n" + each("{n},{}"),
        "Point #,X (m),Y (m),Z (m)\n" + each("{n},{}"),
        "id,by,site,note,x,y,z\n" + each("P{n},Ann,north,ok,{}"),
        "Points:0,Points:1,Points:2\n" + ROWS,
        "sep=,\nx_m,y_m,z_m\nm,m,m\n" + ROWS,
        "x,y,z\n" + ROWS.replace("\n", "\nx,y,z\n", 1),
        "id x y z\n" + each("{n},{}"),
        "Scan 3 of 12\n" + ROWS,
        "Scan of chair\n" + ROWS.replace(",", " "),
        "1\n" + ROWS.replace("\n", "\n2\n", 1),
        ("name,x,y,z\n" + each("P{n},{}")).replace(",", "\t").replace(".", ","),
        "x,y,z,note\n" + each('{},"wet, 50% done; see 1|2"'),
    ],
)
def test_finds_the_positions(saved, text):
    assert read_scan(saved("a.txt", text)).points.positions.tolist() == POSITIONS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (each("{n},{}"), "first column numbers the rows"),
        (",0,1,2\n" + each("{n},{}"), "first column numbers the rows"),
        (each("P{n},{}"), "does not start with x"),
        ("time lon lat h\n" + each("9,{}").replace(",", " "), "does not name x, y and z"),
        ("1,5,2,05,3,5\n", "decimal commas between commas"),
        ("x\ty\tz\n1,234\t2.5\t3.5\n", "both commas and points"),
        ("1.234,5;2,5;3,5\n", "thousands separator"),
        ("1.5,2.5\n3.5,4.5\n", "is not x, y and z"),
        ("x,y,z,x\n1,2,3,4\n", "two columns are named 'x'"),
        ("about 1.5 2.5 3.5\n4.5 5.5 6.5\n", "about 1.5"),
        ("x,y,z\n% note\n1,2,3\n#DIV/0!,2,3\n", "#DIV/0!"),
        ("x,y,z,label\n1,2,3,4\n1,2,3\n", "a row holds 3"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"a.txt.*{cause}"):
        read_scan(saved("a.txt", text))


@pytest.mark.parametrize("pattern", ["{n},{},7", "P{n},{},7"])
def test_columns_can_be_named(saved, pattern):
    path = saved("a.txt", each(pattern))
    points = read_scan(path, ["id", "x", "y", "z", "label"]).points
    assert (points.positions.tolist(), points.fields["labels"].tolist()) == (POSITIONS, [7] * 3)
    with pytest.raises(InputError, match="has 5 columns, but 3 are named"):
        read_scan(path, ["x", "y", "z"])


@pytest.mark.parametrize(
    ("name", "more", "fields"),
    [
        ("a.xyz", "0,0.6,-0.8", {"normals"}),
        ("a.xyz", "200,10,0", {"colors"}),
        ("a.xyz", "200,10,0,0,0.6,-0.8", {"colors", "normals"}),
        ("a.xyz", "0.25", {"intensity"}),
        ("a.pts", "-1200,200,10,0", {"intensity", "colors"}),
        ("a.xyz", "3", set()),
        ("a.xyz", "200,10,0,3", set()),
    ],
)
def test_unnamed_columns_count_only_where_their_values_tell(saved, name, more, fields):
    scan = read_scan(saved(name, each("{}," + more)))
    assert set(scan.points.fields) == fields and bool(scan.unnamed) == (not fields)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.labels", "4\n0\n252"),
        ("a.seg", "\ufeff4.0\r\n0.0\r\n\r\n2.52e2\r\n"),
        ("a.label", "4 0 252\n"),
        ("a.csv", 'Labels of scan 3\n\n"class",\n"4",\n"0",\n"252",\n'),
        ("a.csv", ",label,note\n0,4,ok\n1,0\n2,252,ok\n"),
        ("a.npy", np.array([[4], [0], [252]], np.int16)),
        ("a.label", (np.array([4, 0, 252], "<u4") | 9 << 16).tobytes()),
    ],
)
def test_reads_a_label_file_however_it_is_saved(saved, name, content):
    assert read_labels(saved(name, content)).tolist() == [4, 0, 252]


@pytest.mark.parametrize("content", ["1\n2.5\n", "1 2\n3 4\n", "1\nwall\n", "", b"\1\0\0\0\1"])
def test_refuses_other_label_files(saved, content):
    with pytest.raises(InputError, match=r"a\.label: "):
        read_labels(saved("a.label", content))
