"""The Triton form of sparse convolution: an implicit matrix product that skips empty offsets."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcbench.ops.sparse_plain import pair_lists
from pcbench.ops.voxels import Table

_PAIRS_PER_SHARE = 4096  # of one offset, summed by one program of the weight's gradient
_MAX_SHARES = 32


@triton.jit(do_not_specialize=["count"])
def convolve_kernel(  # type: ignore[no-untyped-def]
    rows,
    weight,
    table,
    order,
    shift,
    residual,
    out,
    count,
    OFFSETS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
    SHIFT: tl.constexpr,
    RESIDUAL: tl.constexpr,
    RELU: tl.constexpr,
):
    """One program writes a tile of outputs. `table` has its columns in `order`."""
    slot = tl.program_id(0) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    column = tl.program_id(1) * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)
    lane = tl.arange(0, BLOCK_INPUTS)
    inside, wanted = slot < count, column[None, :] < OUTPUTS
    total = tl.zeros((BLOCK_ROWS, BLOCK_OUTPUTS), tl.float32)
    for offset in range(OFFSETS):
        source = tl.load(table + offset * count.to(tl.int64) + slot, mask=inside, other=-1)
        if tl.max(source) >= 0:
            starts = rows + source.to(tl.int64)[:, None] * INPUTS
            for first in range(0, INPUTS, BLOCK_INPUTS):
                channel = first + lane
                present = (source[:, None] >= 0) & (channel[None, :] < INPUTS)
                left = tl.load(starts + channel[None, :], mask=present, other=0.0)
                right = tl.load(
                    weight + (offset * INPUTS + channel[:, None]) * OUTPUTS + column[None, :],
                    mask=(channel[:, None] < INPUTS) & wanted,
                    other=0.0,
                )
                total = tl.dot(left, right, total, input_precision="ieee")
    place = tl.load(order + slot, mask=inside, other=0)[:, None] * OUTPUTS + column[None, :]
    if SHIFT:
        total += tl.load(shift + column[None, :], mask=wanted, other=0.0)
    if RESIDUAL:
        total += tl.load(residual + place, mask=inside[:, None] & wanted, other=0.0)
    if RELU:
        total = tl.where(total < 0, 0.0, total)
    tl.store(out + place, total.to(out.dtype.element_ty), mask=inside[:, None] & wanted)


@triton.jit
def weight_gradient_kernel(  # type: ignore[no-untyped-def]
    rows,
    gradient,
    inputs,
    outputs,
    bounds,
    sums,
    OFFSETS: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
):
    """One program sums a share of one offset's pairs into one tile of that offset's matrix."""
    across = tl.cdiv(OUTPUTS, BLOCK_OUTPUTS)
    channel = tl.program_id(0) // across * BLOCK_INPUTS + tl.arange(0, BLOCK_INPUTS)
    column = tl.program_id(0) % across * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)
    offset, share = tl.program_id(1), tl.program_id(2)
    start, stop = tl.load(bounds + offset), tl.load(bounds + offset + 1)
    known, wanted = channel[:, None] < INPUTS, column[None, :] < OUTPUTS
    total = tl.zeros((BLOCK_INPUTS, BLOCK_OUTPUTS), tl.float32)
    for first in range(start + share * BLOCK_ROWS, stop, tl.num_programs(2) * BLOCK_ROWS):
        pair = first + tl.arange(0, BLOCK_ROWS)
        real = pair < stop
        source = tl.load(inputs + pair, mask=real, other=0).to(tl.int64)
        target = tl.load(outputs + pair, mask=real, other=0)
        left = tl.load(
            rows + source[None, :] * INPUTS + channel[:, None], known & real[None, :], other=0.0
        )
        right = tl.load(
            gradient + target[:, None] * OUTPUTS + column[None, :],
            real[:, None] & wanted,
            other=0.0,
        )
        total = tl.dot(left, right, total, input_precision="ieee")
    matrix = sums + (share * OFFSETS + offset).to(tl.int64) * INPUTS * OUTPUTS
    tl.store(matrix + channel[:, None] * OUTPUTS + column[None, :], total, mask=known & wanted)


def constants(offsets: int, inputs: int, outputs: int, dtype: torch.dtype) -> dict[str, int]:
    """The compile-time arguments that both kernels share."""

    def block(width: int, largest: int) -> int:
        """The largest that divides the width, such as 32 for 96."""
        fitting = width & -width if width % 32 == 0 else triton.next_power_of_2(width)
        return min(max(fitting, 16), largest)

    half = dtype.itemsize == 2
    return {
        "OFFSETS": offsets,
        "INPUTS": inputs,
        "OUTPUTS": outputs,
        "BLOCK_ROWS": 64 if half else 32,
        "BLOCK_INPUTS": block(inputs, 64 if half else 32),
        "BLOCK_OUTPUTS": block(triton.next_power_of_2(outputs), 128 if half else 64),
    }


def _grouped(table: Table) -> tuple[Tensor, Tensor]:
    """The table with outputs of like neighbourhoods side by side, and their order `(M,)`."""
    if "grouped" not in table.memo:
        used = table.rows[:: triton.cdiv(len(table.rows), 31)] >= 0
        places = torch.arange(len(used), device=used.device, dtype=torch.int32)[:, None]
        order = (used.int() << places).sum(dim=0, dtype=torch.int32).argsort(stable=True)
        table.memo["grouped"] = table.rows.index_select(1, order), order
    return table.memo["grouped"]


def convolve(
    rows: Tensor,
    weight: Tensor,
    table: Table,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    (grouped, order), (offsets, inputs, outputs) = _grouped(table), weight.shape
    out, sizes = (
        rows.new_empty((len(order), outputs)),
        constants(offsets, inputs, outputs, rows.dtype),
    )
    grid = triton.cdiv(len(out), sizes["BLOCK_ROWS"]), triton.cdiv(outputs, sizes["BLOCK_OUTPUTS"])
    terms = (out if term is None else term.contiguous() for term in (shift, residual))
    steps = {"SHIFT": shift is not None, "RESIDUAL": residual is not None, "RELU": relu}
    with torch.cuda.device_of(rows):
        convolve_kernel[grid](
            rows, weight.contiguous(), grouped, order, *terms, out, len(out), **sizes, **steps
        )
    return out


def weight_gradient(rows: Tensor, gradient: Tensor, table: Table) -> Tensor:
    inputs, outputs, counts = pair_lists(table)
    offsets, depth, width = len(counts), rows.shape[1], gradient.shape[1]
    sizes = constants(offsets, depth, width, rows.dtype)
    shares = min(triton.cdiv(len(inputs) // offsets + 1, _PAIRS_PER_SHARE), _MAX_SHARES)
    sums = rows.new_empty((shares, offsets, depth, width), dtype=torch.float32)
    tiles = triton.cdiv(depth, sizes["BLOCK_INPUTS"]) * triton.cdiv(width, sizes["BLOCK_OUTPUTS"])
    bounds = torch.nn.functional.pad(counts.cumsum(dim=0), (1, 0))
    with torch.cuda.device_of(rows):
        weight_gradient_kernel[tiles, offsets, shares](
            rows, gradient, inputs, outputs.contiguous(), bounds, sums, **sizes
        )
    return sums.sum(dim=0)
