"""Text files: lines, lists of names and tables of points."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.points import Points

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # a spreadsheet's #REF! is a damaged value
_NUMBER = r"[-+]?(?:(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_CELL = re.compile(r"[^\s,;|]+")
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
    columns: Sequence[int] | None = None,
) -> np.ndarray:
    """Lines of numbers as a 2-D array; `columns` picks some, and the others may be text."""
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
    line: str, dtype: type, delimiter: str | None, columns: Sequence[int] | None, width: int
) -> bool:
    cells = line.split(delimiter)
    try:
        return len([dtype(cells[column]) for column in columns or range(len(cells))]) == width
    except (ValueError, OverflowError, IndexError):
        return False


def read_point_table(path: Path) -> Points:
    """Rows of x, y, z and optionally a normal."""
    return Points.from_columns(read_table(path, pick_columns=True), path)


def read_table(path: Path, min_columns: int = 3, pick_columns: bool = False) -> np.ndarray:
    """Rows of numbers under an optional title and header.

    A header that names x, y and z puts them first, then the normal; `pick_columns` drops the rest.
    """
    lines = content_lines(read_text(path).replace('"', ""))
    first = next((row for row, line in enumerate(lines) if _is_data(line, min_columns)), None)
    if first is None:
        wanted = "x, y, z" if min_columns == 3 else "numbers"
        raise InputError(f"{path}: has no row of {wanted}. Replace or remove it.")
    delimiter = _delimiter(lines[first])
    rows = [row for line in lines[first:] if (row := line.rstrip(",;| \t"))]
    if delimiter != ",":
        rows = [row.replace(",", ".") for row in rows]
    above = _CELL.findall(lines[first - 1].lower().replace("/", "")) if first else []
    columns = None
    if {"x", "y", "z"} <= set(above):
        widths = {len(row.split(delimiter)) for row in rows}
        columns = _named_columns(above, widths, path, pick_columns)
    elif len(above) == 1 and above[0].isdecimal() and int(above[0]) != len(rows):
        raise InputError(
            f"{path}: announces {above[0]} points but holds {len(rows)}. Repair or replace it."
        )
    return parse_rows(rows, path, delimiter=delimiter, columns=columns)


def _is_data(line: str, min_columns: int) -> bool:
    """Whether a line is mostly numbers. A damaged first row must not pass for a title."""
    cells = _CELL.findall(line)
    numbers = sum(bool(re.fullmatch(_NUMBER, cell, re.IGNORECASE)) for cell in cells)
    return 2 * numbers > len(cells) and numbers >= min(min_columns, 2)


def _delimiter(row: str) -> str | None:
    """What separates the numbers of `row`; None is blanks. Other commas are decimal commas."""
    for mark in ";|":
        if mark in row:
            return mark
    cells = row.split()
    by_blanks = len(cells) >= 3 and all(re.fullmatch(_NUMBER, cell, re.I) for cell in cells)
    return None if (by_blanks and not cells[0].endswith(",")) or "," not in row else ","


def _named_columns(header: list[str], widths: set[int], path: Path, only_known: bool) -> list[int]:
    names = [name.replace("normal_", "n") for name in header]
    if wrong := widths - {len(names)}:
        raise InputError(
            f"{path}: the header names {len(names)} columns but a row holds {wrong.pop()}. "
            "Name every column, and use decimal points between commas."
        )
    wanted = _COLUMNS if set(_COLUMNS) <= set(names) else _COLUMNS[:3]
    others = [] if only_known else [i for i, name in enumerate(names) if name not in wanted]
    return [*map(names.index, wanted), *others]
