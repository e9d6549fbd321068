"""NumPy, HDF5 and raw float32 files."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import (
    NORMAL,
    RGB,
    XYZ,
    Columns,
    Contents,
    name_columns,
    names_positions,
    roles,
)
from pcbench.io.limits import checked_size, require_bytes, require_count

_DAMAGE = (
    ValueError, OSError, EOFError, MemoryError, OverflowError, SyntaxError, TokenError, TypeError,
    RuntimeError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip
"""What NumPy and zipfile raise for a file that is not whole."""
_POSITION_KEYS = (
    "points",
    "xyz",
    "positions",
    "pos",
    "coord",
    "coords",
    "vertices",
    "data",
    "arr_0",
)
_TRIPLE_KEYS = {
    **dict.fromkeys(("colors", "color", "colours", "colour", "rgb"), RGB),
    **dict.fromkeys(("normals", "normal"), NORMAL),
}


def read_npy(path: Path, *, mapped: bool = False, records: bool = False) -> np.ndarray:
    """An array of numbers, or also of `records`; `mapped` leaves it on disk. Never unpickles."""
    try:
        array = np.load(path, mmap_mode="r" if mapped else None)
    except FileNotFoundError:
        raise InputError(f"{path}: does not exist. Put it there or check its name.") from None
    except _DAMAGE:
        array = None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub" + "V" * records:
        raise InputError(
            f"{path}: is not a whole .npy file of numbers. Save it again with numpy.save."
        )
    return array


def read_npy_points(path: Path, names: Sequence[str] | None = None) -> Contents:
    """Rows `(n, C)` whose columns are `names`, or `(n,)` records."""
    mapped = read_npy(path, mapped=True, records=True)
    require_count(len(mapped) if mapped.ndim else 0, path)
    return Contents(_array_columns(read_npy(path, records=True), path, names))


def _array_columns(array: np.ndarray, path: Path, names: Sequence[str] | None) -> Columns:
    if array.dtype.names and array.ndim == 1:
        return _keyed_columns({name: array[name] for name in array.dtype.names}, path, names)
    array = array[0] if array.ndim == 3 and len(array) == 1 else array  # a batch of one
    if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "fiu":
        raise InputError(
            f"{path}: holds {array.dtype} values of shape {array.shape}. "
            "Save a row per point, starting with x, y, z."
        )
    if array.shape[1] > max(len(array), 16):
        raise InputError(f"{path}: has shape {array.shape}. Transpose it to a row per point.")
    return name_columns(array, path, names) if len(array) else {}


def read_npz_points(path: Path, names: Sequence[str] | None = None) -> Contents:
    """Positions under a key such as `points`, and every other array that has a row per point."""
    try:
        with zipfile.ZipFile(path) as archive:
            require_bytes(sum(member.file_size for member in archive.infolist()), path)
        with np.load(path) as stored:
            arrays = {key: np.asarray(stored[key]) for key in stored.files}
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            f"{path}: is not a whole .npz file of numbers. Save it again with numpy.savez."
        ) from None
    faces = arrays.pop("faces", np.empty(0))
    is_mesh = faces.ndim == 2 and faces.shape[1] == 3 and faces.dtype.kind in "iu" and len(faces)
    return Contents(_keyed_columns(arrays, path, names), faces.astype(int) if is_mesh else None)


def _keyed_columns(
    arrays: dict[str, np.ndarray], path: Path, names: Sequence[str] | None
) -> Columns:
    keys = [key for wanted in _POSITION_KEYS for key in arrays if key.lower() == wanted]
    columns: dict[str, np.ndarray] = {}
    if keys or len(arrays) == 1:
        columns |= _array_columns(arrays.pop((keys or list(arrays))[0]), path, names)
    elif not names_positions(arrays):
        raise InputError(
            f"{path}: none of its arrays ({', '.join(arrays)}) is called points, or x, y and z. "
            "Save the positions under such a name."
        )
    known = {**arrays, **columns}
    if "x" not in (played := roles(known)):
        return columns
    count = known[played["x"]].size
    for key, array in arrays.items():
        if array.ndim not in (1, 2) or len(array) != count or array.dtype.kind not in "fiub":
            continue
        if array.size == count:
            columns[key] = array.ravel()
        else:
            parts = [f"{key}_{index}" for index in range(array.shape[1])]
            parts[:3] = _TRIPLE_KEYS.get(key.lower(), parts[:3]) if len(parts) > 2 else parts
            columns |= dict(zip(parts, array.T, strict=True))
    return columns


def read_bin_points(path: Path, names: Sequence[str] | None = None) -> Contents:
    """Rows of float32 without a header; by default KITTI's x, y, z and intensity."""
    columns, size = names or (*XYZ, "intensity"), checked_size(path)
    require_count(size // (4 * len(columns)), path)
    unlike = InputError(
        f"{path}: is not whole rows of float32 {', '.join(columns)}. "
        "Copy it again if it is cut short, or name its columns if they are others."
    )
    if size % (4 * len(columns)):
        raise unlike
    table = np.fromfile(path, "<f4").reshape(-1, len(columns))
    # Rows of another length put coordinates among the intensities; other bytes make wild floats.
    head = table[:1024]
    if np.isfinite(head[np.abs(head) > 1e12]).any() or (not names and (head[:, 3] < 0).any()):
        raise unlike
    return Contents(name_columns(table, path, columns))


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
