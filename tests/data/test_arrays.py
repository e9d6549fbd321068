import numpy as np
import pytest

from pcbench import InputError, load_data
from tests.helpers import save_arrays


def load(root, **settings):
    return load_data("arrays", root=root, num_points=32, **settings)


def test_names_and_subsets(tmp_path):
    save_arrays(tmp_path, [0.0, 1.0, 2.0] * 100, [2, 1, 0])
    assert load(tmp_path).problem.classes == ("0", "1", "2")
    named = load(tmp_path, classes=["chair", "vase", "lamp"])
    assert (named.problem.classes, named.test.labels.tolist()) == (
        ("chair", "vase", "lamp"),
        [2, 1, 0],
    )
    subset = load(tmp_path, class_names=["chair", "vase", "lamp"], classes=["lamp", "chair"])
    assert (subset.test.names, subset.test.labels.tolist()) == (["test/0", "test/2"], [0, 1])
    assert np.bincount(subset.val.labels).tolist() == [10, 10]


def test_validation_is_held_out_by_class_or_not_at_all(tmp_path):
    save_arrays(tmp_path, [0] * 20 + [1] * 2 + [2], [0])
    data = load(tmp_path, val_fraction=0.25)
    assert np.bincount(data.train.labels).tolist() == [15, 1, 1]
    assert data.val.names != load(tmp_path, val_fraction=0.25, seed=1).val.names
    everything = load(tmp_path, val_fraction=0)
    assert (len(everything.train), everything.val) == (23, None)


@pytest.mark.parametrize(
    ("train", "test", "names", "cause"),
    [
        ([0, 1], [0, 7], None, "label_test.npy: the label 7 in row 1 is out of range"),
        ([0, 2], [0], ["a", "b"], "label_train.npy: the label 2 in row 1 is out of range"),
        ([0, -1], [0], None, "the label -1 in row 1"),
        ([0, 0.5], [0], None, "the label 0.5 in row 1"),
        ([0, 2], [0], None, "class '1' is empty"),
    ],
)
def test_refuses_bad_labels(tmp_path, train, test, names, cause):
    with pytest.raises(InputError, match=cause):
        load(save_arrays(tmp_path, train, test), class_names=names)


def test_refuses_files_that_disagree_or_are_missing(tmp_path):
    save_arrays(tmp_path, [0, 1], [0, 1])
    np.save(tmp_path / "label_test.npy", [0])
    with pytest.raises(InputError, match=r"data_test\.npy holds 2 clouds"):
        load(tmp_path)
    (tmp_path / "label_test.npy").unlink()
    with pytest.raises(InputError, match=r"label_test\.npy: does not exist"):
        load(tmp_path)


def test_labels_per_point_make_a_part_segmentation(tmp_path):
    save_arrays(tmp_path, [0] * 10, [0] * 2)
    for split in ("train", "test"):
        heights = np.load(tmp_path / f"data_{split}.npy")[..., 1]
        np.save(tmp_path / f"label_{split}.npy", heights.argsort().argsort() // 16 - 1)
    data = load_data("arrays", root=tmp_path, num_points=64, class_names=["leg", "seat", "back"])
    assert (data.problem.task, data.problem.classes) == (
        "part_segmentation",
        ("leg", "seat", "back"),
    )
    cloud = data.test.clouds()[:1]
    assert cloud.fields["labels"][cloud.positions[:, 1].argsort()].tolist() == sorted(
        [-1, 0, 1, 2] * 16
    )
    subset = load_data("arrays", root=tmp_path, num_points=64, classes=["2"]).test.clouds()[:1]
    assert subset.fields["labels"].equal((cloud.fields["labels"] == 2).long() - 1)
