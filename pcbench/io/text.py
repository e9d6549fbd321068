"""Text files: their lines, and the table among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import NORMAL, XYZ, roles
from pcbench.io.limits import MAX_TEXT_BYTES, require_bytes
from pcbench.io.points import Points

# A spreadsheet's #REF! is a damaged value, and `Point #` is the name of a column.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|(?<=[A-Za-z] #)[,;|\t]).*")
_OTHER_COMMENT = re.compile(r"^[ \t]*(?://|%)", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^[ \t]*#+(.*)", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_CELL = re.compile(r"[^\s,;|]+")
_QUOTED_COMMA = re.compile(r'"[^"\n]*,[^"\n]*"')
_WITH_POINT = re.compile(r"(?<![^\s;|])[-+]?\d[\d,]*\.[\d,]+(?![^\s;|])")
_WITH_COMMA = re.compile(r"(?<![^\s;|])[-+]?\d[\d.]*,[\d.]+(?![^\s;|])")
_PREAMBLE_LINES = 100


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
        wanted = f"{width} numbers" if width > 1 else "a number"
        raise InputError(
            f"{path}: the line {wrong.strip()[:80]!r} is not {wanted}. "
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


@dataclass(frozen=True)
class Table:
    rows: list[str]
    """With decimal points, and without empty cells at their ends."""
    delimiter: str | None
    """None is blanks."""
    header: list[str] | None
    """The columns' names, where a line above the rows has those that were looked for."""
    caption: str
    """The line above the rows, whatever it says."""

    @property
    def width(self) -> int:
        return len(self.rows[0].split(self.delimiter))

    def require_widths(self, least: int, most: int, path: Path) -> set[int]:
        """The numbers of cells that rows have, under a header of `most` names."""
        widths = {len(row.split(self.delimiter)) for row in self.rows}
        if wrong := [width for width in widths if not least <= width <= most]:
            row = next(row for row in self.rows if len(row.split(self.delimiter)) == wrong[0])
            raise InputError(
                f"{path}: the header names {most} columns but a row holds {wrong[0]}, "
                f"{row[:80]!r}. Name every column, fill every cell, and use decimal points "
                "between commas."
            )
        return widths


def read_point_table(path: Path) -> Points:
    """Rows of x, y, z and optionally a normal."""
    return Points.from_columns(read_table(path, pick_columns=True), path)


def read_table(path: Path, min_columns: int = 3, pick_columns: bool = False) -> np.ndarray:
    """Rows of numbers under an optional title and header; with `min_columns=1`, of labels.

    A header puts x, y, z and the normal first, or the label; `pick_columns` drops the rest.
    """
    wanted: tuple[str, ...] = XYZ if min_columns > 1 else ("label",)
    table, columns = find_table(path, wanted), None
    if names := table.header:
        played = roles(names)
        wanted += NORMAL if wanted == XYZ and set(NORMAL) <= set(played) else ()
        columns = [names.index(played[role]) for role in wanted]
        columns += [] if pick_columns else [i for i in range(len(names)) if i not in columns]
        table.require_widths(max(columns) + 1 if table.delimiter else len(names), len(names), path)
    return parse_rows(table.rows, path, delimiter=table.delimiter, columns=columns)


def find_table(path: Path, wanted: Sequence[str] = XYZ) -> Table:
    """The table in a file, whose header, if it has one, names the roles `wanted`."""
    text = _unquoted(read_text(path))
    if "//" in text or "%" in text:
        text = _OTHER_COMMENT.sub("# ", text)
    comments = _COMMENT_LINE.findall(text[:4096])  # where NumPy and CloudCompare put a header
    lines = content_lines(text)
    first = _first_row(lines, wanted)
    if first is None:
        raise InputError(f"{path}: has no row of {', '.join(wanted)}. Replace or remove it.")
    above = [line for line in lines[:first] if _CELL.search(line)]
    counted = bool(above) and above[-1].strip(",;| \t").isdecimal()
    count = int(above.pop().strip(",;| \t")) if counted else None
    caption = above[-1] if above else ""
    rows = [row for line in lines[first:] if line != caption and (row := line.rstrip(",;| \t"))]
    delimiter = _delimiter(rows[0])
    if delimiter is None and 0 < caption.count("\t") == lines[first].count("\t"):
        delimiter = "\t"  # so that an empty cell or a remark does not shift the others
    if delimiter != "," and "," in text:
        rows = _with_decimal_points(rows, path)
    if count is not None:
        rows = _counted(rows, count, path)
    width = len(rows[0].split(delimiter))
    return Table(rows, delimiter, _header(comments, above, delimiter, width, wanted), caption)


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


def _first_row(lines: list[str], wanted: Sequence[str]) -> int | None:
    """Where the rows start. A damaged first row must not pass for a title."""
    least, start = min(len(wanted), 2), 0
    for index, line in enumerate(lines[:_PREAMBLE_LINES]):
        cells = _CELL.findall(line)
        if len(cells) >= len(wanted) and all(map(is_number, cells)):
            break
        if _names(cells, wanted):
            start = index + 1
    for index in range(start, len(lines)):
        cells = _CELL.findall(lines[index])
        numbers = sum(map(is_number, cells))
        if numbers < least:
            continue
        below = max(map(_CELL.findall, lines[index + 1 : index + 3]), key=len, default=[])
        wordy = numbers <= 2 and 2 * numbers <= len(cells)
        unlike = numbers < len(below) != len(cells) and all(map(is_number, below))
        if start or not (wordy or (unlike and not is_number(cells[0]))):
            return index
    return None


def _names(cells: list[str], wanted: Sequence[str]) -> bool:
    return set(wanted) <= set(roles(cells))


def names_in(line: str, delimiter: str | None) -> list[str]:
    """The cells of a header. A unit in brackets stays with its name."""
    line = line.strip(" ").rstrip(",;|")
    if delimiter is None or delimiter not in line:
        return re.split(r"[\s,]+(?![(\[])", line.strip())
    return [cell.strip() for cell in line.split(delimiter)]


def _header(
    comments: list[str], above: list[str], delimiter: str | None, width: int, wanted: Sequence[str]
) -> list[str] | None:
    """The lowest line that names the roles `wanted` and `width` columns, or else other columns."""
    cut = {line: names_in(line, delimiter) for line in reversed([*comments, *above])}
    fitting = [cells for cells in cut.values() if len(cells) == width]
    # A sentence that mentions x, y and z is no header; a list of known names is.
    lists = [
        cut[line]
        for line in reversed(above if width > 1 else [])
        if (delimiter and delimiter in line) or len(roles(cut[line])) >= len(cut[line]) - 1
    ]
    return next((cells for cells in fitting + lists if _names(cells, wanted)), None)


def _with_decimal_points(rows: list[str], path: Path) -> list[str]:
    text = "\n".join(rows)
    if "." in text and (comma := _WITH_COMMA.search(text)) and (point := _WITH_POINT.search(text)):
        shown = " and ".join(dict.fromkeys((repr(comma[0]), repr(point[0]))))
        raise InputError(
            f"{path}: its numbers use both commas and points, as in {shown}. "
            "Save it with one decimal mark and no thousands separator."
        )
    return text.replace(",", ".").split("\n")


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
    return bool(_NUMBER.fullmatch(cell.strip()))


def _delimiter(row: str) -> str | None:
    """What cuts `row` into the most numbers; None is blanks. Other commas are decimal commas."""
    marks = [mark for mark in (";", "|", None, ",") if mark is None or mark in row]
    return max(marks, key=lambda mark: sum(map(is_number, row.split(mark))))
