import shutil

import h5py
import numpy as np
import pytest
import torch

from pcbench import InputError, load_data
from pcbench.data import cache
from pcbench.data.modelnet import MODELNET40

PRESENT = ("chair", "night_stand", "vase")


def load(root, name="modelnet", **settings):
    return load_data(name, **{"root": root, "num_points": 16, "mesh_points": 64} | settings)


def normalised(points):
    centred = points - points.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1).max()


@pytest.mark.parametrize("suffix", [".off", ".OFF", ".npy"])
def test_reads_a_file_per_shape(per_shape, suffix):
    root = per_shape(suffix)
    (root / "__MACOSX/chair").mkdir(parents=True)
    for junk in (".DS_Store", "README.txt", f"chair/train/._chair_0000{suffix}"):
        (root / junk).write_text("junk")
    before = sorted(root.rglob("*"))
    data = load(root)
    assert (data.problem.classes, data.problem.up_axis) == (PRESENT, "z")
    assert (len(data.train), len(data.val), len(data.test)) == (9, 3, 6)
    assert data.test.names[2] == "night_stand/test/night_stand_0000"
    whole = data.test.clouds(10_000).dense
    assert whole.mean(dim=1).abs().max() < 1e-6
    assert whole.norm(dim=2).amax(dim=1) == pytest.approx(1)
    assert sorted(root.rglob("*")) == before


def test_meshes_have_normals_and_follow_the_data_seed(per_shape):
    root = per_shape(".off")
    clouds = load(root, features=["normals"]).test.clouds()
    assert clouds.fields["normals"].norm(dim=1) == pytest.approx(1)
    assert load(root).test.clouds().positions.equal(clouds.positions)
    assert not load(root, seed=1).test.clouds().positions.equal(clouds.positions)


def test_workers_prepare_the_same_data(per_shape, monkeypatch, tmp_path):
    root = per_shape(".off")
    alone = load(root).fingerprint
    monkeypatch.setenv("PCBENCH_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr(cache, "_TEXT_BYTES_WORTH_WORKERS", 0)
    assert load(root).fingerprint == alone
    (root / "vase/test/vase_0001.off").write_text("OFF\n4 4 0\n0 0 0\n")
    with pytest.raises(InputError, match=r"vase_0001\.off: is cut short"):
        load(root)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_reads_an_archive(per_shape, tmp_path, kind):
    root = per_shape(".off")
    archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path, root.name)
    assert load(archive).fingerprint == load(root).fingerprint


def test_reads_split_folders_above_class_folders(per_shape, tmp_path):
    root = per_shape(".npy")
    for folder in root.glob("*/*"):
        shutil.copytree(folder, tmp_path / "swapped" / folder.name / folder.parent.name)
    assert load(tmp_path / "swapped").fingerprint == load(root).fingerprint


def write_hdf5(root, labels):
    tables = np.random.default_rng(0).normal(size=(len(labels), 32, 6)).astype(np.float32)
    for shard in ("train0", "train1", "test0"):
        with h5py.File(root / f"ply_data_{shard}.h5", "w") as file:
            file["data"], file["normal"] = tables[..., :3], tables[..., 3:]
            file["label"] = np.array(labels, np.uint8)[:, None]
    return tables


def test_reads_the_hdf5_release_in_its_order(tmp_path):
    tables = write_hdf5(tmp_path, [37, 8, 23])
    (tmp_path / "shape_names.txt").write_bytes("\r\n".join(MODELNET40).encode("utf-8-sig"))
    data = load(tmp_path, features=["normals"])
    assert (data.problem.classes, data.problem.up_axis) == (PRESENT, "y")
    assert data.test.labels.tolist() == [2, 0, 1]
    first = data.test.clouds()[:1]
    assert np.allclose(first.positions, normalised(tables[0, :, :3])[:16], atol=1e-6)
    assert np.array_equal(first.fields["normals"], tables[0, :16, 3:])
    assert load(tmp_path, "modelnet10").problem.classes == ("chair", "night_stand")


def test_refuses_a_label_out_of_range_and_a_cut_hdf5_file(tmp_path):
    write_hdf5(tmp_path, [8, 40])
    with pytest.raises(InputError, match=r"test0\.h5: the label 40 in row 1 is out of range"):
        load(tmp_path)
    (tmp_path / "ply_data_test0.h5").write_bytes(b"\x89HDF\r\n")
    with pytest.raises(InputError, match=r"test0\.h5: is not a whole HDF5 file"):
        load(tmp_path)


