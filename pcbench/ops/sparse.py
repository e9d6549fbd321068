"""Sparse convolution: submanifold, strided or inverse, as its kernel map says."""

from importlib import import_module
from typing import Any, Literal

import torch
from torch import Tensor

from pcbench.errors import InputError
from pcbench.ops.backends import has_triton
from pcbench.ops.linear import compute_dtype
from pcbench.ops.voxels import KernelMap

Backend = Literal["auto", "torch", "numba", "triton", "spconv"]
_MODULES = {"torch": "sparse_plain", "numba": "sparse_cpu", "triton": "sparse_kernel"}


def choose_backend(backend: Backend, device: torch.device) -> Backend:
    """What `auto` means on this device. Any other choice is checked."""
    native: Backend = (
        "numba" if device.type == "cpu" else "triton" if has_triton(device) else "torch"
    )
    if backend in ("numba", "triton") and backend != native:
        raise InputError(f"model.backend={backend} cannot run on this {device.type}. Use auto.")
    return native if backend == "auto" else backend


def sparse_conv(
    rows: Tensor,
    weight: Tensor,
    kernel_map: KernelMap,
    backend: Backend = "auto",
    *,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Rows `(N, I)` and weight `(K, I, O)` to `(M, O)`.

    Then, if given, it adds `shift` `(O,)` and `residual` `(M, O)`, and applies ReLU. Without
    gradients the kernels do so before they write a row.
    """
    chosen = "torch" if rows.dtype == torch.float64 else choose_backend(backend, rows.device)
    if chosen == "spconv":
        from pcbench.ops.sparse_spconv import convolve

        return finish(convolve(rows, weight, kernel_map), shift, residual, relu)
    kernels = import_module(f"pcbench.ops.{_MODULES[chosen]}")
    dtype = torch.float32 if chosen == "numba" else compute_dtype(rows)
    rows, weight = rows.to(dtype).contiguous(), weight.to(dtype)
    if torch.is_grad_enabled():
        return finish(_Convolution.apply(rows, weight, kernel_map, kernels), shift, residual, relu)
    return kernels.convolve(rows, weight, kernel_map.table, shift, residual, relu)


def finish(rows: Tensor, shift: Tensor | None, residual: Tensor | None, relu: bool) -> Tensor:
    """The end of `sparse_conv`, in place on rows `(M, O)` that no gradient needs."""
    for term in (shift, residual):
        if term is not None:
            rows = rows.add_(term)
    return rows.relu_() if relu else rows


class _Convolution(torch.autograd.Function):
    """The input's gradient is the same convolution, along the opposite map."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, pairs: KernelMap, kernels: Any) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.pairs, ctx.kernels = pairs, kernels
        return kernels.convolve(rows, weight, pairs.table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), pairs, kernels = ctx.saved_tensors, ctx.pairs, ctx.kernels
        gradient, to_rows, to_weight = gradient.contiguous(), None, None
        if ctx.needs_input_grad[0]:
            mirrored = weight.flip(0) if pairs.submanifold else weight
            to_rows = kernels.convolve(gradient, mirrored.mT, pairs.reverse)
        if ctx.needs_input_grad[1]:
            to_weight = kernels.weight_gradient(rows, gradient, pairs.table).to(weight.dtype)
        return to_rows, to_weight, None, None
