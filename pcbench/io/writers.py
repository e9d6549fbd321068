"""Giving a scan back with a label and a confidence on every point."""

from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import RGB, XYZ, Columns, is_whole, roles
from pcbench.io.las import copy_las, new_las, write_las
from pcbench.io.ply import write_ply
from pcbench.io.scans import Scan
from pcbench.runs.files import replacing

LABELLED_SUFFIXES = (".ply", ".las", ".laz", ".npy")


def write_labelled(scan: Scan, path: Path, labels: np.ndarray, confidence: np.ndarray) -> None:
    """Write all n rows of `scan` in order, with their fields, `labels` and `confidence` `(n,)`.

    The suffix picks the format; NPY is an array of records. A field of the input that is called
    `label` or `confidence` is kept as `original_label` or `original_confidence`.
    """
    suffix = path.suffix.lower()
    if suffix not in LABELLED_SUFFIXES:
        raise InputError(
            f"{path}: labelled points cannot be written in this format. "
            f"End the name in one of {', '.join(LABELLED_SUFFIXES)}."
        )
    if path.exists() and scan.path.exists() and path.samefile(scan.path):
        raise InputError(f"{path}: is the input, which is never overwritten. Choose another name.")
    if not labels.shape == confidence.shape == (len(scan.points),):
        raise ValueError(f"Expected a label and a confidence for {len(scan.points)} points.")
    narrow = labels.astype(np.int32)
    added = {
        "label": narrow if np.array_equal(narrow, labels) else labels,
        "confidence": confidence.astype(np.float32),
    }
    with replacing(path) as partial:
        if suffix == ".npy":
            _write_records(partial, _own_columns(scan) | added)
        elif suffix == ".ply":
            write_ply(partial, _numeric(_own_columns(scan)) | added, scan.contents.triangles)
        else:
            _write_las(scan, partial, added, path)


def _own_columns(scan: Scan) -> dict[str, np.ndarray]:
    """The file's columns, with coordinates and colours as other programs look for them."""
    columns, played = scan.contents.columns, roles(scan.contents.columns)
    kept = dict(zip(XYZ, scan.points.positions.T, strict=True))
    renamed = {played[role]: role for role in RGB if set(RGB) <= set(played)}
    for name in columns:
        if name not in (played[axis] for axis in XYZ):
            clashes = name.lower() in ("label", "confidence")
            kept[f"original_{name}" if clashes else renamed.get(name, name)] = columns[name]
    if scan.scales.get("colors") == 255 and all(_are_bytes(kept[name]) for name in RGB):
        kept |= {name: kept[name].astype(np.uint8) for name in RGB}
    return kept


def _are_bytes(values: np.ndarray) -> bool:
    return is_whole(values) and bool(values.min() >= 0 and values.max() <= 255)


def _numeric(columns: Columns) -> dict[str, np.ndarray]:
    return {name: values for name, values in columns.items() if values.dtype.kind in "fiub"}


def _write_records(path: Path, columns: Columns) -> None:
    kinds = [(name, values.dtype.newbyteorder("=")) for name, values in columns.items()]
    records = np.empty(len(columns["label"]), kinds)
    for name, values in columns.items():
        records[name] = values
    with path.open("wb") as file:
        np.save(file, records, allow_pickle=False)


def _write_las(scan: Scan, partial: Path, added: Columns, path: Path) -> None:
    if scan.contents.las is not None:
        las, columns = copy_las(scan.contents.las), scan.contents.columns
        own = {f"original_{name}": columns[name] for name in added if name in list(columns)}
    elif scan.valid.all():
        las, own = new_las(scan.points.positions, scan.points.fields), _numeric(_own_columns(scan))
        stored = (*XYZ, *(RGB if "colors" in scan.points.fields else ()))
        own = {name: values for name, values in own.items() if name not in stored}
    else:
        raise InputError(
            f"{path}: LAS cannot hold the {(~scan.valid).sum():,} points without a return in "
            f"{scan.path.name}. Write .ply or .npy instead."
        )
    write_las(partial, las, {**own, **added}, compressed=path.suffix.lower() == ".laz")
