"""Sparse convolution in plain PyTorch: per offset, gather, multiply and scatter."""

import torch
from torch import Tensor

from pcbench.ops.sparse import finish
from pcbench.ops.voxels import Table


def pair_lists(table: Table) -> tuple[Tensor, Tensor, Tensor]:
    """The input and output rows `(P,)` of all pairs, by offset; and each offset's count `(K,)`."""
    if "pairs" not in table.memo:
        used = table.rows >= 0
        offset, output = used.nonzero(as_tuple=True)
        table.memo["pairs"] = table.rows[offset, output], output, used.sum(dim=1)
    return table.memo["pairs"]


def _by_offset(table: Table) -> list[tuple[Tensor, Tensor]]:
    inputs, outputs, counts = pair_lists(table)
    sizes = counts.tolist()
    return list(zip(inputs.split(sizes), outputs.split(sizes), strict=True))


def convolve(
    rows: Tensor,
    weight: Tensor,
    table: Table,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    exact = torch.promote_types(rows.dtype, torch.float32)
    total = rows.new_zeros((table.rows.shape[1], weight.shape[2]), dtype=exact)
    for matrix, (inputs, outputs) in zip(weight, _by_offset(table), strict=True):
        total.index_add_(0, outputs, (rows.index_select(0, inputs) @ matrix).to(exact))
    return finish(total, shift, residual, relu).to(rows.dtype)


def weight_gradient(rows: Tensor, gradient: Tensor, table: Table) -> Tensor:
    return torch.stack(
        [
            rows.index_select(0, inputs).T @ gradient.index_select(0, outputs)
            for inputs, outputs in _by_offset(table)
        ]
    )
