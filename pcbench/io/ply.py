"""PLY files, as text or binary of either byte order, with every property of their vertices.

trimesh offers a vertex's other properties only privately, and reads no binary file that mixes
triangles with quads.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import XYZ, Columns, Contents
from pcbench.io.limits import MAX_TEXT_BYTES, checked_size, cut_short, require_count
from pcbench.io.mesh import fans
from pcbench.io.text import parse_rows

_TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "float": "f4", "double": "f8",
}  # fmt: skip
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CORNERS = ("vertex_indices", "vertex_index")
_HEADER_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n?|\n|\Z)")
_HEADER_BYTES = 1 << 16
_REMARKS = ("comment", "#")


@dataclass
class _Element:
    name: str
    count: int
    types: dict[str, np.dtype] = field(default_factory=dict)
    lengths: dict[str, np.dtype] = field(default_factory=dict)
    """For the properties that are lists, the type of their length."""

    @property
    def noun(self) -> str:
        return "points" if self.name == "vertex" else f"{self.name}s"


def read_ply(path: Path) -> Contents:
    with path.open("rb") as file:
        elements, is_text = _read_header(file, path)
        if is_text:
            checked_size(path, MAX_TEXT_BYTES)
            blocks = _text_blocks(file.read().decode("latin-1"), elements, path)
        else:
            blocks = _binary_blocks(np.fromfile(file, np.uint8), elements, path)
    vertices: list[Columns] = []
    polygons = []
    for element, block in blocks:
        if element.name == "vertex":
            vertices.append({name: block[name] for name in block if name not in element.lengths})
        elif element.name == "face":
            polygons += [block[name] for name in _CORNERS if name in element.lengths]
    if len(vertices) > 1:
        vertices = [{name: np.concatenate([v[name] for v in vertices]) for name in vertices[0]}]
    return Contents(vertices[0] if vertices else {}, fans(polygons))


def _read_header(file: BinaryIO, path: Path) -> tuple[list[_Element], bool]:
    """The elements that have rows, and whether they are text. Leaves `file` at their start."""
    head = file.read(_HEADER_BYTES)
    end = _HEADER_END.search(head)
    if end is None or not head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(b"ply"):
        raise InputError(f"{path}: has no whole PLY header. Copy or export it again.")
    file.seek(end.end())
    elements: list[_Element] = []
    order = ""
    for line in head[: end.start()].decode(errors="replace").splitlines():
        try:
            match line.split():
                case ["format", encoding, *_]:
                    order = _ORDERS[encoding]
                case ["element", name, count] if count.isdecimal() and order:
                    elements.append(_Element(name, int(count)))
                case ["property", "list", length, kind, name]:
                    elements[-1].types[name] = _dtype(kind, order)
                    elements[-1].lengths[name] = _dtype(length, order)
                case ["property", kind, *words] if " ".join(words) not in elements[-1].types:
                    elements[-1].types[" ".join(words)] = _dtype(kind, order)
                case ["element" | "property", *_]:
                    raise KeyError(line)
        except (KeyError, IndexError):
            raise InputError(
                f"{path}: the header's line {line[:80]!r} is not valid PLY. Export it again."
            ) from None
    for element in elements:
        require_count(element.count, path, element.noun)
    return [element for element in elements if element.count and element.types], order == "="


def _dtype(name: str, order: str) -> np.dtype:
    sized = re.fullmatch(r"u?int(8|16|32|64)|float(16|32|64)", name)
    return np.dtype(order + (np.dtype(name).str[1:] if sized else _TYPES[name]))


def _binary_blocks(
    data: np.ndarray, elements: list[_Element], path: Path
) -> Iterator[tuple[_Element, Columns]]:
    """Each run of rows whose lists are equally long; most elements are one such run."""
    start = 0
    for element in elements:
        left, reach = element.count, element.count
        while left:
            row = _row_type(data, start, element, path)
            count = min(left, reach, (len(data) - start) // row.itemsize)
            if count == 0 or (count < left and not element.lengths):
                raise cut_short(path, element.count, element.noun)
            rows = data[start : start + count * row.itemsize].view(row)
            for name in element.lengths:
                alike = rows[f"{name}#"] == rows[f"{name}#"][0]
                rows = rows if alike.all() else rows[: alike.argmin()]
            yield element, {name: rows[name] for name in element.types}
            start, left, reach = start + rows.nbytes, left - len(rows), 4 * len(rows) + 16
    if data[start : start + 64].tobytes().strip(b"\0 \r\n"):
        raise InputError(f"{path}: holds more data than its header announces. Export it again.")


def _row_type(data: np.ndarray, start: int, element: _Element, path: Path) -> np.dtype:
    """The layout of the row at byte `start`."""
    layout: list[tuple] = []
    for name, kind in element.types.items():
        if name in element.lengths:
            prefix = element.lengths[name]
            raw = data[start : start + prefix.itemsize]
            length = int(raw.view(prefix)[0]) if len(raw) == prefix.itemsize else -1
            if not 0 <= length <= 1 << 20:
                raise cut_short(path, element.count, element.noun)
            layout += [(f"{name}#", prefix), (name, kind, (length,))]
            start += prefix.itemsize + length * kind.itemsize
        else:
            layout.append((name, kind))
            start += kind.itemsize
    return np.dtype(layout)


def _text_blocks(
    text: str, elements: list[_Element], path: Path
) -> Iterator[tuple[_Element, Columns]]:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(_REMARKS)]
    for element in elements:
        own, lines = lines[: element.count], lines[element.count :]
        if len(own) < element.count:
            raise cut_short(path, element.count, element.noun)
        if element.name == "face":
            by_width: dict[int, list[str]] = {}
            for line in own:
                by_width.setdefault(len(line.split()), []).append(line)
            yield from ((element, _text_rows(rows, element, path)) for rows in by_width.values())
        elif element.name == "vertex":
            yield element, _text_rows(own, element, path)


def _text_rows(lines: list[str], element: _Element, path: Path) -> Columns:
    table, at = parse_rows([line.replace(",", ".") for line in lines], path), 0
    columns = {}
    for name, kind in element.types.items():
        if at >= table.shape[1] or (name in element.lengths and np.ptp(table[:, at]) != 0):
            raise cut_short(path, element.count, element.noun)
        if name in element.lengths:
            length = int(table[0, at])
            columns[name], at = table[:, at + 1 : at + 1 + length], at + 1 + length
        else:
            columns[name], at = narrowed(table[:, at], kind, name), at + 1
    if at != table.shape[1]:
        raise cut_short(path, element.count, element.noun)
    return columns


def narrowed(values: np.ndarray, kind: np.dtype, name: str) -> np.ndarray:
    """Parsed text in the type that its header declares, where that loses nothing that matters.

    Coordinates keep every digit written: survey data is often declared as 32-bit floats.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(kind)
    fits = name.lower() not in XYZ if kind.kind == "f" else np.array_equal(cast, values)
    return cast if fits else values


def write_ply(path: Path, columns: Columns, triangles: np.ndarray | None = None) -> None:
    """A little-endian binary file of numeric `columns` `(n,)` and `triangles` `(T, 3)`."""
    kinds = {name: _storable(values) for name, values in columns.items()}
    rows = np.empty(len(next(iter(columns.values()))), [(n, f"<{k}") for n, k in kinds.items()])
    for name, values in columns.items():
        rows[name] = values
    spelled = {code: name for name, code in _TYPES.items()}
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    header += [f"property {spelled[k]} {'_'.join(name.split())}" for name, k in kinds.items()]
    faces = np.empty(0 if triangles is None else len(triangles), "u1,(3,)<i4")
    if triangles is not None:
        faces["f0"], faces["f1"] = 3, triangles
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        rows.tofile(file)
        faces.tofile(file)


def _storable(values: np.ndarray) -> str:
    """PLY has no booleans, halves or 64-bit integers."""
    code = values.dtype.str[1:]
    if code in ("i8", "u8"):
        return "i4" if np.array_equal(values.astype(np.int32), values) else "f8"
    return code if code in _TYPES.values() else {"b1": "u1", "f2": "f4"}.get(code, "f8")
