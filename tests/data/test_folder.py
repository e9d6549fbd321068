import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from pcbench import InputError, load_data

ROOT = Path("mes données")


def save(name, labels=None, count=40, size=1.0, header="label"):
    """A random cloud in the format that `name` ends in; the same for the same stem."""
    path = ROOT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    table = np.random.default_rng([*path.stem.encode()]).random((count, 3)).round(3) * size
    if labels is not None:
        table = np.column_stack([table, np.resize(labels, count)])
    if path.suffix == ".npy":
        np.save(path, table)
    elif path.suffix == ".csv":
        names = "x,y,z" + f",{header}" * (labels is not None)
        np.savetxt(path, table, "%.3f", ",", header=names, comments="")
    else:
        (trimesh.PointCloud(table) if path.suffix == ".PLY" else trimesh.creation.box()).export(
            path
        )
    return table


def load(**settings):
    return load_data("folder", **{"root": ROOT, "val_fraction": 0} | settings)


def ids_of(data, row=0):
    """The file's own ids of the first points of a training scene."""
    labels = data.train[row].fields["labels"][:4].tolist()
    return [data.problem.label_ids[label] if label >= 0 else None for label in labels]


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}", "set/{split}/{kind}/more"])
def test_class_folders_in_mixed_formats(layout):
    for kind in ("chair", "tasse à thé"):
        for split, names in (("Train", "a.npy b.csv c.PLY d.stl"), ("test", "e.obj")):
            for count, name in enumerate(names.split(), 30):
                save(f"{layout.format(split=split, kind=kind)}/{name}", count=count)
    home = ROOT / layout.format(split="test", kind="chair")
    for litter in (".DS_Store", "._e.obj", "Thumbs.db", "README.txt", "e.mtl", "e.png"):
        (home / litter).write_bytes(b"\0")
    save("__MACOSX/chair/a.npy")
    data = load(mesh_points=64)
    assert (data.problem.task, data.problem.classes) == ("classification", ("chair", "tasse à thé"))
    assert (data.train.sizes.tolist(), data.test.labels.tolist()) == ([30, 31, 32, 64] * 2, [0, 1])
    assert data.train[0].positions.norm(dim=1).max() == pytest.approx(1)


def test_a_split_is_drawn_by_class_and_seed():
    for kind, count in (("chair", 20), ("lamp", 5), ("vase", 2)):
        for index in range(count):
            save(f"{kind}/{index}.npy")
    data = load(up_axis="y")
    assert np.bincount(data.test.labels).tolist() == [4, 1, 1] and data.problem.up_axis == "y"
    assert not set(data.test.names) & set(data.train.names)
    assert load(seed=1).test.names != data.test.names
    assert load(classes=["lamp", "chair"]).test.names == data.test.names[:5]
    archive = shutil.make_archive("packed", "zip", ".", ROOT)
    assert load(root=archive).fingerprint == data.fingerprint


def test_what_is_passed_over_is_said(capsys):
    for name in ("chair/a.npy", "chair/b.npy", "vase/a.npy", "vase/b.npy", "outputs/run/a.csv"):
        save(name)
    (ROOT / "chair/c.e57").touch()
    (ROOT / "chair/d.ply").symlink_to("gone.ply")
    (ROOT / "chair/up").symlink_to("..")
    assert load().problem.classes == ("chair", "vase")
    said = capsys.readouterr().out
    assert "c.e57" in said and "broken links: 1" in said


@pytest.mark.parametrize(
    ("cloud", "labels"),
    [
        ("{}.npy", "{}.labels"),
        ("{}.PLY", "{}_labels.txt"),
        ("points/{}.csv", "labels/{}.txt"),
        ("all/points/{}.npy", "all/points_label/{}.seg"),
    ],
)
def test_label_files_mean_segmentation(cloud, labels):
    for stem in "abc":
        save(cloud.format(stem), size=8)
        (ROOT / labels).parent.mkdir(exist_ok=True)
        np.savetxt(ROOT / labels.format(stem), [40, 7, -1, 1000] * 10, "%d")
    data = load()
    assert (data.problem.task, data.problem.classes) == ("scene_segmentation", ("7", "40", "1000"))
    assert (len(data.train), len(data.test), ids_of(data)) == (2, 1, [40, 7, None, 1000])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ({40: "road", 10: "car"}, [40, 10, 0, 10]),
        (["car", "road"], [40, 10, 0, 10]),
        (["none", "car", "road"], [2, 1, 0, 1]),
    ],
)
def test_sparse_ids_take_names(names, labels):
    for name in ("train/a.csv", "val/b.csv"):
        save(name, labels, size=8, header="Kind")
    data = load(label_field="kind", class_names=names, ignore_labels=[0])
    assert (data.problem.classes, data.test.name) == (("car", "road"), "val")
    assert ids_of(data) == [label or None for label in labels]


