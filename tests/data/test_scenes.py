"""ScanNet, S3DIS and SemanticKITTI, on generated files in their layouts."""

import json
from pathlib import Path

import numpy as np
import pytest

from pcbench import InputError, load_data
from pcbench.io.ply import write_ply

ROOT = Path("release")
SQUARE = np.array([[0, 0, 1], [4, 0, 1], [4, 2, 1], [0, 2, 1]], np.float32)
COLORS = np.array([[255, 0, 51]] * 4, np.uint8)


def put(name, content):
    path = ROOT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def names_of(data, split, row=0):
    labels = split[row].fields["labels"].tolist()
    return [data.problem.classes[label] if label >= 0 else None for label in labels]


def save_pointcept(folder, segment, labels):
    (ROOT / folder).mkdir(parents=True)
    arrays = {"coord": SQUARE, "color": COLORS, "normal": np.eye(3)[[2] * 4], segment: labels}
    for stem, values in arrays.items():
        np.save(ROOT / folder / f"{stem}.npy", values)


def save_raw_scannet(segments=False):
    for scene, split in (("scene0000_00", "train"), ("scene0011_00", "val")):
        put(f"scannetv2_{split}.txt", f"\ufeff{scene}\r\nscene0999_00\r\n")
        stem = f"scans/{scene}/{scene}"
        columns = dict(zip("xyzrgb", [*SQUARE.T, *COLORS.T], strict=True))
        write_ply(put(f"{stem}_vh_clean_2.ply", ""), columns, np.array([[0, 1, 2], [0, 2, 3]]))
        if segments:
            groups = [{"segments": [7], "label": "wall"}, {"segments": [9], "label": "trash can"}]
            groups.append({"segments": [3], "label": "pillow"})
            put(f"{stem}_vh_clean_2.0.010000.segs.json", json.dumps({"segIndices": [7, 9, 3, 5]}))
            put(f"{stem}.aggregation.json", json.dumps({"segGroups": groups}))
            table = "id\traw_category\tnyu40id\n1\twall\t1\n2\ttrash can\t39\n3\tpillow\t18\n"
            put("scannetv2-labels.combined.tsv", table)
        else:
            labels = {"r": np.zeros(4, "u1"), "label": np.array([1, 39, 18, 149], "u2")}
            write_ply(put(f"{stem}_vh_clean_2.labels.ply", ""), columns | labels)


@pytest.mark.parametrize("layout", ["labels", "segments", "pointcept"])
def test_scannet_is_the_same_in_every_layout(layout):
    if layout == "pointcept":
        for folder in ("train/scene0000_00", "val/scene0011_00", "test/scene0707_00"):
            save_pointcept(folder, "segment20", np.array([0, 19, -1, -1]))
    else:
        save_raw_scannet(layout == "segments")
    data = load_data("scannet", root=ROOT)
    assert (data.train.names, data.test.names) == (["scene0000_00"], ["scene0011_00"])
    assert (data.test.name, data.problem.label_ids[-3:]) == ("val", (34, 36, 39))
    assert names_of(data, data.test) == ["wall", "otherfurniture", None, None]
    scene = data.test[0]
    assert np.array_equal(scene.positions, SQUARE - [2, 1, 1])
    assert np.allclose(scene.fields["colors"], [1, 0, 0.2])
    assert np.allclose(scene.fields["normals"], [0, 0, 1])
    fewer = load_data("scannet", root=ROOT, classes=["otherfurniture", "floor"])
    assert fewer.test[0].fields["labels"].tolist() == [-1, 0, -1, -1]


def test_scannet_says_what_is_missing(capsys):
    save_raw_scannet()
    Path("lists").mkdir()
    for path in list(ROOT.glob("*.txt")):
        path.rename(f"lists/{path.name}")
    with pytest.raises(InputError, match=r"scannetv2_train\.txt.*data\.metadata"):
        load_data("scannet", root=ROOT)
    assert len(load_data("scannet", root=ROOT / "scans", metadata="lists").train) == 1
    assert "1 of its 2 scenes" in capsys.readouterr().out
    next(ROOT.glob("scans/*/*.labels.ply")).unlink()
    with pytest.raises(InputError, match=r"labels\.ply: there is no such file"):
        load_data("scannet", root=ROOT, metadata="lists")


