import struct
from contextlib import suppress

import laspy
import numpy as np
import pytest
import trimesh
from pypcd4 import PointCloud

from pcbench import InputError
from pcbench.io import limits
from pcbench.io.scans import SUFFIXES, read_scan

PLY = "ply\nformat {} 1.0\nelement vertex {}\n{}end_header\n"
XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "element face {}\nproperty list uchar int vertex_indices\n"
PCD = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
    "WIDTH {0}\nHEIGHT 1\nPOINTS {0}\nDATA {1}\n"
)
HOUSE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.5, 2, 0]])
CORNERS = "".join("{} {} {}\n".format(*corner) for corner in HOUSE)
TRIANGLES = trimesh.Trimesh(HOUSE, [[0, 1, 2], [0, 2, 3], [3, 2, 4]])
MESHES = {
    "text.ply": PLY.format("ascii", 5, XYZ + FACES.format(2)) + CORNERS + "4 0 1 2 3\n3 3 2 4\n",
    "a.off": f"OFF\n5 2 0\n{CORNERS}4 0 1 2 3\n3 3 2 4\n",
    "a.obj": "".join(f"v {line}\n" for line in CORNERS.splitlines())
    + "vt 0 0\nusemtl roof\nf 1/1 2/1 3/1 4/1\nf -2//1 -3//1 -1//1\n",
    "text.stl": TRIANGLES.export(file_type="stl_ascii"),
}
BINARY_MESHES = {
    "big.ply": PLY.format("binary_big_endian", 5, XYZ + FACES.format(2)).encode()
    + HOUSE.astype(">f4").tobytes()
    + struct.pack(">B4iB3i", 4, 0, 1, 2, 3, 3, 3, 2, 4),
    "a.stl": b"solid" + TRIANGLES.export(file_type="stl")[5:],
}


def area(scan):
    return trimesh.Trimesh(scan.mesh.vertices, scan.mesh.triangles).area


@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_points_to_the_millimetre(survey, kind, seed):
    truth = survey(seed)
    points = read_scan(truth.save(kind)).points
    assert np.abs(points.positions - truth.positions).max() < 1e-6
    assert np.allclose(points.fields["colors"], truth.colors / 255, atol=1e-6)
    assert np.array_equal(points.fields["labels"], truth.labels)


def test_a_cut_file_is_refused_or_whole(survey, kind):
    truth = survey()
    path = truth.save(kind)
    content = path.read_bytes()
    # Text cannot show a cut within its last number, nor without a count one at a row's end.
    for size in np.random.default_rng(0).integers(0, len(content) - 3, 25):
        if kind.endswith(".csv") and content[:size].rpartition(b"\n")[2].count(b",") in (0, 6):
            continue
        path.write_bytes(content[:size])
        try:
            assert np.array_equal(read_scan(path).points.fields["labels"], truth.labels)
        except InputError as error:
            assert path.name in str(error)


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_byte_never_gives_a_traceback(survey, kind):
    path, random = survey().save(kind), np.random.default_rng(0)
    content = path.read_bytes()
    for _ in range(40):
        damaged = bytearray(content)
        damaged[random.integers(min(len(content), 560))] = random.integers(256)
        path.write_bytes(damaged)
        with suppress(InputError):
            read_scan(path)


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t").replace("\n", " \n\n"),
        lambda text: text.replace(".", ","),
    ],
)
def test_reads_a_text_mesh_however_it_is_saved(saved, name, change):
    assert area(read_scan(saved(name, change(MESHES[name])))) == 1.5


@pytest.mark.parametrize("name", BINARY_MESHES)
def test_reads_binary_meshes(saved, name):
    assert area(read_scan(saved(name, BINARY_MESHES[name]))) == 1.5


@pytest.mark.parametrize("name", ["text.ply", "a.off", "text.stl", *BINARY_MESHES])
def test_a_mesh_cut_anywhere_is_refused(saved, name):
    content = BINARY_MESHES.get(name) or MESHES[name].rstrip().encode()
    for size in range(len(content) - 1, 0, -3):
        with pytest.raises(InputError, match=name):
            read_scan(saved(name, content[:size]))


def test_a_mesh_gives_surface_points_or_vertices_with_normals(saved):
    scan = read_scan(saved("a.off", MESHES["a.off"]))
    surface, vertices = scan.surface(3000, np.random.default_rng(0)), scan.vertices()
    assert (surface.positions[:, 1] > 1).mean() == pytest.approx(1 / 3, abs=0.03)
    assert np.array_equal(vertices.positions, HOUSE)
    assert np.allclose(vertices.fields["normals"], [0, 0, 1])


@pytest.mark.parametrize("red", ["16711680", "4294901760", "2.3418052e-38"])
@pytest.mark.parametrize(
    "change", [("", ""), ("\n", "\r"), ("VERSION 0.7", "VERSION .5"), ("COUNT 1 1 1 1\n", "")]
)
def test_an_organised_pcd_keeps_its_gaps_digits_and_colours(saved, red, change):
    text = PCD.format(3, "ascii") + f"5000000.123 2 3 {red}\nnan nan nan 0\n4  5\t6 {red}\n"
    scan = read_scan(saved("a.pcd", text.replace(*change)))
    assert scan.valid.tolist() == [True, False, True]
    assert scan.vertices().positions.tolist() == [[5000000.123, 2, 3], [4, 5, 6]]
    assert scan.vertices().fields["colors"].tolist() == [[1, 0, 0]] * 2


