"""Arrays that are slow to compute, kept on disk under a hash of all that they depend on."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock

from pcbench.data.cache import cache_root
from pcbench.runs.files import replacing

Arrays = dict[str, np.ndarray]

BUDGET_BYTES = 2 << 30
_LEAST_BYTES = 256 << 10  # what a smaller entry counts as, which bounds the number of files


def key_of(values: object, arrays: Iterable[np.ndarray] = ()) -> str:
    """A hash of JSON-like values, and of the types, shapes and contents of arrays."""
    content = hashlib.sha256(json.dumps(values, sort_keys=True).encode())
    for array in arrays:
        content.update(f"{array.dtype}{array.shape}".encode())
        content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()


@cache
def code_of(*paths: str) -> str:
    """A hash of some of the package's files, so that editing them makes their results stale."""
    return key_of([files("pcbench").joinpath(path).read_text("utf-8") for path in paths])


def cached(key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The arrays under `key`. Of jobs that ask at once, one computes them and the others wait.

    A damaged entry is computed again, and a cache that cannot be written is done without.
    """
    folder = cache_root() / "features"
    path = folder / f"{key}.npz"
    with ExitStack() as stack:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / f"{key[:2]}.lock"))
        with suppress(OSError, ValueError, EOFError, BadZipFile):
            return _read(path)
        arrays = compute()
        with suppress(OSError):
            with replacing(path) as partial, partial.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
            _trim(folder)
        return arrays


def _read(path: Path) -> Arrays:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        arrays = dict(stored)
    with suppress(OSError):
        os.utime(path)
    return arrays


def _trim(folder: Path) -> None:
    """Remove what has been unused for longest, until the rest is within the budget."""
    entries = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # another job was quicker
            if path.suffix != ".lock":
                stat = path.stat()
                entries.append((stat.st_mtime_ns, max(stat.st_size, _LEAST_BYTES), path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > BUDGET_BYTES:
            path.unlink(missing_ok=True)
