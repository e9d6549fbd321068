"""Whole splits as arrays: `data_SPLIT.npy` `(S, n, 3 or 6)` and `label_SPLIT.npy` `(S,)`."""

from functools import partial
from pathlib import Path

import numpy as np

from pcbench.data.source import Catalogue, DataSource, Root, Sample, require_folder
from pcbench.errors import InputError
from pcbench.io.arrays import as_labels, read_npy
from pcbench.io.points import Points
from pcbench.problem import Problem

_ROWS_PER_READER = 256


class Arrays(DataSource):
    name: str = "arrays"
    root: Root
    class_names: tuple[str, ...] | None = None
    """The names of labels 0, 1, ...; by default the numbers themselves."""

    def catalogue(self) -> Catalogue:
        root = require_folder(self.root)
        splits = ["train", "test", *(["val"] if (root / "data_val.npy").exists() else [])]
        labels = {split: self._labels(split) for split in splits}
        names = self._names(labels)
        classes = self.chosen(names)
        ids = np.array([classes.index(name) if name in classes else -1 for name in names])
        readers = [
            partial(_read_rows, root, split, start, ids[found[start : start + _ROWS_PER_READER]])
            for split, found in labels.items()
            for start in range(0, len(found), _ROWS_PER_READER)
        ]
        files = [root / f"{kind}_{split}.npy" for split in splits for kind in ("data", "label")]
        return Catalogue(Problem(classes=classes, up_axis="y"), readers, files)

    def _labels(self, split: str) -> np.ndarray:
        data_path, label_path = self.root / f"data_{split}.npy", self.root / f"label_{split}.npy"
        shape, labels = read_npy(data_path, mapped=True).shape, read_npy(label_path)
        if len(shape) != 3 or shape[0] == 0:
            raise InputError(f"{data_path}: has shape {shape}. Save it as (clouds, points, 3).")
        if labels.shape not in (shape[:1], (shape[0], 1)):
            raise InputError(
                f"{label_path}: has shape {labels.shape}, but {data_path.name} holds "
                f"{shape[0]} clouds. Save one label per cloud."
            )
        return as_labels(
            labels.ravel(), (self.class_names and len(self.class_names)) or None, label_path
        )

    def _names(self, labels: dict[str, np.ndarray]) -> tuple[str, ...]:
        if self.class_names is not None:
            if len(set(self.class_names)) < len(self.class_names):
                raise InputError("data.class_names holds a name twice. Name each label once.")
            return self.class_names
        count = int(labels["train"].max()) + 1
        for split, found in labels.items():
            as_labels(found, count, self.root / f"label_{split}.npy")
        numbers = tuple(map(str, range(count)))
        # As many names as labels, none of them a number, can only be meant as the labels' names.
        if self.classes and len(self.classes) == count and not set(self.classes) & set(numbers):
            return self.classes
        return numbers


def _read_rows(root: Path, split: str, start: int, labels: np.ndarray) -> list[Sample]:
    """The clouds from row `start` on whose label is not -1."""
    path = root / f"data_{split}.npy"
    tables = np.asarray(read_npy(path, mapped=True))
    return [
        Sample(
            f"{split}/{row}", split, label, Points.from_columns(tables[row], f"{path} row {row}")
        )
        for row, label in enumerate(labels.tolist(), start)
        if label >= 0
    ]
