"""A first look at labelled files: their label ids and sizes decide the classes and the task."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from pcbench.console import track
from pcbench.data.cache import PREPARATION_VERSION, cache_root
from pcbench.data.folder_layout import Entry
from pcbench.errors import InputError
from pcbench.io.scans import Scan
from pcbench.runs.files import write_text
from pcbench.settings import digest

MAX_CLASSES = 1000


@dataclass(frozen=True)
class Glance:
    ids: list[int]
    """The distinct labels; at most one more than `MAX_CLASSES`."""
    points: int
    extent: float
    """The longest side of the bounding box."""
    intensity_scale: int | None


def survey(
    entries: Sequence[Entry], read: Callable[[Entry], Scan], identity: object
) -> dict[str, Glance]:
    """By entry name, for those that `read` takes; the others are refused when they are prepared.

    A file is looked at again only when it changes, or `identity`, which stands for `read`.
    """
    path = cache_root() / "surveys" / f"{digest(PREPARATION_VERSION, identity)}.json"
    known = json.loads(path.read_bytes()) if path.exists() else {}
    stamps = {entry.name: _stamp(entry) for entry in entries}
    new = [entry for entry in entries if stamps[entry.name] not in known]
    for entry in track(new, "Looking at labels", len(new)):
        try:
            known[stamps[entry.name]] = asdict(_glance(read(entry)))
        except InputError:
            known[stamps[entry.name]] = None
    if new:
        write_text(path, json.dumps({stamp: known[stamp] for stamp in stamps.values()}))
    return {name: Glance(**known[stamp]) for name, stamp in stamps.items() if known[stamp]}


def _stamp(entry: Entry) -> str:
    stats = [path.stat() for path in (entry.path, entry.labels) if path]
    return digest(entry.name, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats])


def _glance(scan: Scan) -> Glance:
    points = scan.points if scan.valid.all() else scan.points[scan.valid]
    ids = np.unique(points.fields["labels"].clip(-1))[: MAX_CLASSES + 2].tolist()
    extent = max(float(np.ptp(axis)) for axis in points.positions.T)
    return Glance(ids, len(points), extent, scan.scales.get("intensity"))
