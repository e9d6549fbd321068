import json

import h5py
import numpy as np
import pytest

from pcbench import InputError, load_data

KINDS = {"02691156": (0, 0), "03001627": (4, 12)}  # a category's id and its first part's
SPLITS = ("train", "val", "test")
POINTS = np.random.default_rng(0).normal(size=(32, 3))
PARTS = POINTS[:, 1].argsort().argsort() // 8  # by height


def write(root, layout):
    if layout == "hdf5":
        for split in SPLITS:
            with h5py.File(root / f"ply_data_{split}0.h5", "w") as file:
                file["data"] = [POINTS, POINTS]
                file["label"] = np.array([[label] for label, _ in KINDS.values()], np.uint8)
                file["pid"] = np.array([PARTS + first for _, first in KINDS.values()], np.uint8)
        return root
    (root / "train_test_split").mkdir()
    for split in SPLITS:
        entries = [f"shape_data/{synset}/{split}" for synset in [*KINDS, "04379243"]]
        (root / f"train_test_split/shuffled_{split}_file_list.json").write_text(json.dumps(entries))
        for synset, (_, first) in KINDS.items():
            files = {f"{split}.txt": np.c_[POINTS, POINTS, PARTS + first]}
            if layout == "v0":
                files = {f"points/{split}.pts": POINTS, f"points_label/{split}.seg": PARTS + 1}
            for name, table in files.items():
                (root / synset / name).parent.mkdir(parents=True, exist_ok=True)
                np.savetxt(root / synset / name, table, "%.6g")
    return root


def load(root, **settings):
    return load_data("shapenetpart", root=root, num_points=32, **settings)


@pytest.mark.parametrize("layout", ["v0", "v0_normal", "hdf5"])
def test_every_layout_gives_the_same_parts(tmp_path, layout):
    data = load(write(tmp_path, layout))
    assert (data.problem.categories, data.problem.part_owners) == (
        ("Airplane", "Chair"),
        (0,) * 4 + (1,) * 4,
    )
    assert (len(data.train), len(data.val), len(data.test), data.problem.up_axis) == (2, 2, 2, "y")
    assert len(load(tmp_path, val_fraction=0).train) == 4
    for chair, first in (
        (data.test.clouds()[1:], 4),
        (load(tmp_path, classes=["Chair"]).test.clouds(), 0),
    ):
        by_height = chair.fields["labels"][chair.positions[:, 1].argsort()]
        assert by_height.tolist() == sorted(PARTS + first)


@pytest.mark.parametrize(
    ("layout", "name", "text", "cause"),
    [
        ("v0", "03001627/points_label/test.seg", "1\n2\n", "2 labels for 32 points"),
        ("v0", "03001627/points_label/test.seg", "5\n" * 32, "label 5.0 in row 0 .* from 1 to 4"),
        ("v0_normal", "03001627/test.txt", "0 0 0 0 0 1 3\n", "label 3.0 .* from 12 to 15"),
        ("v0_normal", "03001627/test.txt", "", "has no row"),
        ("v0", "train_test_split/shuffled_val_file_list.json", "[", "not a JSON list"),
    ],
)
def test_refuses_bad_files_by_name(tmp_path, layout, name, text, cause):
    (write(tmp_path, layout) / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path)
