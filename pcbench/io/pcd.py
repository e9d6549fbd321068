"""The Point Cloud Library's PCD files: text, binary or compressed."""

import io
import re
import struct
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import RGB, Contents, is_whole
from pcbench.io.limits import MAX_TEXT_BYTES, checked_size, cut_short, require_count
from pcbench.io.ply import narrowed
from pcbench.io.text import content_lines, parse_rows

_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+\w+[ \t]*(?:\r\n?|\n|\Z)")
_PADDING = "#"  # how pypcd4 starts its name for a field called `_`
_PACKED = ("rgb", "rgba")
_MAX_COLUMNS = 10_000  # a field's COUNT makes a column each, however small the file


def read_pcd(path: Path) -> Contents:
    from pypcd4 import MetaData, PointCloud

    with path.open("rb") as file:
        head = file.read(1 << 14)
        end = _DATA_LINE.search(head)
        start = end.end() if end else 0
        try:
            lines = _header_lines(head[:start])
            header = MetaData.parse_header(lines)
            row = header.build_dtype() if sum(header.count) <= _MAX_COLUMNS else None
        except (ValueError, KeyError, IndexError):
            row = None
        if row is None:
            raise InputError(f"{path}: has no whole PCD header. Copy or export it again.")
        count, names = header.points, row.names or ()
        require_count(count, path)
        if count == 0:
            return Contents({})
        file.seek(start)
        if header.data == "ascii":
            checked_size(path, MAX_TEXT_BYTES)
            return _unpacked(_text_columns(file.read().decode("latin-1"), row, count, path))
        needed = count * row.itemsize
        if header.data != "binary":
            packed, unpacked = struct.unpack("<II", head[start : start + 8].ljust(8, b"\0"))
            needed = 8 + packed if unpacked == needed else -1
        if not 0 < needed <= checked_size(path) - start:
            raise cut_short(path, count)
        if header.data == "binary":
            rows = np.fromfile(file, row, count)
        else:
            whole = io.BytesIO("\n".join([*lines, ""]).encode() + file.read(needed))
            try:
                rows = PointCloud.from_fileobj(io.BufferedReader(whole)).pc_data
            except (ValueError, RuntimeError, TypeError):
                raise cut_short(path, count) from None
    # pypcd4 names padding anew on each reading.
    return _unpacked({name: rows[name] for name in names if not name.startswith(_PADDING)})


def _header_lines(head: bytes) -> list[str]:
    """As version 0.7, the only one that pypcd4 takes. Older ones may lack COUNT."""
    lines = map(str.split, head.decode("utf-8-sig", errors="replace").splitlines())
    entries = {words[0]: words[1:] for words in lines if words and words[0].isalpha()}
    entries = {"VERSION": [], "COUNT": ["1"] * len(entries["FIELDS"])} | entries
    return [" ".join([key, *words]) for key, words in (entries | {"VERSION": ["0.7"]}).items()]


def _text_columns(text: str, row: np.dtype, count: int, path: Path) -> dict[str, np.ndarray]:
    """pypcd4 takes only single blanks, and rounds survey coordinates to 32 bits."""
    lines, names = content_lines(text.replace("\r", "\n").replace(",", ".")), row.names or ()
    if len(lines) != count or (table := parse_rows(lines, path)).shape[1] != len(names):
        raise cut_short(path, count)
    return {
        name: narrowed(values, _kind(name, values, row[name]), name)
        for name, values in zip(names, table.T, strict=True)
        if not name.startswith(_PADDING)
    }


def _kind(name: str, values: np.ndarray, declared: np.dtype) -> np.dtype:
    """PCL writes a packed colour as an integer, even where its header declares a float."""
    packed = name in _PACKED and is_whole(values) and 0 <= values.min() <= values.max() < 2**32
    return np.dtype(np.uint32) if packed else declared


def _unpacked(columns: dict[str, np.ndarray]) -> Contents:
    """With the bytes of a packed colour as columns of their own."""
    for name in _PACKED:
        if name in columns and columns[name].itemsize == 4:
            channels = columns.pop(name)[:, None].view(np.uint8)
            columns |= dict(zip(RGB, channels.T[2::-1], strict=True))
            columns |= {"alpha": channels[:, 3]} if name == "rgba" else {}
    return Contents(columns)
