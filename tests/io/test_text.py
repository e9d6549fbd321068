import numpy as np
import pytest

from pcbench import InputError
from pcbench.io.text import read_point_table

CLEAN = "0.5,-1.25,2,0,0,1\n1.5,2.5,-3e-1,0,1,0\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cloud.txt").write_bytes(text.encode(encoding))
    return read_point_table(tmp_path / "cloud.txt")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", mark) for mark in (" ", "\t", ";", ", ", " ; ", "|", "   ")),
        *(CLEAN.replace(",", mark).replace(".", ",") for mark in (";", "\t", " ")),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",\n,,,,,\n\n"),
        "# a comment\n" + CLEAN,
        "2\n" + CLEAN,
        "x,y,z,nx,ny,nz,note\n" + CLEAN.replace("\n", ",checked\n"),
        "Scan of a chair\n\nX,Y,Z,Nx,Ny,Nz\n" + CLEAN,
        "nx,ny,nz,z,x,y,intensity\n0,0,1,2,0.5,-1.25,7\n0,1,0,-0.3,1.5,2.5,7\n",
        '"0.5","-1.25","2","0","0","1"\n"1.5","2.5","-0.3","0","1","0"\n',
    ],
)
def test_reads_a_table_however_it_is_saved(tmp_path, text):
    points = read(tmp_path, text)
    assert np.array_equal(points.positions, [[0.5, -1.25, 2], [1.5, 2.5, -0.3]])
    assert np.array_equal(points.fields["normals"], [[0, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "1,2", "'1,2' is not 6 numbers"),
        ("0.5,oops,2,0,0,1\n" + CLEAN, "oops"),
        ("x,y,z\nn/a,1,2\n3,4,5\n", "n/a"),
        ("x,y,z\n3,4,5\n#REF!,1,2\n", "#REF!"),
        ("x,y,z\n3,4,5\n1,234.5,1,2\n", "a row holds 4"),
        (CLEAN + "nan,0,0,0,0,1", "point 3 has a NaN"),
        ("3\n" + CLEAN, "announces 3 points but holds 2"),
        ("x,y,z\n0,5,1,25,2,5\n", "header names 3 columns"),
        ("1,2,3,4\n", "a row per point"),
        ("", "no row of x, y, z"),
    ],
)
def test_refuses_a_broken_table_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"cloud.txt.*{cause}"):
        read(tmp_path, text)


def test_refuses_another_encoding(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
