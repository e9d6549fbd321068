"""The Triton form of sampling and neighbour search."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcbench.batch import Layout


@triton.jit
def _squared_distances(  # type: ignore[no-untyped-def]
    first, second, first_mask, second_mask, WIDTH: tl.constexpr
):
    """Between the points at two sets of pointers that broadcast, as bits that order alike."""
    total = 0.0
    for axis in tl.static_range(WIDTH):
        step = tl.load(first + axis, first_mask, 0.0) - tl.load(second + axis, second_mask, 0.0)
        total += step * step
    return tl.cast(total, tl.int32, bitcast=True) & 0x7FFFFFFF


@triton.jit
def farthest_points_kernel(  # type: ignore[no-untyped-def]
    positions, starts, slots, gaps, chosen, BLOCK: tl.constexpr
):
    """One program samples one cloud. `gaps` holds each point's distance to the sample so far."""
    cloud, lane = tl.program_id(0), tl.arange(0, BLOCK)
    start, stop = tl.load(starts + cloud), tl.load(starts + cloud + 1)
    latest = start
    for slot in range(tl.load(slots + cloud), tl.load(slots + cloud + 1)):
        tl.store(chosen + slot, latest)
        best = tl.zeros((BLOCK,), tl.int64)
        for tile in range(start, stop, BLOCK):
            rows = tile + lane
            inside = rows < stop
            fresh = _squared_distances(
                positions + 3 * rows, positions + 3 * latest, inside, latest < stop, 3
            )
            gap = tl.minimum(tl.load(gaps + rows, inside, 0), fresh)
            tl.store(gaps + rows, gap, inside)
            best = tl.maximum(best, tl.where(inside, (gap.to(tl.int64) << 32) | (stop - rows), 0))
        tl.debug_barrier()
        latest = stop - (tl.max(best) & 0x7FFFFFFF)


@triton.jit
def knn_kernel(  # type: ignore[no-untyped-def]
    points,
    starts,
    queries,
    query_starts,
    found,
    reach,
    blocks,
    K: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_K: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
):
    """One program scans one cloud for a block of queries, merging each tile into their best.

    A key is minus (distance bits, index), so that the largest keys are the nearest points.
    """
    cloud, slot = tl.program_id(0) // blocks, tl.arange(0, BLOCK_K)
    start, stop = tl.load(starts + cloud), tl.load(starts + cloud + 1)
    first = tl.load(query_starts + cloud) + tl.program_id(0) % blocks * BLOCK_QUERIES
    asked = (first + tl.arange(0, BLOCK_QUERIES))[:, None]
    wanted = asked < tl.load(query_starts + cloud + 1)
    nothing = tl.full((BLOCK_QUERIES, 1), -0x7FFFFFFFFFFFFFFF, tl.int64)
    best = tl.broadcast_to(nothing, (BLOCK_QUERIES, BLOCK_K))
    for tile in range(start, stop, BLOCK_POINTS):
        rows = (tile + tl.arange(0, BLOCK_POINTS))[None, :]
        if WIDTH <= 3:
            bits = _squared_distances(
                points + WIDTH * rows, queries + WIDTH * asked, rows < stop, wanted, WIDTH
            )
        else:
            total = tl.zeros((BLOCK_QUERIES, BLOCK_POINTS), tl.float32)
            for part in range(0, WIDTH, BLOCK_WIDTH):
                column = part + tl.arange(0, BLOCK_WIDTH)
                used = column < WIDTH
                centre = tl.load(points + WIDTH * start + column, used, 0.0)
                ours = tl.load(
                    queries + WIDTH * asked + column[None, :], wanted & used[None, :], 0.0
                )
                theirs = tl.load(
                    points + WIDTH * rows + column[:, None], (rows < stop) & used[:, None], 0.0
                )
                ours, theirs = ours - centre[None, :], theirs - centre[:, None]
                total += tl.sum(ours * ours, 1)[:, None] + tl.sum(theirs * theirs, 0)[None, :]
                total -= 2 * tl.dot(ours, theirs, input_precision="tf32x3")
            bits = tl.maximum(total.to(tl.int32, bitcast=True), 0)
        keys = tl.where(rows < stop, -((bits.to(tl.int64) << 32) | (rows - start)), nothing)
        both = tl.reshape(tl.join(best, tl.topk(keys, BLOCK_K)), (BLOCK_QUERIES, 2 * BLOCK_K))
        best = tl.topk(both, BLOCK_K)
    distances = ((-best) >> 32).to(tl.int32).to(tl.float32, bitcast=True)
    best = tl.where((best != nothing) & (distances <= reach), best, tl.max(best, 1)[:, None])
    nearest = start + ((-best) & 0x7FFFFFFF)
    tl.store(found + K * asked + slot[None, :], nearest, wanted & (slot[None, :] < K))


def farthest_points(positions: Tensor, layout: Layout, counts: Layout) -> Tensor:
    device = positions.device
    chosen = torch.empty(sum(counts.sizes), dtype=torch.int64, device=device)
    gaps = torch.full((len(positions),), 2**31 - 1, dtype=torch.int32, device=device)
    block = min(max(triton.next_power_of_2(max(layout.sizes)), 256), 4096)
    with torch.cuda.device_of(positions):
        farthest_points_kernel[(len(layout.sizes),)](
            positions,
            layout.offsets(device),
            counts.offsets(device),
            gaps,
            chosen,
            block,
            num_warps=8,
            enable_fp_fusion=False,
        )
    return chosen


def knn_constants(k: int, width: int) -> dict[str, int]:
    """The search kernel's compile-time arguments."""
    slots = max(triton.next_power_of_2(k), 2)
    return {
        "K": k,
        "WIDTH": width,
        "BLOCK_K": slots,
        "BLOCK_WIDTH": 32,
        "BLOCK_QUERIES": 4 if width <= 3 else 16,
        "BLOCK_POINTS": max(2 * slots, 256 if width <= 3 else 128),
    }


def knn(
    points: Tensor, layout: Layout, queries: Tensor, query_layout: Layout, k: int, reach: float
) -> Tensor:
    device, sizes = points.device, knn_constants(k, points.shape[1])
    found = torch.empty((len(queries), k), dtype=torch.int64, device=device)
    blocks = triton.cdiv(max(query_layout.sizes), sizes["BLOCK_QUERIES"])
    offsets = layout.offsets(device), query_layout.offsets(device)
    with torch.cuda.device_of(points):
        # Without fused multiply-adds, distances round as they do on the CPU.
        knn_kernel[(blocks * len(layout.sizes),)](
            points,
            offsets[0],
            queries,
            offsets[1],
            found,
            min(reach, 3e38),
            blocks,
            **sizes,
            enable_fp_fusion=False,
        )
    return found
