"""Sparse convolution by spconv, which finds its own pairs and orders its own outputs."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from pcbench.errors import InputError
from pcbench.ops.voxels import Grid, KernelMap


def convolve(rows: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """In float32, since spconv has no bfloat16 and float16 would need a loss scale."""
    if rows.is_cpu and torch.get_num_threads() > 1:
        raise InputError(
            "model.backend=spconv needs a GPU: its CPU build gives wrong numbers on more than "
            "one thread. Use auto."
        )
    with torch.autocast(rows.device.type, enabled=False):
        rows, weight, memo = rows.float(), weight.float(), kernel_map.table.memo
        if kernel_map.submanifold:
            sparse = memo.get("spconv") or _sparse(rows, kernel_map.source)
            memo["spconv"] = _run("SubMConv3d", sparse.replace_feature(rows), weight)
            return memo["spconv"].features.clone()
        if kernel_map.shrinks:
            coarse = _run("SparseConv3d", _sparse(rows, kernel_map.source), weight)
            ours = kernel_map.target.find(coarse.indices.long())
            memo["spconv"] = coarse, ours
            return coarse.features[ours.argsort()]
        if "spconv" not in kernel_map.reverse.memo:  # the inverse reuses the strided pairs
            blank = rows.new_zeros(len(kernel_map.target), weight.shape[2])
            convolve(blank, weight.detach().mT, kernel_map.opposite)
        coarse, ours = kernel_map.reverse.memo["spconv"]
        return _run(
            "SparseInverseConv3d", coarse.replace_feature(rows[ours]), weight
        ).features.clone()


def _library() -> Any:
    try:
        import spconv.pytorch
    except ImportError as error:
        raise InputError(
            f"model.backend=spconv: {error}. Install pcbench[spconv-cu126], or use auto."
        ) from None
    return spconv.pytorch


def _sparse(rows: Tensor, grid: Grid) -> Any:
    clouds, *cells = grid.shape  # its margin keeps a stride from dropping an odd last plane
    return _library().SparseConvTensor(rows, grid.cells.int(), cells, clouds)


@cache
def _layer(kind: str, inputs: int, outputs: int, size: int) -> Any:
    stride = {"stride": 2} if kind == "SparseConv3d" else {}
    with torch.random.fork_rng(devices=[]):  # its own weight is never used
        layer = getattr(_library(), kind)
        return layer(inputs, outputs, size, bias=False, indice_key=f"size{size}", **stride)


def _run(kind: str, sparse: Any, weight: Tensor) -> Any:
    offsets, inputs, outputs = weight.shape
    size = round(offsets ** (1 / 3))
    layer = _layer(kind, inputs, outputs, size).train(torch.is_grad_enabled())
    theirs = weight.permute(2, 0, 1).reshape(outputs, size, size, size, inputs).contiguous()
    return functional_call(layer, {"weight": theirs}, (sparse,))
