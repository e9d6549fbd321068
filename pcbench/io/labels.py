"""Files that hold one label for each point of another file."""

from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.arrays import read_npy
from pcbench.io.columns import to_label_ids
from pcbench.io.limits import checked_size
from pcbench.io.text import read_table


def read_kitti_labels(path: Path) -> np.ndarray:
    """SemanticKITTI's raw ids `(n,)`: the low half of each uint32. The high half is an instance."""
    if checked_size(path) % 4:
        raise InputError(f"{path}: is cut short: it is not whole 32-bit labels. Copy it again.")
    return (np.fromfile(path, "<u4") & 0xFFFF).astype(np.int64)


def read_labels(path: Path) -> np.ndarray:
    """Ids `(n,)` from an NPY file, a binary `.label` file, or text with one id a line."""
    suffix = path.suffix.lower()
    if suffix == ".label":
        with path.open("rb") as file:
            if b"\0" in file.read(4096):  # no text has this byte
                return read_kitti_labels(path)
    values = read_npy(path) if suffix == ".npy" else read_table(path, 1, pick_columns=True)
    ids = to_label_ids(values.ravel()) if values.squeeze().ndim <= 1 else None
    if ids is None:
        raise InputError(f"{path}: is not one whole number for each point. Save it so.")
    return ids
