"""Failures that reach the user as one message and no traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches


class PcbenchError(Exception):
    """A failure whose message says all that the user needs."""

    exit_code = 1


class InputError(PcbenchError, ValueError):
    """Bad input or config. The message names the file or key, the cause and the remedy."""

    exit_code = 2


class DivergedError(PcbenchError):
    """The loss or the weights stopped being finite."""


def as_message(error: Exception) -> PcbenchError | None:
    """`error` as a failure that needs no traceback, unless it may be a bug."""
    if isinstance(
        error, FileExistsError | NotADirectoryError | IsADirectoryError | PermissionError
    ):
        return InputError(f"{error.filename}: {error.strerror}. Choose another path.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return PcbenchError(
            f"Cannot write{f' {error.filename}' if error.filename else ''}: {error.strerror}. "
            "What was saved is whole. Free some space, and resume or run the command again."
        )
    return error if isinstance(error, PcbenchError) else None


def unknown_name(
    what: str, name: str, valid: Iterable[str], *, list_choices: bool = True
) -> InputError:
    """The error for a name that is not among `valid`, pointing to the nearest one that is."""
    names = sorted(valid)
    nearest = get_close_matches(name, names, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    choices = f" Choose from: {', '.join(names)}." if list_choices and len(names) <= 40 else ""
    return InputError(f"Unknown {what} '{name}'.{hint}{choices}")
