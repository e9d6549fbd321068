import zipfile

import laspy
import numpy as np
import pytest
import trimesh

from pcbench import InputError
from pcbench.io.scans import read_scan
from pcbench.io.submissions import kitti_submission, write_scannet
from pcbench.io.writers import LABELLED_SUFFIXES, write_labelled


def label(source, path):
    scan, random = read_scan(source), np.random.default_rng(0)
    labels = np.where(scan.valid, random.choice([0, 40, 70_000], len(scan.points)), -1)
    confidence = random.random(len(labels), np.float32)
    write_labelled(scan, path, labels, confidence)
    again = read_scan(path)
    assert np.array_equal(again.points.fields["labels"], labels)
    assert np.array_equal(again.contents.columns["confidence"], confidence)
    return scan, again


@pytest.mark.parametrize("suffix", LABELLED_SUFFIXES)
def test_every_point_comes_back_in_order_with_its_fields(survey, kind, suffix, tmp_path):
    truth = survey(len(kind))
    scan, again = label(truth.save(kind), tmp_path / f"out{suffix}")
    regridded = suffix in (".las", ".laz") and scan.contents.las is None
    assert np.abs(again.points.positions - scan.points.positions).max() <= 1e-7 * regridded
    assert np.allclose(again.points.fields["colors"], truth.colors / 255, atol=1e-5)
    assert any(np.array_equal(values, truth.labels) for values in again.contents.columns.values())


def assert_same_las(source, written):
    before, after = laspy.read(source), laspy.read(written)
    for name in before.point_format.dimension_names:
        assert np.array_equal(before[name], after[name]), (source, name)
    for name in ("scales", "offsets", "version", "system_identifier"):
        assert np.array_equal(getattr(before.header, name), getattr(after.header, name))
    systems = [
        [r.record_data_bytes() for r in [*las.vlrs, *(las.evlrs or [])] if "Proj" in r.user_id]
        for las in (before, after)
    ]
    assert systems[0] == systems[1]


@pytest.mark.parametrize(("name", "output"), [("2.las", "a.laz"), ("4.laz", "a.las")])
def test_las_keeps_its_header_and_can_be_labelled_again(survey, name, output, tmp_path):
    source = survey().save(name)
    _, first = label(source, tmp_path / output)
    assert_same_las(source, tmp_path / output)
    assert laspy.read(first.path).header.are_points_compressed == output.endswith("z")
    _, second = label(first.path, tmp_path / "b.las")
    assert np.array_equal(second.contents.columns["original_label"], first.points.fields["labels"])


def test_points_without_a_return_keep_their_place(saved, tmp_path):
    source = saved("a.xyz", "1 2 3\nnan nan nan\n4 5 6\n")
    for name in ("a.ply", "a.npy"):
        assert label(source, tmp_path / name)[1].valid.tolist() == [True, False, True]
    with pytest.raises(InputError, match="LAS cannot hold the 1 points"):
        label(source, tmp_path / "a.las")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "a.ply", "a.xyz"]


def test_a_mesh_keeps_its_faces(tmp_path):
    box = trimesh.creation.box()
    box.export(tmp_path / "a.obj")
    label(tmp_path / "a.obj", tmp_path / "a.ply")
    written = trimesh.load(tmp_path / "a.ply", process=False)
    assert np.array_equal(written.faces, box.faces) and np.allclose(written.vertices, box.vertices)


@pytest.mark.parametrize("suffix", LABELLED_SUFFIXES)
def test_odd_column_names_survive(saved, suffix, tmp_path):
    header = f"X,Y,Z,Température du sol,{'long' * 12},Intensity,gps_time,note"
    _, again = label(saved("a.csv", f"{header}\n1,2,3,41,42,43,44,ok\n"), tmp_path / f"b{suffix}")
    assert {41, 42, 43, 44} <= {values[0] for values in again.contents.columns.values()}


def test_the_input_is_never_overwritten(survey, tmp_path):
    source = survey().save("ascii.ply")
    content = source.read_bytes()
    (tmp_path / "link.ply").symlink_to(source)
    for path, cause in ((tmp_path / "link.ply", "is the input"), (tmp_path / "a.obj", "format")):
        with pytest.raises(InputError, match=cause):
            label(source, path)
    assert source.read_bytes() == content


def test_submissions(tmp_path):
    ids = np.array([39, -1, 252])
    write_scannet(tmp_path / "scene.txt", ids)
    assert (tmp_path / "scene.txt").read_text() == "39\n0\n252\n"
    with kitti_submission(tmp_path / "a.zip") as submission:
        submission.add(11, "000000", ids)
        submission.add("11", "000001.bin", ids)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        *folders, first, second = archive.namelist()
        assert folders == ["sequences/", "sequences/11/", "sequences/11/predictions/"]
        assert (first, second) == (f"{folders[2]}000000.label", f"{folders[2]}000001.label")
        assert np.frombuffer(archive.read(first), "<u4").tolist() == [39, 0, 252]


def test_real_files_come_back(real_data, tmp_path):
    for source in real_data.glob("formats/laspy/*.la?"):
        label(source, tmp_path / "a.laz")
        assert_same_las(source, tmp_path / "a.laz")
    for name in ("laspy/extrabytes.las", "pypcd4/ascii_multi_count.pcd", "trimesh/fuze.ply"):
        for suffix in LABELLED_SUFFIXES:
            scan, again = label(real_data / "formats" / name, tmp_path / f"a{suffix}")
            assert np.allclose(scan.points.positions, again.points.positions, rtol=0, atol=1e-6)
