"""ScanObjectNN (Uy et al., 2019): objects cut out of real indoor scans."""

from functools import partial
from typing import Literal

from pcbench.data import archives
from pcbench.data.shards import read_shard, shard_labels
from pcbench.data.source import Catalogue, DataSource, Root
from pcbench.errors import InputError
from pcbench.problem import Problem
from pcbench.settings import Share

CLASSES = (
    "bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table", "bed",
    "pillow", "sink", "sofa", "toilet",
)  # fmt: skip
_SUFFIXES = {
    "OBJ_ONLY": "",
    "OBJ_BG": "",
    "PB_T25": "_augmented25_norot",
    "PB_T25_R": "_augmented25rot",
    "PB_T50_R": "_augmentedrot",
    "PB_T50_RS": "_augmentedrot_scale75",
}


class ScanObjectNN(DataSource):
    name: str = "scanobjectnn"
    root: Root
    val_fraction: Share = 0
    """The PB variants hold unmarked copies of each object, which a held-out split would share."""
    variant: Literal["OBJ_ONLY", "OBJ_BG", "PB_T25", "PB_T25_R", "PB_T50_R", "PB_T50_RS"] = (
        "PB_T50_RS"
    )
    fold: Literal["main_split", "split1", "split2", "split3", "split4"] = "main_split"

    def catalogue(self) -> Catalogue:
        name = self.fold + "_nobg" * (self.variant == "OBJ_ONLY")
        root = archives.open_root(self.root, lambda folder: "split" in folder.name)
        # The folders' files have the same names, so only the folder tells the variants apart.
        folder = (
            root.parent if "split" in root.name and not (root / name).is_dir() else root
        ) / name
        paths = {
            split: folder / f"{prefix}_objectdataset{_SUFFIXES[self.variant]}.h5"
            for split, prefix in (("train", "training"), ("test", "test"))
        }
        if missing := [path for path in paths.values() if not path.is_file()]:
            raise InputError(
                f"data.root: {self.variant} needs {missing[0]}. Point it at the unpacked h5_files."
            )
        classes = self.chosen(CLASSES)
        ids = self.new_ids(CLASSES, classes)
        readers = [
            partial(read_shard, path, split, ids[shard_labels(path, len(CLASSES))])
            for split, path in paths.items()
        ]
        return Catalogue(Problem(classes=classes, up_axis="y"), readers, list(paths.values()))
