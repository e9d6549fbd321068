"""HDF5 files in the layout that PointNet's authors began: `data` `(S, n, 3)` and `label` `(S,)`."""

from pathlib import Path

import numpy as np

from pcbench.data.source import Sample
from pcbench.errors import InputError
from pcbench.io.arrays import as_labels, read_hdf5
from pcbench.io.points import Points


def shard_labels(path: Path, classes: int) -> np.ndarray:
    return as_labels(read_hdf5(path, "label")["label"].ravel(), classes, path)


def split_of(path: Path) -> str:
    for split in ("train", "val", "test"):
        if split in path.stem:
            return split
    raise InputError(f"{path}: its name says neither train nor test. Rename or remove it.")


def read_shard(
    path: Path, split: str, labels: np.ndarray, point_labels: str | None = None
) -> list[Sample]:
    """The clouds whose label `(S,)` is not -1; `point_labels` is the key of an `(S, n)` array."""
    arrays = read_hdf5(path, "data", *filter(None, [point_labels]), optional=("normal",))
    if len({a.shape[:2] for a in arrays.values()}) > 1 or len(arrays["data"]) != len(labels):
        raise InputError(f"{path}: its datasets differ in length. Replace it.")
    tables = np.concatenate([arrays[key] for key in ("data", "normal") if key in arrays], axis=-1)
    samples = []
    for row in np.flatnonzero(labels >= 0):
        points = Points.from_columns(tables[row], f"{path} row {row}")
        if point_labels:
            points.fields["labels"] = arrays[point_labels][row]
        samples.append(Sample(f"{path.stem}/{row}", split, int(labels[row]), points))
    return samples
