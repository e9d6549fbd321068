"""SemanticKITTI (Behley et al., 2019): LiDAR scans of streets, in 19 classes."""

from functools import partial
from pathlib import Path

from pcbench.data.labelling import note_missing_returns, to_classes, with_labels
from pcbench.data.source import Catalogue, Root, Sample, SceneSource, require_folder, visible
from pcbench.errors import InputError
from pcbench.io.labels import read_kitti_labels
from pcbench.io.scans import read_scan
from pcbench.problem import IGNORED

RAW_IDS = {
    "car": (10, 252),
    "bicycle": (11,),
    "motorcycle": (15,),
    "truck": (18, 258),
    "other-vehicle": (20, 13, 16, 256, 257, 259),
    "person": (30, 254),
    "bicyclist": (31, 253),
    "motorcyclist": (32, 255),
    "road": (40, 60),
    "parking": (44,),
    "sidewalk": (48,),
    "other-ground": (49,),
    "building": (50,),
    "fence": (51,),
    "vegetation": (70,),
    "trunk": (71,),
    "terrain": (72,),
    "pole": (80,),
    "traffic-sign": (81,),
}
"""The ids that the release's files give each class. A prediction is written as the first."""
_UNSCORED = (0, 1, 52, 99)
_SPLITS = {f"{number:02}": "val" if number == 8 else "train" for number in range(11)}


class SemanticKitti(SceneSource):
    name: str = "semantickitti"
    root: Root

    def catalogue(self) -> Catalogue:
        names = list(RAW_IDS)
        problem = self.scene_problem(names, [ids[0] for ids in RAW_IDS.values()], origin="sensor")
        classes = dict.fromkeys(_UNSCORED, IGNORED)
        for ids, index in zip(RAW_IDS.values(), self.new_ids(names, problem.classes), strict=True):
            classes |= dict.fromkeys(ids, int(index))
        sequences, readers, files = self._sequences(), [], []
        for sequence, split in _SPLITS.items():
            folder = sequences / sequence / "velodyne"
            for scan in visible(folder) if folder.is_dir() else ():
                if scan.suffix == ".bin":
                    labels = sequences / sequence / "labels" / f"{scan.stem}.label"
                    name = f"{sequence}/{scan.stem}"
                    readers.append(partial(_read, name, split, scan, labels, classes))
                    files += [scan, labels] if labels.is_file() else [scan]
        return Catalogue(problem, readers, files, scored="val")

    def _sequences(self) -> Path:
        root = require_folder(self.root)
        for folder in (root / "dataset" / "sequences", root / "sequences", root):
            if any((folder / sequence / "velodyne").is_dir() for sequence in _SPLITS):
                return folder
        raise InputError(
            f"data.root: {root} holds none of SemanticKITTI's sequences 00 to 10. "
            "Point it at the folder with dataset/sequences/NN/velodyne."
        )


def _read(name: str, split: str, path: Path, labels: Path, classes: dict[int, int]) -> list[Sample]:
    if not labels.is_file():
        raise InputError(
            f"{labels}: does not exist. Unpack data_odometry_labels.zip over the scans' folder."
        )
    found = to_classes(read_kitti_labels(labels), classes, labels, "Use SemanticKITTI's raw ids.")
    scan = with_labels(read_scan(path), found, labels)
    note_missing_returns(scan)
    return [Sample(name, split, 0, scan.vertices())]
