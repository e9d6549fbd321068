"""Whole splits as arrays: `data_SPLIT.npy` `(S, n, 3 or 6)` and `label_SPLIT.npy`.

Labels `(S,)` make a classification, and labels `(S, n)` a part segmentation.
"""

from functools import partial
from pathlib import Path

import numpy as np

from pcbench.data.source import Catalogue, DataSource, Root, Sample, require_folder
from pcbench.errors import InputError
from pcbench.io.arrays import as_labels, read_npy
from pcbench.io.points import Points
from pcbench.problem import IGNORED, Problem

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
        per_point = labels["train"].ndim == 2
        if any(found.ndim != labels["train"].ndim for found in labels.values()):
            raise InputError(f"{root}: some splits label clouds and others points. Use one kind.")
        names = self._names(labels, IGNORED if per_point else 0)
        classes = self.chosen(names)
        # The points of a class that is left out stay in their cloud, unlabelled.
        ids = np.append(self.new_ids(names, classes), IGNORED)
        readers = [
            partial(_read_rows, root, split, slice(start, start + _ROWS_PER_READER), ids)
            for split, found in labels.items()
            for start in range(0, len(found), _ROWS_PER_READER)
        ]
        files = [root / f"{kind}_{split}.npy" for split in splits for kind in ("data", "label")]
        problem = Problem(classes=classes, up_axis="y")
        if per_point:
            problem = Problem.of_parts({"object": classes}, up_axis="y", prefixed=False)
        return Catalogue(problem, readers, files)

    def _labels(self, split: str) -> np.ndarray:
        data_path = self.root / f"data_{split}.npy"
        shape, labels = read_npy(data_path, mapped=True).shape, _mapped_labels(self.root, split)
        if len(shape) != 3 or shape[0] == 0:
            raise InputError(f"{data_path}: has shape {shape}. Save it as (clouds, points, 3).")
        if labels.shape not in (shape[:1], shape[:2]):
            raise InputError(
                f"{self.root / f'label_{split}.npy'}: has shape {labels.shape}, but "
                f"{data_path.name} holds {shape[0]} clouds of {shape[1]} points. "
                "Save a label per cloud or per point."
            )
        return labels

    def _names(self, labels: dict[str, np.ndarray], lowest: int) -> tuple[str, ...]:
        def checked(split: str, count: int) -> np.ndarray:
            return as_labels(
                labels[split], count - lowest, self.root / f"label_{split}.npy", lowest
            )

        count = len(self.class_names or ()) or int(checked("train", 2**15).max()) + 1
        for split in labels:
            checked(split, count)
        if self.class_names:
            if len(set(self.class_names)) < count:
                raise InputError("data.class_names holds a name twice. Name each label once.")
            return self.class_names
        numbers = tuple(map(str, range(count)))
        # As many names as labels, none of them a number, can only be meant as the labels' names.
        if self.classes and len(self.classes) == count and not set(self.classes) & set(numbers):
            return self.classes
        return numbers


def _mapped_labels(root: Path, split: str) -> np.ndarray:
    labels = np.asarray(read_npy(root / f"label_{split}.npy", mapped=True))
    return labels[..., 0] if labels.ndim > 1 and labels.shape[-1] == 1 else labels


def _read_rows(root: Path, split: str, rows: slice, ids: np.ndarray) -> list[Sample]:
    """`ids` turns the file's labels into the problem's; a cloud of class -1 is left out."""
    path = root / f"data_{split}.npy"
    tables, samples = np.asarray(read_npy(path, mapped=True)), []
    for row, label in enumerate(ids[_mapped_labels(root, split)[rows].astype(int)], rows.start):
        if label.ndim or label >= 0:
            points = Points.from_columns(tables[row], f"{path} row {row}")
            if label.ndim:
                points.fields["labels"] = label
            samples.append(Sample(f"{split}/{row}", split, 0 if label.ndim else int(label), points))
    return samples
