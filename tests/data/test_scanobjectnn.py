import h5py
import numpy as np
import pytest

from pcbench import InputError, load_data


def test_each_variant_reads_its_own_files(tmp_path):
    root = tmp_path / "h5_files"
    copies = {
        ("main_split", "_augmentedrot_scale75"): 3,
        ("main_split", ""): 2,
        ("main_split_nobg", ""): 1,
    }
    for (folder, suffix), count in copies.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for split in ("training", "test"):
            with h5py.File(root / folder / f"{split}_objectdataset{suffix}.h5", "w") as file:
                file["data"] = np.random.default_rng(0).normal(size=(15 * count, 16, 3))
                file["label"] = np.tile(np.arange(15, dtype=np.int32), count)

    def load(given, **settings):
        return load_data("scanobjectnn", root=given, num_points=16, **settings)

    for given in (root, root / "main_split"):
        variants = ("PB_T50_RS", "OBJ_BG", "OBJ_ONLY")
        assert [len(load(given, variant=variant).test) for variant in variants] == [45, 30, 15]
    assert load(root, classes=["bed"]).test.names[0].endswith("/10")
    with pytest.raises(InputError, match=r"PB_T25 needs .*_augmented25_norot\.h5"):
        load(root, variant="PB_T25")