def test_s3dis_with_its_known_defects(capsys):
    row, room = "1.5 2.5 0.5 255 0 51\n", "Area_5/hallway_6/Annotations"
    put("Area_1/office_1/Annotations/table_2.txt", "\n" + row.replace("255", "255.000000"))
    put("Area_1/Area_1_alignmentAngle.txt", "## angles\noffice_1 90\n")
    put("Area_5/hallway_6/hallway_6.txt", "never read")
    put(f"{room}/ceiling_1.txt", f"{row}1 2 3 185\x00187 9\n1 2 3 1\x103.000000 8 9\n{row}")
    for name in ("wall_3.txt", "wall_3 (1).txt", "stairs_1.txt", ".DS_Store", "Icon\r"):
        put(f"{room}/{name}", row)
    data = load_data("s3dis", root=ROOT)
    assert names_of(data, data.train) == ["table"] and data.problem.classes.index("table") == 7
    assert names_of(data, data.test) == ["ceiling", "ceiling", "clutter", "wall"]
    assert np.allclose(data.test[0].fields["colors"], [1, 0, 0.2])
    assert "ceiling_1.txt: left out 2 of 4 rows" in capsys.readouterr().out
    assert load_data("s3dis", root=ROOT, test_area=1).test.names == ["Area_1/office_1"]
    put(f"{room}/wall_3.txt", row + row[:9])
    with pytest.raises(InputError, match=r"wall_3\.txt.*cut short"):
        load_data("s3dis", root=ROOT)


def test_s3dis_in_pointcepts_layout():
    for folder in ("Area_1/office_1", "Area_5/office_1"):
        save_pointcept(folder, "segment", np.array([[7], [8], [12], [-1]], np.int16))
    data = load_data("s3dis", root=ROOT)
    assert names_of(data, data.test) == ["table", "chair", "clutter", None]
    np.save(ROOT / "Area_5/office_1/segment.npy", [0, 1, 2, 13])
    with pytest.raises(InputError, match=r"segment\.npy: the label 13 of point 4"):
        load_data("s3dis", root=ROOT)


def test_semantickitti():
    scan = np.column_stack([SQUARE, np.full(4, 0.5, "f4")]).tobytes()
    for sequence in ("00", "08", "11"):
        put(f"dataset/sequences/{sequence}/velodyne/000000.bin", scan)
    with pytest.raises(InputError, match=r"000000\.label.*data_odometry_labels"):
        load_data("semantickitti", root=ROOT)
    raw = np.array([252, 255, 60, 99], "<u4") | 7 << 16
    for sequence in ("00", "08"):
        labels = put(f"dataset/sequences/{sequence}/labels/000000.label", raw.tobytes())
    data = load_data("semantickitti", root=ROOT)
    assert (data.train.names, data.test.names) == (["00/000000"], ["08/000000"])
    assert names_of(data, data.test) == ["car", "motorcyclist", "road", None]
    assert np.array_equal(data.test[0].positions, SQUARE)
    assert data.problem.label_ids[:5] == (10, 11, 15, 18, 20) and len(data.problem.classes) == 19
    for wrong, cause in ((raw[:3], "3 labels for the 4 points"), (raw + 1000, "out of range")):
        labels.write_bytes(wrong.tobytes())
        with pytest.raises(InputError, match=cause):
            load_data("semantickitti", root=ROOT)


@pytest.mark.parametrize("name", ["scannet", "s3dis", "semantickitti"])
def test_another_folder_is_refused_with_the_layout(name):
    put("a.txt", "")
    with pytest.raises(InputError, match=r"data\.root.*Point it at the folder with"):
        load_data(name, root=ROOT)


def test_reads_real_lidar_scans(real_data):
    data = load_data("semantickitti", root=real_data / "SemanticKITTI")
    scan = data.test[0]
    assert (len(data.train), data.test.sizes.tolist()) == (2, [123_389])
    road = scan.positions[scan.fields["labels"] == data.problem.classes.index("road")]
    assert road[:, 2].median() == pytest.approx(-1.73, abs=0.3)  # the sensor's height
    assert 0 < scan.fields["intensity"].mean() < scan.fields["intensity"].max() <= 1
