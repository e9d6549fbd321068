"""Text files: lines, lists of names and tables of points."""

import re
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.points import Points

_COMMENT = re.compile(r"#.*")
_NUMBER = r"[-+]?(?:(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_COLUMNS = ("x", "y", "z", "nx", "ny", "nz")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None


def content_lines(text: str) -> list[str]:
    """The lines of `text` that hold more than blanks and `#` comments."""
    if "#" in text:
        text = _COMMENT.sub("", text)
    return list(filter(str.strip, text.split("\n")))


def read_names(path: Path) -> list[str]:
    """A list with one name a line."""
    return [line.strip().strip('"') for line in content_lines(read_text(path))]


def parse_rows(
    lines: list[str],
    path: Path,
    dtype: type = np.float64,
    delimiter: str | None = None,
    columns: range | None = None,
) -> np.ndarray:
    """Lines of numbers as a 2-D array; `columns` keeps the leading ones."""
    try:
        return np.loadtxt(
            lines, dtype, comments=None, delimiter=delimiter, usecols=columns, ndmin=2
        )
    except ValueError:
        width = len(columns or lines[0].split(delimiter))
        wrong = next(
            (line for line in lines if not _has_numbers(line, dtype, delimiter, columns, width)),
            lines[0],
        )
        raise InputError(
            f"{path}: the line {wrong.strip()[:80]!r} is not {width} numbers. "
            "The file is damaged or cut short; repair or replace it."
        ) from None


def _has_numbers(
    line: str, dtype: type, delimiter: str | None, columns: range | None, width: int
) -> bool:
    try:
        return (
            len([dtype(cell) for cell in line.split(delimiter)[: width if columns else None]])
            == width
        )
    except (ValueError, OverflowError):
        return False


def read_point_table(path: Path) -> Points:
    """Rows of x, y, z and optionally a normal."""
    return Points.from_columns(read_table(path, pick_columns=True), path)


def read_table(path: Path, min_columns: int = 3, pick_columns: bool = False) -> np.ndarray:
    """Rows of numbers under an optional title and header.

    A header that names x, y and z puts them first, then the normal; `pick_columns` drops the rest.
    """
    lines = content_lines(read_text(path).replace('"', ""))
    numbers = rf"\s*{_NUMBER}(?:[\s,;|]+{_NUMBER}){{{min_columns - 1}}}(?![^\s,;|])"
    first = next((row for row, line in enumerate(lines) if re.match(numbers, line, re.I)), None)
    if first is None:
        wanted = "x, y, z" if min_columns == 3 else "numbers"
        raise InputError(f"{path}: has no row of {wanted}. Replace or remove it.")
    delimiter = _delimiter(lines[first])
    rows = [row for line in lines[first:] if (row := line.rstrip(",;| \t"))]
    if delimiter != ",":
        rows = [row.replace(",", ".") for row in rows]
    table = parse_rows(rows, path, delimiter=delimiter)
    above = re.findall(r"[^\s,;|/]+", lines[first - 1].lower()) if first else []
    if {"x", "y", "z"} <= set(above):
        table = _by_header(table, above, path, pick_columns)
    elif len(above) == 1 and above[0].isdecimal() and int(above[0]) != len(table):
        raise InputError(
            f"{path}: announces {above[0]} points but holds {len(table)}. Repair or replace it."
        )
    elif len(above) > 1 and re.fullmatch(_NUMBER, above[0]):
        parse_rows([rows[0], lines[first - 1]], path, delimiter=delimiter)  # a damaged first row
    return table


def _delimiter(row: str) -> str | None:
    """What separates the numbers of `row`; None is blanks. Other commas are decimal commas."""
    for mark in ";|":
        if mark in row:
            return mark
    cells = row.split()
    by_blanks = len(cells) >= 3 and all(re.fullmatch(_NUMBER, cell, re.I) for cell in cells)
    return None if (by_blanks and not cells[0].endswith(",")) or "," not in row else ","


def _by_header(table: np.ndarray, header: list[str], path: Path, only_known: bool) -> np.ndarray:
    names = [name.replace("normal_", "n") for name in header]
    if len(names) != table.shape[1]:
        raise InputError(
            f"{path}: the header names {len(names)} columns but the rows hold {table.shape[1]}. "
            "Name every column, and use decimal points between commas."
        )
    wanted = _COLUMNS if set(_COLUMNS) <= set(names) else _COLUMNS[:3]
    others = [] if only_known else [i for i, name in enumerate(names) if name not in wanted]
    return table[:, [*map(names.index, wanted), *others]]
