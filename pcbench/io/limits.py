"""How large a file may be. Each limit is checked before memory is spent on the file."""

from pathlib import Path

from pcbench.errors import InputError

MAX_POINTS = 200_000_000
MAX_BYTES = 16 << 30
MAX_TEXT_BYTES = 2 << 30  # parsing takes several times a text's size in memory
MAX_PIXELS = 80_000_000


def checked_size(path: Path, limit: int = MAX_BYTES) -> int:
    """The size in bytes of a file that exists and is within `limit`."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Put it there or check its name.")
    size = path.stat().st_size
    require_bytes(size, path, limit)
    return size


def require_bytes(size: int, path: Path, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{path}: holds {size / 2**30:.1f} GiB, over the limit of {limit >> 30} GiB "
            "for its format. Split it into tiles."
        )


def require_count(count: int, path: Path, noun: str = "points") -> None:
    if count > MAX_POINTS:
        raise InputError(
            f"{path}: announces {count:,} {noun}, over the limit of {MAX_POINTS:,}. "
            "Split it into tiles, or replace it if it is damaged."
        )


def cut_short(path: Path, count: int, noun: str = "points") -> InputError:
    return InputError(
        f"{path}: is cut short or damaged: it does not hold the {count:,} {noun} that it "
        "announces. Copy or export it again."
    )
