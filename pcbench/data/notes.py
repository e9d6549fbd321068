"""What a reader has to say about a file that it could read all the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pcbench.console import say

_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(message: str) -> None:
    """Print `message`, unless notes are being collected."""
    if (notes := _collected.get()) is None:
        say(message)
    else:
        notes.append(message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    notes: list[str] = []
    token = _collected.set(notes)
    try:
        yield notes
    finally:
        _collected.reset(token)
