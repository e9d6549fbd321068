"""The Triton form of `linear_max`: a matrix product with a running arg-max."""

import torch
import triton
import triton.language as tl
from torch import Tensor

MAX_WIDTH = 256  # a tile of weights and two of points must fit in shared memory


@triton.jit
def linear_max_kernel(  # type: ignore[no-untyped-def]
    rows,
    weight,
    offsets,
    peaks,
    places,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK_WIDTH: tl.constexpr,
    BLOCK_POINTS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
):
    """One program scans one cloud for one block of channels, whose weights it loads once."""
    blocks = tl.cdiv(CHANNELS, BLOCK_CHANNELS)
    cloud = (tl.program_id(0) // blocks).to(tl.int64)
    channel = tl.program_id(0) % blocks * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)
    column = tl.arange(0, BLOCK_WIDTH)
    lane = tl.arange(0, BLOCK_POINTS)
    start = tl.load(offsets + cloud)
    size = (tl.load(offsets + cloud + 1) - start).to(tl.int32)
    weights = tl.load(
        weight + channel[:, None] * WIDTH + column[None, :],
        mask=(channel[:, None] < CHANNELS) & (column[None, :] < WIDTH),
        other=0.0,
    )
    # Each lane keeps its own best, so that the loop holds no reduction.
    best = tl.full((BLOCK_CHANNELS, BLOCK_POINTS), float("-inf"), tl.float32)
    best_tile = tl.zeros((BLOCK_CHANNELS, BLOCK_POINTS), tl.int32)
    for tile in range(0, size, BLOCK_POINTS):
        inside = (tile + lane)[None, :] < size
        points = tl.load(
            rows + (start + tile + lane)[None, :] * WIDTH + column[:, None],
            mask=inside & (column[:, None] < WIDTH),
            other=0.0,
        )
        scores = tl.dot(weights, points, input_precision="ieee")
        better = inside & (scores > best)
        best = tl.where(better, scores, best)
        best_tile = tl.where(better, tile, best_tile)
    peak = tl.max(best, axis=1)
    place = tl.min(tl.where(best == peak[:, None], best_tile + lane[None, :], size - 1), axis=1)
    tl.store(peaks + cloud * CHANNELS + channel, peak, mask=channel < CHANNELS)
    tl.store(places + cloud * CHANNELS + channel, place, mask=channel < CHANNELS)


def constants(channels: int, width: int, dtype: torch.dtype) -> dict[str, int]:
    """The kernel's compile-time arguments."""
    half = dtype.itemsize == 2
    return {
        "CHANNELS": channels,
        "WIDTH": width,
        "BLOCK_WIDTH": max(16, triton.next_power_of_2(width)),
        "BLOCK_POINTS": 64 if half else 32,
        "BLOCK_CHANNELS": 64 if half else 32,
    }


def linear_max(rows: Tensor, weight: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Peaks and places `(B, C)` for rows `(N, K)`, weight `(C, K)` and offsets `(B + 1,)`."""
    clouds, (channels, width) = len(offsets) - 1, weight.shape
    peaks = rows.new_empty((clouds, channels), dtype=torch.float32)
    places = rows.new_empty((clouds, channels), dtype=torch.int64)
    sizes = constants(channels, width, rows.dtype)
    grid = (clouds * triton.cdiv(channels, sizes["BLOCK_CHANNELS"]),)
    with torch.cuda.device_of(rows):
        linear_max_kernel[grid](
            rows.contiguous(), weight.contiguous(), offsets, peaks, places, **sizes, num_stages=2
        )
    return peaks, places
