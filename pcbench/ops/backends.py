"""Which kernels serve a device, and how the CPU's are spread over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from subprocess import CalledProcessError

import torch
from torch import Tensor

from pcbench.console import say

_CACHE_BYTES = 4 << 20  # of one chunk of activations on a CPU
_DEVICE_BYTES = 256 << 20  # the same on an accelerator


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


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "pcbench-ops")


def in_threads(kernel: Callable[..., None], count: int, *arguments: object) -> None:
    """Call `kernel(start, stop, *arguments)` on a share of `range(count)` per torch thread.

    Numba's own parallel loops would bring a second OpenMP runtime, to spin against torch's.
    """
    threads = torch.get_num_threads()
    shares = max(min(threads, count), 1)
    first, *others = pairwise(count * share // shares for share in range(shares + 1))
    pending = [_pool(threads - 1).submit(kernel, *span, *arguments) for span in others]
    kernel(*first, *arguments)
    for future in pending:
        future.result()
