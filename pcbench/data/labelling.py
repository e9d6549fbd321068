"""From the ids in a file to a problem's classes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pcbench.data.notes import note
from pcbench.errors import InputError
from pcbench.io.points import Points
from pcbench.io.scans import Scan


def to_classes(
    ids: np.ndarray, classes: Mapping[int, int], source: Path, remedy: str
) -> np.ndarray:
    """The class `(n,)` that `classes` gives each of `ids`. An id that it lacks is refused."""
    known = np.array(sorted(classes))
    places = np.searchsorted(known, ids).clip(max=len(known) - 1)
    if (unknown := known[places] != ids).any():
        row = int(unknown.argmax())
        raise InputError(
            f"{source}: the label {ids[row]} of point {row + 1} is out of range. {remedy}"
        )
    return np.array([classes[key] for key in known.tolist()], np.int32)[places]


def with_labels(scan: Scan, labels: np.ndarray, source: Path) -> Scan:
    """`scan` with the `labels` `(n,)` that the file `source` holds for its rows."""
    if len(labels) != len(scan.points):
        raise InputError(
            f"{source}: holds {len(labels):,} labels for the {len(scan.points):,} points of "
            f"{scan.path.name}. Replace it."
        )
    points = Points(scan.points.positions, scan.points.fields | {"labels": labels})
    return Scan(scan.path, points, scan.contents, scan.scales)


def note_missing_returns(scan: Scan) -> None:
    if missing := int((~scan.valid).sum()):
        note(f"{scan.path}: left out {missing:,} of {len(scan.valid):,} points, which are NaN.")
