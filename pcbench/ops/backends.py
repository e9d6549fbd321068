"""Which kernels serve a device, and how the CPU's are spread over threads."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from subprocess import CalledProcessError

import torch
from torch import Tensor

from pcbench.console import say

_CACHE_BYTES = 4 << 20  # of one chunk of activations on a CPU
_DEVICE_BYTES = 256 << 20  # the same on an accelerator
_SHARES_PER_THREAD = 8
_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


@cache
def has_triton(device: torch.device) -> bool:
    """Triton needs an Ampere card or newer and a C compiler, and Windows's torch lacks it."""
    if device.type != "cuda":
        return False
    try:
        from triton.runtime import driver

        return driver.active.get_current_target().arch >= 80  # builds its launcher, if it can
    except (ImportError, RuntimeError, OSError, CalledProcessError) as error:
        say(f"Triton cannot run here ({error}), so slower kernels stand in.")
        return False


def chunk_rows(values: Tensor, row_bytes: int) -> int:
    """How many rows of a temporary to hold at once on the device of `values`."""
    return max(1, (_CACHE_BYTES if values.device.type == "cpu" else _DEVICE_BYTES) // row_bytes)


def in_threads(kernel: Callable[..., None], count: int, *arguments: object, grain: int = 0) -> None:
    """Call `kernel(start, stop, *arguments)` on shares of `range(count)`, in torch's threads.

    With a `grain`, there are more shares of at least that size, since their costs differ.
    """
    nested = threading.current_thread() is not threading.main_thread()
    threads = 1 if nested else max(min(torch.get_num_threads(), count), 1)
    if threads == 1:
        kernel(0, count, *arguments)
        return
    shares = threads * max(min(count // (grain * threads), _SHARES_PER_THREAD) if grain else 1, 1)
    spans = iter(list(pairwise(count * share // shares for share in range(shares + 1))))
    errors: list[BaseException] = []

    def work(_: object = None) -> None:
        try:
            for span in spans:
                kernel(*span, *arguments)
        except BaseException as error:  # Ctrl-C too: none can pass through C
            errors.append(error)

    if team := _openmp():
        team.GOMP_parallel(_TASK(work), None, torch.get_num_threads(), 0)
    else:
        list(_pool(threads).map(work, range(threads)))
    if errors:
        raise errors[0]


@cache
def _openmp() -> ctypes.CDLL | None:
    """torch's own runtime. Its threads spin between ops, so others would fight them for cores."""
    if sys.platform == "linux":
        with suppress(OSError):
            return ctypes.CDLL("libgomp.so.1", os.RTLD_NOLOAD)
    return None


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "pcbench-ops")