def test_reads_the_resampled_release_in_its_order(tmp_path):
    table = np.random.default_rng(0).normal(size=(32, 6))
    for split, numbers in (("train", (1, 2)), ("test", (3,))):
        shapes = [(category, f"{category}_{n:04d}") for category in PRESENT for n in numbers]
        (tmp_path / f"modelnet40_{split}.txt").write_text("".join(f"{s}\n" for _, s in shapes))
        for category, shape in shapes:
            (tmp_path / category).mkdir(exist_ok=True)
            np.savetxt(tmp_path / category / f"{shape}.txt", table, delimiter=",")
    data = load(tmp_path)
    assert (data.problem.classes, data.problem.up_axis, len(data.test)) == (PRESENT, "y", 3)
    assert np.allclose(data.test.clouds().dense[1], normalised(table[:, :3])[:16], atol=1e-6)
    (tmp_path / "vase/vase_0003.txt").unlink()
    with pytest.raises(InputError, match="lists 'vase_0003'"):
        load(tmp_path)


def test_a_subset_keeps_its_order_and_the_same_clouds(per_shape):
    root = per_shape(".off")
    whole, subset = load(root), load(root, classes=["vase", "chair"])
    assert subset.problem.classes == ("vase", "chair")
    assert subset.test.labels.tolist() == [1, 1, 0, 0]
    assert set(subset.val.names) < set(whole.val.names)
    assert subset.test.clouds().dense.equal(whole.test.clouds().dense[[0, 1, 4, 5]])
    with pytest.raises(InputError, match="Did you mean 'chair'"):
        load(root, classes=["chiar"])


def test_sorted_points_are_shuffled_and_short_clouds_are_not_padded(per_shape):
    root = per_shape(".npy")
    np.save(root / "chair/test/chair_0000.npy", np.linspace([0, 0, 0], [1, 0, 0], 1000))
    clouds = load(root, num_points=100).test.clouds()
    assert clouds.layout.sizes == (100, 32, 32, 32, 32, 32)
    assert 30 < (clouds.positions[:100, 0] > 0).sum() < 70


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: np.save(path, np.full((32, 3), np.nan)), "vase_0001.npy: point 1 has a NaN"),
        (lambda path: np.save(path, np.zeros((3, 32))), r"vase_0001.npy: .* shape \(3, 32\)"),
        (lambda path: np.save(path, np.zeros((0, 3))), "vase_0001.npy: holds no points"),
        (lambda path: np.save(path, np.array([{}])), "vase_0001.npy: is not a whole .npy"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "vase_0001.npy: is not a whole"),
        (lambda path: shutil.rmtree(path.parent), "class 'vase' is empty"),
        (lambda path: (path.parents[2] / "lamp").mkdir(), "class 'lamp' is empty"),
        (lambda path: shutil.rmtree(path.parents[2]), "there is no folder"),
    ],
)
def test_refuses_bad_data(per_shape, spoil, cause):
    root = per_shape(".npy")
    spoil(root / "vase/train/vase_0001.npy")
    with pytest.raises(InputError, match=cause):
        load(root)


def test_refuses_what_the_data_does_not_have(per_shape):
    root = per_shape(".npy")
    with pytest.raises(InputError, match="no cloud has more than 32 points"):
        load(root, num_points=33)
    with pytest.raises(InputError, match="not every cloud has normals"):
        load(root, features=["normals"])


def test_prepares_once_and_again_after_a_change(per_shape, monkeypatch):
    root, prepared = per_shape(".npy"), []
    write = cache._write
    monkeypatch.setattr(cache, "_write", lambda *args: prepared.append(write(*args)))
    first = load(root).fingerprint
    assert load(root, num_points=8, batch_size=4, val_fraction=0).fingerprint == first
    assert len(prepared) == 1
    changed, stamp = root / "chair/test/chair_0000.npy", root / "stamp"
    shutil.copy2(changed, stamp)
    np.save(changed, np.load(changed) ** 2)
    shutil.copystat(stamp, changed)  # the same size and time, as after `cp -p`
    second = load(root).fingerprint
    changed.unlink()
    assert len({first, second, load(root).fingerprint, load(root, seed=1).fingerprint}) == 4


def test_reads_the_real_sets(real_data):
    data = load_data("modelnet", root=real_data / "ModelNet40")
    assert data.problem.classes == MODELNET40
    assert (len(data.train) + len(data.val), len(data.test)) == (9843, 2468)
    assert not set(data.train.names) & set(data.val.names)
    meshes = load_data("modelnet10", root=real_data / "ModelNet10", features=["normals"])
    assert len(meshes.problem.classes) == 10
    assert torch.isfinite(meshes.train.clouds(10_000).fields["normals"]).all()
