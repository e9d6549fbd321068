"""NumPy and HDF5 files."""

from pathlib import Path

import numpy as np

from pcbench.errors import InputError


def read_npy(path: Path, *, mapped: bool = False) -> np.ndarray:
    """A numeric array; `mapped` leaves it on disk. Nothing is unpickled."""
    try:
        array = np.load(path, mmap_mode="r" if mapped else None)
    except FileNotFoundError:
        raise InputError(f"{path}: does not exist. Put it there or check its name.") from None
    except (ValueError, OSError, EOFError, MemoryError):
        array = None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise InputError(
            f"{path}: is not a whole .npy file of numbers. Save it again with numpy.save."
        )
    return array


def read_hdf5(path: Path, *keys: str, optional: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """The datasets `keys`, and those of `optional` that the file has."""
    import h5py

    try:
        with h5py.File(path, "r") as file:
            if missing := [key for key in keys if key not in file]:
                raise InputError(f"{path}: has no dataset '{missing[0]}'. Replace the file.")
            return {key: file[key][()] for key in keys + optional if key in file}
    except OSError:
        raise InputError(f"{path}: is not a whole HDF5 file. Replace it.") from None


def as_labels(values: np.ndarray, count: int, source: object, first: int = 0) -> np.ndarray:
    """`values` as int64 ids, each among the `count` that start at `first`."""
    valid = (values >= float(first)) & (values < float(first + count)) & (values % 1 == 0)
    if not valid.all():
        place = np.argwhere(~valid)[0]
        raise InputError(
            f"{source}: the label {values[tuple(place)]} in row {place[0]} is out of range. "
            f"Labels are whole numbers from {first} to {first + count - 1}."
        )
    return values.astype(np.int64)
