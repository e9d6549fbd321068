"""Points in a text table (XYZ, PTS, TXT, CSV), with every column under its name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import (
    NAME_THEM,
    UNNAMED,
    Columns,
    Contents,
    name_columns,
    require_names,
    roles,
)
from pcbench.io.text import Table, find_table, is_number, names_in, parse_rows

# No whole number is written as 05 or -0, but the two halves of 1,05 and -0,5 are.
_HALF_A_NUMBER = re.compile(r"(?<![^,])(?:0\d+|-0)(?![^,])")


def read_text_points(path: Path, names: Sequence[str] | None = None) -> Contents:
    """`names` are those of the columns, for a file whose header does not name x, y and z."""
    table = find_table(path)
    if table.header:
        return Contents(_named(table, table.header, path))
    if _numbers_its_columns(table):
        table = replace(table, rows=table.rows[1:])
    if names is not None:
        require_names(names, table.width, path)
        return Contents(_named(table, names, path))
    _require_plain(table, path)
    rows = parse_rows(table.rows, path, delimiter=table.delimiter)
    return Contents(name_columns(rows, path, None))


def _numbers_its_columns(table: Table) -> bool:
    """Whether the first row is 0, 1, 2, which pandas writes above an array of fractions."""
    cells = table.rows[0].lstrip(",;\t").split(table.delimiter)
    counts = cells == [str(index) for index in range(max(len(cells), 3))]
    return counts and "".join(table.rows[1:2]).count(".") >= 3


def _require_plain(table: Table, path: Path) -> None:
    """Refuse a table without a header if its first three columns may not be x, y and z."""
    first, caption, mark = table.rows[0], table.caption, table.delimiter
    # Three words over three columns can be passed over, whether they are a title or names.
    may_be_header = mark in caption if mark else table.width > 3
    if table.width < 3:
        raise InputError(f"{path}: its row {first[:80]!r} is not x, y and z. Export all three.")
    if may_be_header and len(names_in(caption, mark)) == table.width:
        raise InputError(
            f"{path}: the header {caption.strip()[:80]!r} does not name x, y and z. "
            "Rename those columns, or put # before the line if it is a title."
        )
    if not is_number(first.split(mark)[0]) and table.width > 3:
        raise InputError(f"{path}: its row {first[:80]!r} does not start with x. {NAME_THEM}")
    for row in table.rows[:1000] if mark == "," and table.width >= 6 else ():
        if "." in row:
            break
        if _HALF_A_NUMBER.search(row):
            raise InputError(
                f"{path}: its row {row[:80]!r} has decimal commas between commas. "
                "Save it with decimal points, or with semicolons between the columns."
            )


def _named(table: Table, header: Sequence[str], path: Path) -> Columns:
    rows, delimiter = table.rows, table.delimiter
    names = [name.strip() or f"{UNNAMED}{index + 1}" for index, name in enumerate(header)]
    require_names(names, len(names), path)
    played = roles(names)
    # Empty cells at the end of a row are gone by now, and only a remark can do without them.
    needed = 1 + max(map(names.index, played.values())) if delimiter else len(names)
    widths = table.require_widths(needed, len(names), path)
    if widths == {len(names)} and all(map(is_number, rows[0].split(delimiter))):
        with suppress(InputError):  # else a column further down holds text, or the file is damaged
            return dict(zip(names, parse_rows(rows, path, delimiter=delimiter).T, strict=True))
    numeric = [names.index(name) for role, name in played.items() if role != "label"]
    found = dict(zip(numeric, parse_rows(rows, path, float, delimiter, numeric).T, strict=True))
    for index in set(range(max(widths))) - set(numeric):
        cells = ["".join(row.split(delimiter)[index : index + 1]).strip() for row in rows]
        found[index] = _numbers_or_text(cells)
    return {names[index]: found[index] for index in sorted(found)}


def _numbers_or_text(cells: list[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)
