"""The terminal: messages and progress bars. Users' text is never read as markup."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

T = TypeVar("T")

console = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    """Print one line, unwrapped so that paths and commands can be copied."""
    console.print(message, soft_wrap=True)


def progress_bar() -> Progress:
    """A bar that shows on a terminal only, and goes when it is done."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total, description=description)
