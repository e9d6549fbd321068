"""A file's per-point columns, and which of them are positions, colours, normals and labels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pcbench.errors import InputError

Columns = Mapping[str, np.ndarray]
"""`(n,)` arrays under the file's own names, in its order."""

XYZ = ("x", "y", "z")
RGB = ("red", "green", "blue")
NORMAL = ("nx", "ny", "nz")
UNNAMED = "column_"
NAME_THEM = "Name its columns in a header, or in a setting such as columns=[id,x,y,z]."
_ONE = np.float32(1).view(np.uint32)
_SPELLINGS = {
    "x": "x easting east posx positionx xcoord xm xmm points0",
    "y": "y northing north posy positiony ycoord ym ymm points1",
    "z": "z elevation height altitude posz positionz zcoord zm zmm points2",
    "red": "red r diffusered rf",
    "green": "green g diffusegreen gf",
    "blue": "blue b diffuseblue bf",
    "nx": "nx normalx normals0",
    "ny": "ny normaly normals1",
    "nz": "nz normalz normals2",
    "intensity": "intensity intensities remission reflectance reflectivity i",
    "label": "label labels class classid semantic semanticlabel semclass segment classification",
}
"""For each role the names that files give it, the surest first."""


@dataclass(frozen=True)
class Contents:
    """What a reader finds in a file."""

    columns: Columns
    triangles: np.ndarray | None = None
    """`(T, 3)` rows of the columns."""
    las: Any = None
    """The `laspy.LasData` of a LAS or LAZ file."""


@lru_cache(1024)
def plain_name(name: str) -> str:
    """A name without case, punctuation, a unit in brackets or CloudCompare's prefix."""
    return re.sub(r"^scalar_|[(\[].*|[\W_]", "", name.strip().lower())


def roles(names: Iterable[str]) -> dict[str, str]:
    """The name among `names` that plays each role, such as `{"red": "R"}`."""
    plain = {plain_name(name): name for name in reversed(list(names))}
    return {
        role: plain[spelling]
        for role, spellings in _SPELLINGS.items()
        for spelling in reversed(spellings.split())
        if spelling in plain
    }


def names_positions(names: Iterable[str]) -> bool:
    return set(XYZ) <= set(roles(names))


def name_columns(table: np.ndarray, path: Path, names: Sequence[str] | None) -> Columns:
    """The columns of `table` `(n, C)` under `names`, or under what their values leave no doubt of.

    Whole numbers may be labels, intensities or anything else, so they stay `column_4` and so on.
    """
    if names is not None:
        require_names(names, table.shape[1], path)
    return dict(zip(names or _evident_names(table, path), table.T, strict=True))


def require_names(names: Sequence[str], width: int, path: Path) -> None:
    """Refuse `names` unless they tell `width` columns apart, with x, y and z among them."""
    if len(names) != width:
        raise InputError(
            f"{path}: has {width} columns, but {len(names)} are named: {', '.join(names)}. "
            "Name every column."
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: two columns are named '{twice[0]}'. Rename one.")
    if not names_positions(names):
        raise InputError(f"{path}: its columns {', '.join(names)} lack x, y or z. Name all three.")


def _evident_names(table: np.ndarray, path: Path) -> list[str]:
    width = table.shape[1]
    if width > 3 and len(table) > 2 and is_whole(table[:1, 0]) and _counts_up(table[:, 0]):
        raise InputError(f"{path}: its first column numbers the rows, so it is not x. {NAME_THEM}")
    if width == 7 and path.suffix.lower() == ".pts" and _are_colors(table[:, 4:]):
        return [*XYZ, "intensity", *RGB]
    names = [*XYZ, *(f"{UNNAMED}{index + 1}" for index in range(3, width))]
    if width == 7 and (table[:, 6] == 255).all():
        names[6] = "alpha"

    def free(span: int) -> list[int]:
        starts = range(3, width - span + 1)
        return [i for i in starts if all(UNNAMED in name for name in names[i : i + span])]

    for triple, fits in ((NORMAL, _are_normals), (RGB, _are_colors)):
        found = [start for start in free(3) if fits(table[:, start : start + 3])]
        if len(found) == 1 or (found and triple == NORMAL):
            names[found[0] : found[0] + 3] = triple
    if len(left := free(1)) == 1 and not is_whole(values := table[:, left[0]]):
        names[left[0]] = "intensity" if np.nanmin(values) >= 0 else names[left[0]]
    return names


def _counts_up(values: np.ndarray) -> bool:
    return bool((values[1:] == values[:-1] + 1).all())


def _are_normals(triple: np.ndarray) -> bool:
    lengths = np.linalg.norm(triple.astype(np.float32), axis=1)
    lengths = lengths[lengths > 0]  # scanners write 0 or NaN where they found no normal
    return len(lengths) > 0 and bool((np.abs(lengths - 1) < 0.02).mean() > 0.99)


def _are_colors(triple: np.ndarray) -> bool:
    values = triple[np.isfinite(triple)]
    top = 65535 if is_whole(values) else 1
    return len(values) > 0 and bool(values.min() >= 0 and values.max() <= top)


def is_whole(values: np.ndarray) -> bool:
    """Whether all values but NaN are whole numbers."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "iub"
    return bool(((values == np.rint(values)) | np.isnan(values)).all())


def stacked(columns: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
    """`(n, len(columns))`, cast as it is copied."""
    table = np.empty((len(columns[0]), len(columns)), dtype)
    for index, column in enumerate(columns):
        table[:, index] = column
    return table


def side_by_side(columns: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
    """As `stacked`, but a view where the columns already lie next to each other in one array."""
    first = columns[0]
    adjacent = all(
        column.base is first.base
        and (column.dtype, column.strides) == (dtype, first.strides)
        and column.ctypes.data == first.ctypes.data + index * first.itemsize
        for index, column in enumerate(columns)
    )
    if not (adjacent and first.flags.behaved and first.strides[0] % first.itemsize == 0):
        return stacked(columns, dtype)
    return as_strided(first, (len(first), len(columns)), (first.strides[0], first.itemsize))


def to_unit_range(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, int]:
    """Colours or intensities as float32 `(n, C)` in 0..1, and the value that was taken for 1.

    The values tell the scale, not their type: many LAS files keep 8-bit colours in 16 bits.
    """
    kind = columns[0].dtype
    # Read as integers, floats keep their order and negative ones and NaN come last: one pass.
    if kind == np.float32 and all(column.view(np.uint32).max() <= _ONE for column in columns):
        return side_by_side(columns, np.float32), 1
    with np.errstate(over="ignore"):
        values = stacked(columns, np.float32)
    high = 255 if kind == np.uint8 else float(values.max())
    low = 0 if kind.kind == "u" else float(values.min())
    if not math.isfinite(high - low):
        np.nan_to_num(values, copy=False, posinf=0, neginf=0)
        high, low = float(values.max()), float(values.min())
    if -2048 <= low < -1 and high < 2048 and len(columns) == 1:  # the signed intensity of PTS
        return (values + 2048) / 4095, 2047
    scale = 1 if high < 1.01 and kind.kind == "f" else 255 if high <= 255 else 65535
    if scale > 1:
        values /= scale
    return (values.clip(0, 1) if low < 0 or high > scale else values), scale


def to_label_ids(values: np.ndarray) -> np.ndarray | None:
    """`(n,)` int64 with -1 for NaN, or None unless the values are whole numbers."""
    if not is_whole(values):
        return None
    if values.dtype.kind == "f":
        values = np.where(np.abs(values) < 2.0**62, values, -1)
    return values.astype(np.int64)
