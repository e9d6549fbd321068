"""Reading and writing a run's files. A file is whole or absent, whatever stops the process."""

import csv
import io
import json
import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pcbench.errors import InputError

Row = dict[str, Any]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary sibling of `path` to write, which then takes its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left below `folder`."""
    for path in folder.rglob(".*.partial"):
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path}: is not valid JSON. Restore it from a copy.") from None


def flatten(nested: Any, prefix: str = "") -> Row:
    """A nested config as dotted keys."""
    flat: Row = {}
    for key, value in nested.items():
        flat |= (
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


def finite_or_none(value: Any) -> float | None:
    """A number as JSON can hold it."""
    return float(value) if math.isfinite(value) else None


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
        return f"'{value}" if formula else value

    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def read_numbers_csv(path: Path) -> list[Row]:
    """Rows of numbers, without their empty cells."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    try:
        return [{column: json.loads(text) for column, text in row.items() if text} for row in rows]
    except (ValueError, TypeError):
        raise InputError(f"{path}: is not a table of numbers. Restore it from a copy.") from None
