"""Parallel jobs of a multirun take turns at this machine's GPUs, or shares of its cores."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from joblib import cpu_count
from threadpoolctl import threadpool_limits

_WAIT_SECONDS = 0.2


@contextmanager
def own_share(locks: Path, jobs: float, devices: int, accelerator: str) -> Iterator[None]:
    """Wait until `devices` GPUs or cores are free of the other `jobs`, and keep to them."""
    cores, gpus = cpu_count(), 0 if accelerator == "cpu" else torch.cuda.device_count()
    slots = max(int(min(jobs, (gpus or cores) // devices)), 1)
    for slot in cycle(range(slots)):
        with suppress(Timeout):
            held = FileLock(locks / f"slot{slot}.lock").acquire(timeout=_WAIT_SECONDS)
            break
    threads = max(cores // slots, 1)
    with held, threadpool_limits(threads):
        torch.set_num_threads(threads)
        if gpus:
            torch.cuda.set_device(slot * devices)
        yield
