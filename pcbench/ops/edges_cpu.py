"""The Numba form of the passes over a graph's edges."""

import numpy as np
import torch
from torch import Tensor

from pcbench.ops.backends import in_threads
from pcbench.ops.neighbours_cpu import compiled

_LANES = 16  # threads share the backward pass by channels, in whole cache lines


def gather(source: Tensor, target: Tensor, neighbours: Tensor, sign: Tensor) -> list[Tensor]:
    """Per point and channel: the winning source, its row, and the edges' mean and variance."""
    dtypes = target.dtype, torch.int32, target.dtype, target.dtype
    results = [torch.empty_like(target, dtype=dtype) for dtype in dtypes]
    arrays = (values.detach().numpy() for values in (source, target, neighbours, sign, *results))
    in_threads(_gather, len(target), *arrays)
    return results


def scatter(source: Tensor, target: Tensor, *others: Tensor) -> list[Tensor]:
    """The gradients of source and target."""
    results = [torch.zeros_like(source), torch.zeros_like(target)]
    arrays = (values.detach().numpy() for values in (source, target, *others, *results))
    in_threads(_scatter, -(-source.shape[1] // _LANES), *arrays)
    return results


@compiled
def _gather(
    first: int,
    last: int,
    source: np.ndarray,
    target: np.ndarray,
    neighbours: np.ndarray,
    sign: np.ndarray,
    peaks: np.ndarray,
    winners: np.ndarray,
    means: np.ndarray,
    spreads: np.ndarray,
) -> None:
    width, k = source.shape[1], neighbours.shape[1]
    share = source.dtype.type(1 / k)
    for point in range(first, last):
        peak, winner, total, squares = peaks[point], winners[point], means[point], spreads[point]
        pivot, own = source[neighbours[point, 0]], target[point]  # sums about it do not cancel
        for c in range(width):
            peak[c], winner[c], total[c], squares[c] = pivot[c], neighbours[point, 0], 0, 0
        for slot in range(1, k):
            row = np.int32(neighbours[point, slot])
            values = source[row]
            for c in range(width):
                step = values[c] - pivot[c]
                total[c] += step
                squares[c] += step * step
            for c in range(width):
                better = sign[c] * values[c] > sign[c] * peak[c]
                peak[c] = values[c] if better else peak[c]
                winner[c] = row if better else winner[c]
        for c in range(width):
            offset = total[c] * share
            total[c], squares[c] = pivot[c] + own[c] + offset, squares[c] * share - offset * offset


@compiled
def _scatter(
    first: int,
    last: int,
    source: np.ndarray,
    target: np.ndarray,
    neighbours: np.ndarray,
    winners: np.ndarray,
    peak_grad: np.ndarray,
    slope: np.ndarray,
    shift: np.ndarray,
    source_grad: np.ndarray,
    target_grad: np.ndarray,
) -> None:
    own = slice(first * _LANES, last * _LANES)
    slope, shift = slope[own], shift[own]
    base = np.empty_like(shift)
    for point in range(len(target)):
        total, centre = target_grad[point, own], target[point, own]
        for c in range(len(base)):
            base[c] = slope[c] * centre[c] + shift[c]
        for slot in range(neighbours.shape[1]):
            values, grads = (
                source[neighbours[point, slot], own],
                source_grad[neighbours[point, slot], own],
            )
            for c in range(len(base)):
                edge = slope[c] * values[c] + base[c]
                grads[c] += edge
                total[c] += edge
        for c in range(first * _LANES, first * _LANES + len(base)):
            source_grad[np.uint32(winners[point, c]), np.uint32(c)] += peak_grad[point, c]
