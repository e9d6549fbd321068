"""Choices that depend on the machine."""

import ctypes
import platform
from functools import cache

import torch

from pcbench.errors import InputError, unknown_name

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def choose_device(accelerator: str) -> torch.device:
    """`auto` is CUDA where there is one and otherwise the CPU, also on a Mac."""
    choices = ("auto", "cpu", "cuda", "gpu")
    if accelerator not in choices:
        raise unknown_name("trainer.accelerator", accelerator, choices)
    if accelerator in ("cuda", "gpu") and not torch.cuda.is_available():
        raise InputError(f"trainer.accelerator={accelerator}, but torch finds no GPU. Use cpu.")
    return torch.device("cuda" if accelerator != "cpu" and torch.cuda.is_available() else "cpu")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU ({platform.machine()}, {torch.get_num_threads()} threads)"


@cache
def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """Let glibc reuse freed activations. Otherwise each step faults all their pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)
