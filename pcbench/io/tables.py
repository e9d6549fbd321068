"""Points in a text table (XYZ, PTS, TXT, CSV), with every column under its name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import UNNAMED, Contents, name_columns, names_positions, roles
from pcbench.io.text import is_number, parse_rows, read_text, split_table

_COMMENTED = re.compile(r"^[ \t]*#+(.*)", re.MULTILINE)
_QUOTED_COMMA = re.compile(r'"[^"\n]*,[^"\n]*"')


def read_text_points(path: Path, names: Sequence[str] | None = None) -> Contents:
    """`names` are those of the columns, for a file whose header does not name x, y and z."""
    text = read_text(path)
    comments = _COMMENTED.findall(text[:4096])  # where numpy.savetxt puts its header
    above, rows, delimiter = split_table(_unquoted(text), path)
    if delimiter is None and above and 0 < above[-1].count("\t") == rows[0].count("\t"):
        delimiter = "\t"  # so that an empty cell or a remark does not shift the others
    width = len(rows[0].split(delimiter))
    header = _header([*comments, *above], delimiter, width)
    if header is None:
        if names is None and delimiter and above and len(_cells(above[-1], delimiter)) == width:
            raise InputError(
                f"{path}: the header {above[-1].strip()[:80]!r} does not name x, y and z. "
                "Rename those columns."
            )
        return Contents(name_columns(parse_rows(rows, path, delimiter=delimiter), path, names))
    return Contents(_named(rows, header, delimiter, path))


def _unquoted(text: str) -> str:
    """Without quotes. A comma inside them is a decimal comma, or part of some text."""
    if '"' not in text:
        return text

    def cell(match: re.Match[str]) -> str:
        inside = match[0][1:-1]
        if "," in inside and re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d*", inside):
            return inside.replace(",", "")
        return inside.replace(",", "." if is_number(inside) else " ")

    return re.sub(r'"[^"\n]*"', cell, text) if _QUOTED_COMMA.search(text) else text.replace('"', "")


def _cells(line: str, delimiter: str | None) -> list[str]:
    line = line.strip(" ").lstrip("/").rstrip(",;|")
    if delimiter is None:
        return re.split(r"[\s,]+(?![(\[])", line.strip())
    return [cell.strip() for cell in line.split(delimiter)]


def _header(lines: list[str], delimiter: str | None, width: int) -> list[str] | None:
    """The lowest line that names x, y and z, unless a higher one does so for `width` columns."""
    found = [cells for line in reversed(lines) if names_positions(cells := _cells(line, delimiter))]
    fitting = [cells for cells in found if len(cells) == width]
    # A sentence that mentions x, y and z is no header; a list of known names is.
    known = [cells for cells in found if len(roles(cells)) >= len(cells) - 1 or delimiter]
    return next(iter(fitting or known), None)


def _named(
    rows: list[str], header: list[str], delimiter: str | None, path: Path
) -> dict[str, np.ndarray]:
    names = [name.strip() or f"{UNNAMED}{index + 1}" for index, name in enumerate(header)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path}: two columns are named '{twice[0]}'. Rename one.")
    played = roles(names)
    needed = 1 + max(names.index(name) for name in played.values())
    needed = needed if delimiter else len(names)
    widths = {len(row.split(delimiter)) for row in rows}
    # Empty cells at the end of a row are gone by now, and only a remark can do without them.
    if wrong := [width for width in widths if not needed <= width <= len(names)]:
        raise InputError(
            f"{path}: the header names {len(names)} columns but a row holds {wrong[0]}. "
            "Name every column, fill every cell, and use decimal points between commas."
        )
    if widths == {len(names)} and all(map(is_number, rows[0].split(delimiter))):
        with suppress(InputError):  # else a column further down holds text, or the file is damaged
            return dict(zip(names, parse_rows(rows, path, delimiter=delimiter).T, strict=True))
    numeric = [names.index(name) for role, name in played.items() if role != "label"]
    table = parse_rows(rows, path, np.float64, delimiter, numeric)
    found = dict(zip(numeric, table.T, strict=True))
    for index in set(range(max(widths))) - set(numeric):
        cells = ["".join(row.split(delimiter)[index : index + 1]).strip() for row in rows]
        found[index] = _numbers_or_text(cells)
    return {names[index]: found[index] for index in sorted(found)}


def _numbers_or_text(cells: list[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)