@pytest.mark.parametrize("top", [1, 255, 65535])
def test_colours_and_intensities_come_to_the_unit_range(saved, top):
    table = np.array([[0.5, 1, 2, 0.2, 1, 0, 0.6], [3, 4, 5, 1, 0.4, 0.8, 0]], np.float32)
    table[:, 3:] *= top
    scan = read_scan(saved("a.npy", table), ["x", "y", "z", "intensity", "r", "g", "b"])
    assert np.allclose(scan.points.fields["colors"], [[1, 0, 0.6], [0.4, 0.8, 0]])
    assert np.allclose(scan.points.fields["intensity"], [[0.2], [1]])
    assert np.array_equal(scan.contents.columns["intensity"], table[:, 3])


def test_reads_raw_floats(saved):
    table = np.random.default_rng(0).random((20, 5), np.float32) - np.float32([9, 9, 9, 0, 0])
    kitti = read_scan(saved("a.bin", table[:, :4].tobytes())).points
    assert np.array_equal(np.hstack([kitti.positions, kitti.fields["intensity"]]), table[:, :4])
    five = read_scan(saved("a.bin", table.tobytes()), ["x", "y", "z", "intensity", "ring"])
    assert np.array_equal(five.points.positions, table[:, :3])
    for other in (table, table[:, :4].astype(float), table.ravel()[:7]):
        with pytest.raises(InputError, match=r"a\.bin: is not whole rows"):
            read_scan(saved("a.bin", other.tobytes()))


def test_labels_come_from_the_named_field(survey):
    truth = survey()
    path = truth.save("4.las")
    assert np.array_equal(
        read_scan(path, label_field="Red").points.fields["labels"] // 257, truth.colors[:, 0]
    )
    assert "labels" not in read_scan(path, label_field="species").points.fields
    truth.labels[:] = 0  # LAS for "never classified"
    assert "labels" not in read_scan(truth.save("4.las")).points.fields


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.e57", "1 2 3", "no known point-cloud format"),
        ("a.ply", "", "is empty"),
        ("a.ply", PLY.format("ascii", 10**12, XYZ) + "1 2 3\n", "over the limit"),
        ("a.ply", PLY.format("binary_big_endian", 10**8, XYZ) + "0" * 12, "cut short"),
        ("a.ply", PLY.format("binary_big_endian", 1, XYZ) + "0" * 24, "more data"),
        ("a.ply", PLY.format("ascii", 1, "property float u\n") + "1\n", "no columns x, y and z"),
        ("a.ply", MESHES["text.ply"].replace("3 3 2 4", "3 3 2 5"), "a face uses a vertex"),
        ("a.pcd", PCD.format(10**12, "binary"), "over the limit"),
        ("a.pcd", PCD.format(10**8, "binary_compressed") + "0" * 99, "cut short"),
        ("a.pcd", PCD.format(1, "ascii").replace("1 1 1 1", "1 1 1 999999999"), "header"),
        ("a.pts", "99999999999\n1 2 3\n", "announces 99999999999 points but holds 1"),
        ("a.stl", b" " * 80 + b"\xff" * 54, "not a whole STL"),
        ("a.obj", MESHES["a.obj"] + "f 1 2", "cut short"),
        ("a.xyz", "nan nan nan\n", "none of its 1 points is finite"),
        ("a.npy", np.ones((3, 50)), "Transpose"),
        ("a.npy", np.ones((4, 50, 3)), "a row per point"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refuses_by_name(saved, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_scan(saved(name, content))


@pytest.mark.parametrize("name", ["2.las", "4.laz"])
@pytest.mark.parametrize("count", [10**8, 4 * 10**9])
def test_a_las_header_cannot_claim_points(survey, name, count):
    path = survey().save(name)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 107 if name == "2.las" else 247, count)
    path.write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_scan(path)


def test_a_laz_header_cannot_claim_chunks(survey):
    path = survey().save("4.laz")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"laszip encoded") + 64, 2**31)
    path.write_bytes(content)
    with pytest.raises(InputError, match="not a whole LAS or LAZ"):
        read_scan(path)


def test_an_array_header_cannot_claim_points(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"a\.npy: is not a whole"):
        read_scan(tmp_path / "a.npy")


def test_limits_hold_in_every_format(survey, kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_POINTS", 10)
    with pytest.raises(InputError, match="over the limit of 10"):
        read_scan(survey().save(kind))


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
def test_nothing_is_unpickled(tmp_path, suffix):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = tmp_path / f"a{suffix}"
    (np.save if suffix == ".npy" else np.savez)(path, np.array([Marker()]))
    with pytest.raises(InputError, match="of numbers"):
        read_scan(path)
    assert not (tmp_path / "ran").exists()


def library_count(path):
    if path.suffix in (".las", ".laz"):
        return len(laspy.read(path).points)
    if path.suffix == ".pcd":
        return PointCloud.from_path(path).points
    if path.name in ("box.obj", "negative_indices.obj"):  # trimesh splits one, fails on the other
        return 8
    kept = {"maintain_order": True, "skip_materials": True, "fix_texture": False}
    return len(trimesh.load(path, process=False, **kept).vertices)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:trimesh")
def test_real_files_have_the_points_that_their_libraries_find(real_data):
    invalid = {"ascii_empty", "ascii_invalid_header", "ascii_with_empty_points", "empty"}
    paths = [path for path in real_data.glob("formats/*/*") if path.suffix in SUFFIXES]
    assert len(paths) > 60
    for path in (path for path in paths if path.stem != "LICENSE"):
        if path.stem in invalid:
            with pytest.raises(InputError, match=path.name):
                read_scan(path)
        else:
            assert len(read_scan(path).points) == library_count(path), path
