"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from pcbench.reporting.tables import Entry, Table
from pcbench.training import hardware

DEVICE = hardware.choose_device("auto")
PRECISIONS = ("bfloat16", "float32") if hardware.has_fast_bfloat16(DEVICE) else ("float32",)


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int
    """Of the process's resident memory."""


def run_python(*arguments: object) -> Finished:
    """Run Python in a process of its own, so that no side inherits another's memory or caches."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command, output)
    return Finished(output, time.perf_counter() - started, usage.ru_maxrss * 1024)


def seconds_of(work: Callable[[], object]) -> float:
    torch.get_device_module(DEVICE).synchronize()
    started = time.perf_counter()
    work()
    torch.get_device_module(DEVICE).synchronize()
    return time.perf_counter() - started


def autocast(precision: str) -> torch.autocast:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=precision == "bfloat16")


def show(title: str, columns: list[str], rows: Sequence[Sequence[object]], names: int = 1) -> None:
    entries = [[Entry(str(value)) for value in row] for row in rows]
    where = f"{hardware.describe(DEVICE)}, torch {torch.__version__}"
    Table(f"{title}; {where}", columns, entries, text_columns=names).print()
    sys.stdout.flush()
