"""The Triton form of the passes over a graph's edges."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCKS = {"BLOCK_POINTS": 16, "BLOCK_WIDTH": 64}


@triton.jit
def _tile(  # type: ignore[no-untyped-def]
    count, WIDTH: tl.constexpr, BLOCK_POINTS: tl.constexpr, BLOCK_WIDTH: tl.constexpr
):
    """This program's points `(P, 1)`, its channels `(1, W)`, and which of them exist."""
    point = (tl.program_id(0).to(tl.int64) * BLOCK_POINTS + tl.arange(0, BLOCK_POINTS))[:, None]
    channel = (tl.program_id(1) * BLOCK_WIDTH + tl.arange(0, BLOCK_WIDTH))[None, :]
    return point, channel, (point < count) & (channel < WIDTH)


@triton.jit
def gather_kernel(  # type: ignore[no-untyped-def]
    source,
    target,
    neighbours,
    sign,
    peaks,
    winners,
    means,
    spreads,
    count,
    K: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
):
    point, channel, inside = _tile(count, WIDTH, BLOCK_POINTS, BLOCK_WIDTH)
    signs = tl.load(sign + channel, channel < WIDTH, 0.0)
    nearest = tl.load(neighbours + K * point, point < count, 0)
    pivot = tl.load(source + WIDTH * nearest + channel, inside, 0.0)
    peak, winner = pivot, tl.broadcast_to(nearest.to(tl.int32), (BLOCK_POINTS, BLOCK_WIDTH))
    total, squares = tl.zeros_like(pivot), tl.zeros_like(pivot)
    for slot in range(1, K):
        row = tl.load(neighbours + K * point + slot, point < count, 0)
        values = tl.load(source + WIDTH * row + channel, inside, 0.0)
        total += values - pivot
        squares += (values - pivot) * (values - pivot)
        better = signs * values > signs * peak
        peak, winner = tl.where(better, values, peak), tl.where(better, row.to(tl.int32), winner)
    own, offset = WIDTH * point + channel, total / K
    tl.store(peaks + own, peak, inside)
    tl.store(winners + own, winner, inside)
    tl.store(means + own, pivot + tl.load(target + own, inside, 0.0) + offset, inside)
    tl.store(spreads + own, squares / K - offset * offset, inside)


@triton.jit
def scatter_kernel(  # type: ignore[no-untyped-def]
    source,
    target,
    neighbours,
    winners,
    peak_grad,
    slope,
    shift,
    source_grad,
    target_grad,
    count,
    K: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
):
    point, channel, inside = _tile(count, WIDTH, BLOCK_POINTS, BLOCK_WIDTH)
    own, slopes = WIDTH * point + channel, tl.load(slope + channel, channel < WIDTH, 0.0)
    base = slopes * tl.load(target + own, inside, 0.0) + tl.load(
        shift + channel, channel < WIDTH, 0.0
    )
    total = tl.zeros_like(base)
    for slot in range(K):
        there = WIDTH * tl.load(neighbours + K * point + slot, point < count, 0) + channel
        edge = slopes * tl.load(source + there, inside, 0.0) + base
        tl.atomic_add(source_grad + there, edge, inside, sem="relaxed")
        total += edge
    tl.store(target_grad + own, total, inside)
    winner = WIDTH * tl.load(winners + own, inside, 0).to(tl.int64) + channel
    tl.atomic_add(
        source_grad + winner, tl.load(peak_grad + own, inside, 0.0), inside, sem="relaxed"
    )


def _launch(kernel: triton.JITFunction, tensors: tuple[Tensor, ...]) -> None:
    (count, k), width = tensors[2].shape, tensors[0].shape[1]
    grid = triton.cdiv(count, BLOCKS["BLOCK_POINTS"]), triton.cdiv(width, BLOCKS["BLOCK_WIDTH"])
    with torch.cuda.device_of(tensors[0]):
        kernel[grid](*tensors, count, k, width, **BLOCKS)


def gather(source: Tensor, target: Tensor, neighbours: Tensor, sign: Tensor) -> list[Tensor]:
    """As `edges_cpu.gather`."""
    dtypes = target.dtype, torch.int32, target.dtype, target.dtype
    results = [torch.empty_like(target, dtype=dtype) for dtype in dtypes]
    _launch(gather_kernel, (source, target, neighbours, sign, *results))
    return results


def scatter(source: Tensor, target: Tensor, *others: Tensor) -> list[Tensor]:
    """As `edges_cpu.scatter`."""
    results = [torch.zeros_like(source), torch.empty_like(target)]
    _launch(scatter_kernel, (source, target, *others, *results))
    return results