def test_a_scene_keeps_its_millimetres_and_loses_its_gaps(capsys):
    table = save("train/a.npy", [1, 2], size=80) + np.array([600_000, 5_000_000, 300, 0])
    table[[3, 9], :3] = np.nan
    np.save(ROOT / "train/a.npy", table)
    save("test/b.npy", [1, 2])
    scene = load(columns=["x", "y", "z", "label"]).train[0]
    kept, positions = np.delete(table, [3, 9], axis=0), scene.positions.double().numpy()
    assert np.abs((positions - positions[0]) - (kept - kept[0])[:, :3]).max() < 2e-5
    assert np.array_equal(scene.fields["labels"], kept[:, 3] - 1)
    assert "a.npy: left out 2 of 40 points" in capsys.readouterr().out


def test_small_labelled_clouds_are_objects_with_parts():
    for stem in "ab":
        save(f"chair/{stem}.csv", [1, 2])
        save(f"lamp/{stem}.csv", [2, 5, 9])
    with pytest.raises(InputError, match=r"also has labels on its points\. Set data\.task"):
        load()
    assert load(task="classification").problem.classes == ("chair", "lamp")
    data = load(task="part_segmentation")
    assert data.problem.classes == ("chair 1", "chair 2", "lamp 2", "lamp 5", "lamp 9")
    assert data.train[1].fields["labels"].unique().tolist() == [2, 3, 4]
    alone = load(root=ROOT / "lamp").problem
    assert (alone.task, alone.label_ids) == ("part_segmentation", (2, 5, 9))


def test_a_changed_label_file_is_read_again():
    for stem in "ab":
        save(f"{stem}.npy")
        np.savetxt(ROOT / f"{stem}.labels", [0, 1] * 20)
    assert load().problem.classes == ("0", "1")
    np.savetxt(ROOT / "b.labels", [0, 1, 2, 3] * 10, "%d")
    assert load().problem.classes == ("0", "1", "2", "3")
    np.savetxt(ROOT / "b.labels", [0, 1])
    with pytest.raises(InputError, match=r"b\.labels: holds 2 labels for the 40 points"):
        load()


@pytest.mark.parametrize(
    ("files", "labels", "settings", "cause"),
    [
        (".hidden.npy", None, {}, "holds no point clouds"),
        ("a.npy b.npy", None, {}, "a.npy: has no labels.*folder for each class"),
        ("a.npy b.npy", [1, 2], {}, r"data.columns=\[x,y,z,label\]"),
        ("a.csv b.csv", [1, 2], {"label_field": "kind"}, "it has x, y, z, label"),
        ("a.csv b.csv", [1, 2], {"class_names": {1: "a"}}, "label 2 of point 2 is out of range"),
        ("a.csv b.csv", [1, 2], {"class_names": [*"abc"]}, r"3 names for the label ids \[1, 2\]"),
        ("a.csv b.csv", [1, 2], {"ignore_labels": [1, 2]}, "no label ids"),
        ("p/a.npy q/b.npy c.npy", None, {}, "c.npy: is in no class's folder"),
        ("p/train/a.npy p/test/b.npy q/c.npy", None, {}, "c.npy: is in no train, val or test"),
        ("train/p/a.npy test/p/b.npy test/q/c.npy", None, {}, "class 'q' is empty"),
    ],
)
def test_refusals_name_the_cause(files, labels, settings, cause):
    for name in files.split():
        save(name, labels)
    with pytest.raises(InputError, match=cause):
        load(**settings)


def test_scene15():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
    for folder in ("train/Coast", "train/Forest", "test/Forest"):
        (ROOT / "data" / folder).mkdir(parents=True)
        Image.fromarray(pixels).save(ROOT / "data" / folder / "image_0001.png")
    (ROOT / "code").mkdir()
    data = load_data("scene15", root=ROOT)
    assert data.problem.images and data.problem.classes == ("Coast", "Forest")
    assert (len(data.train), data.test.labels.tolist()) == (2, [1])
    assert np.array_equal(data.test.store.read("pixels", [2], np.array([600])), pixels.ravel())


def test_reads_real_folders(real_data):
    meshes = load(root=real_data / "ModelNet10", classes=["bed", "sofa"], mesh_points=256)
    assert (len(meshes.train), len(meshes.test), meshes.problem.num_points) == (24, 8, 256)
    images = load_data("scene15", root=real_data / "scene15", val_fraction=0)
    assert (len(images.problem.classes), len(images.train), len(images.test)) == (15, 90, 45)
    lidar = load(root=real_data / "SemanticKITTI", task="scene_segmentation", ignore_labels=[0])
    assert (lidar.problem.origin, lidar.problem.features) == ("sensor", ("intensity",))
    assert {10, 40, 70} <= set(lidar.problem.label_ids)
