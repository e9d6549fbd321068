"""Text files: lines, lists of names and tables of points."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.limits import MAX_TEXT_BYTES, require_bytes
from pcbench.io.points import Points

_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # a spreadsheet's #REF! is a damaged value
_NUMBER = r"[-+]?(?:(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)"
_CELL = re.compile(r"[^\s,;|]+")
_COLUMNS = ("x", "y", "z", "nx", "ny", "nz")


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        require_bytes(path.stat().st_size, path, MAX_TEXT_BYTES)
        return path.read_text(encoding="utf-8-sig", errors=errors)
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
    above, rows, delimiter = split_table(read_text(path).replace('"', ""), path, min_columns)
    header = _CELL.findall(above[-1].lower().replace("/", "")) if above else []
    columns = None
    if {"x", "y", "z"} <= set(header):
        widths = {len(row.split(delimiter)) for row in rows}
        columns = _named_columns(header, widths, path, pick_columns)
    return parse_rows(rows, path, delimiter=delimiter, columns=columns)


def split_table(
    text: str, path: Path, min_columns: int = 3
) -> tuple[list[str], list[str], str | None]:
    """The lines above a table, its rows with decimal points, and what separates their cells."""
    lines = content_lines(text)
    first = next((row for row, line in enumerate(lines) if _is_data(line, min_columns)), None)
    if first is None:
        wanted = "x, y, z" if min_columns == 3 else "numbers"
        raise InputError(f"{path}: has no row of {wanted}. Replace or remove it.")
    delimiter = _delimiter(lines[first])
    rows = [row for line in lines[first:] if (row := line.rstrip(",;| \t"))]
    if delimiter != "," and "," in text:
        rows = [row.replace(",", ".") for row in rows]
    above = [line for line in lines[:first] if _CELL.search(line)]
    if above and (count := above[-1].strip(",;| \t")).isdecimal():
        return above[:-1], _counted(rows, int(count), path), delimiter
    return above, rows, delimiter


def _counted(rows: list[str], count: int, path: Path) -> list[str]:
    """The rows under a count. A PTS file may go on with more scans, each under its own."""
    kept = rows[:count]
    end = count
    while end < len(rows) and rows[end].strip().isdecimal():
        more = int(rows[end])
        kept += rows[end + 1 : end + 1 + more]
        count, end = count + more, end + 1 + more
    if end != len(rows):
        raise InputError(
            f"{path}: announces {count} points but holds {len(rows) - end + count}. "
            "Repair or replace it."
        )
    return kept


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(_NUMBER, cell.strip(), re.IGNORECASE))


def _is_data(line: str, min_columns: int) -> bool:
    """Whether a line is mostly numbers. A damaged first row must not pass for a title."""
    cells = _CELL.findall(line)
    numbers = sum(map(is_number, cells))
    return 2 * numbers > len(cells) and numbers >= min(min_columns, 2)


def _delimiter(row: str) -> str | None:
    """What separates the numbers of `row`; None is blanks. Other commas are decimal commas."""
    for mark in ";|":
        if mark in row:
            return mark
    cells = row.split()
    by_blanks = len(cells) >= 3 and all(map(is_number, cells))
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
