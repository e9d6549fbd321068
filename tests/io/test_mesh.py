import numpy as np
import pytest

from pcbench import InputError
from pcbench.io.mesh import Mesh, read_off

SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"
FUSED = f"OFF4 1 0\n{SQUARE}4 0 1 2 3\n"


def read(tmp_path, text):
    (tmp_path / "shape.off").write_bytes(text.encode())
    return read_off(tmp_path / "shape.off")


def area(mesh):
    first, second, third = mesh.vertices[mesh.triangles.T]
    return np.linalg.norm(np.cross(second - first, third - first), axis=1).sum() / 2


@pytest.mark.parametrize(
    "text",
    [
        FUSED,
        FUSED.replace("OFF", "OFF\n"),
        FUSED.replace("OFF", "  OFF "),
        FUSED.replace("\n", "\r\n"),
        FUSED.replace("\n", "\r"),
        "\ufeff" + FUSED,
        "# made by a scanner\n" + FUSED.replace("\n", " # note\n\n  \n"),
        FUSED.replace(" ", "\t").rstrip(),
        "COFF\n4 1 0\n" + SQUARE.replace("\n", " 9 9 9 255\n") + "4 0 1 2 3 0.5 0.5 0.5\n",
    ],
)
def test_reads_a_square_however_it_is_saved(tmp_path, text):
    mesh = read(tmp_path, text)
    assert (len(mesh.vertices), len(mesh.triangles), area(mesh)) == (4, 2, 1)


def test_polygons_become_fans(tmp_path):
    mesh = read(tmp_path, f"OFF\n5 2 0\n{SQUARE}-1 0.5 0\n5 0 1 2 3 4\n3 0 1 2\n")
    assert (len(mesh.triangles), area(mesh)) == (4, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"OFF\n4 2 0\n{SQUARE}3 0 1 2\n", "cut short"),
        (f"OFF\n4 1 0\n{SQUARE}3 0 1", "cut short"),
        (f"OFF\n4 1 0\n{SQUARE}4 0 1 2\n", "lacks some"),
        (f"OFF\n4 1 0\n{SQUARE}3 0 1 4\n", "vertex outside 0 to 3"),
        (f"OFF\n4 1 0\n{SQUARE}3 0 1 -1\n", "vertex outside"),
        ("OFF\n99999999999 1 0\n0 0 0\n", "cut short"),
        (FUSED.replace("1 1 0", "1 nan 0"), "vertex 3 has a NaN"),
        (FUSED.replace("1 1 0", "1 one 0"), "'1 one 0'"),
        (f"OFF\n4 0 0\n{SQUARE}", "no surface"),
        ("", "does not start with OFF"),
    ],
)
def test_refuses_a_broken_file_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"shape.off.*{cause}"):
        read(tmp_path, text)


@pytest.mark.parametrize("pieces", [1, 100])
def test_samples_by_area(pieces):
    small = [[0, 1, 0], *([x, 0, 0] for x in np.linspace(0, 1, pieces + 1))]
    vertices = np.array([[0, 0, 1], [3, 0, 1], [0, 3, 1], *small], float)
    triangles = np.array([[0, 1, 2], [0, 0, 1], *([3, 4 + i, 5 + i] for i in range(pieces))])
    points = Mesh(vertices, triangles).sample(20_000, np.random.default_rng(0))
    large = points.positions[points.positions[:, 2] == 1]
    assert len(large) / 20_000 == pytest.approx(0.9, abs=0.01)
    assert large.mean(axis=0) == pytest.approx([1, 1, 1], abs=0.02)
    assert (large[:, :2].sum(axis=1) <= 3).all()
    assert np.allclose(points.fields["normals"], [0, 0, 1])


def test_a_mesh_without_area_is_refused():
    with pytest.raises(InputError, match=r"flat\.off: has no surface"):
        Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])).sample(5, np.random.default_rng(), "flat.off")


def test_reads_real_files(real_data):
    for name in ("comments", "whitespace"):
        mesh = read_off(real_data / f"formats/trimesh/{name}.off")
        assert (len(mesh.vertices), len(mesh.triangles)) == (8, 12)
    assert area(read_off(real_data / "formats/modelnet/bathtub_0002.off")) > 0


def test_samples_blend_colours_and_take_the_nearest_label():
    fields = {"colors": np.eye(3), "labels": np.arange(3)}
    mesh = Mesh(np.eye(3), np.array([[0, 1, 2]]), vertex_fields=fields)
    points = mesh.sample(200, np.random.default_rng(0))
    assert np.allclose(points.fields["colors"], points.positions)
    assert np.array_equal(points.fields["labels"], points.positions.argmax(axis=1))
