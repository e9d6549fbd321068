"""The Point Cloud Library's PCD files: text, binary or compressed."""

import re
import struct
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import RGB, Contents
from pcbench.io.limits import MAX_TEXT_BYTES, checked_size, cut_short, require_count
from pcbench.io.ply import narrowed
from pcbench.io.text import content_lines, parse_rows

_DATA_LINE = re.compile(rb"^[ \t]*DATA[ \t]+\w+[ \t]*(?:\r?\n|\Z)", re.MULTILINE)
_PADDING = "#"  # how pypcd4 starts its name for a field called `_`


def read_pcd(path: Path) -> Contents:
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        head = file.read(1 << 14)
        end = _DATA_LINE.search(head)
        start = end.end() if end else 0
        try:
            lines = head[:start].decode("utf-8-sig", errors="replace").splitlines()
            header = MetaData.parse_header([line.strip() for line in lines])
            row = header.build_dtype()
        except (ValueError, KeyError, IndexError):
            raise InputError(
                f"{path}: has no whole PCD header of version 0.7. Copy or export it again."
            ) from None
        count, names = header.points, row.names or ()
        require_count(count, path)
        if count == 0:
            return Contents({})
        if header.data == "ascii":
            checked_size(path, MAX_TEXT_BYTES)
            file.seek(start)
            return _unpacked(_text_columns(file.read().decode("latin-1"), row, count, path))
        needed = count * row.itemsize
        if header.data != "binary":
            packed, unpacked = struct.unpack("<II", head[start : start + 8].ljust(8, b"\0"))
            needed = 8 + packed if unpacked == needed else -1
        if not 0 < needed <= checked_size(path) - start:
            raise cut_short(path, count)
        file.seek(0)
        try:
            rows = PointCloud.from_fileobj(file).pc_data
        except (ValueError, RuntimeError, TypeError):
            raise cut_short(path, count) from None
    # pypcd4 names padding anew on each reading.
    return _unpacked({name: rows[name] for name in names if not name.startswith(_PADDING)})


def _text_columns(text: str, row: np.dtype, count: int, path: Path) -> dict[str, np.ndarray]:
    """pypcd4 takes only single blanks, and rounds survey coordinates to 32 bits."""
    lines, names = content_lines(text.replace("\r", "\n").replace(",", ".")), row.names or ()
    if len(lines) != count or (table := parse_rows(lines, path)).shape[1] != len(names):
        raise cut_short(path, count)
    return {
        name: narrowed(values, row[name], name)
        for name, values in zip(names, table.T, strict=True)
        if not name.startswith(_PADDING)
    }


def _unpacked(columns: dict[str, np.ndarray]) -> Contents:
    """With the bytes of a packed colour as columns of their own."""
    for name in ("rgb", "rgba"):
        if name in columns and columns[name].itemsize == 4:
            channels = columns.pop(name)[:, None].view(np.uint8)
            columns |= dict(zip(RGB, channels.T[2::-1], strict=True))
            columns |= {"alpha": channels[:, 3]} if name == "rgba" else {}
    return Contents(columns)
