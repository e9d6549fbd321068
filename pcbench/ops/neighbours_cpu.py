"""The Numba form of sampling and neighbour search.

Squared distances are compared as their bit patterns: for floats that are not negative the order
is the same, integer loops vectorise without fast-math, and a NaN cannot lead an index astray.
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from pcbench.batch import Layout
from pcbench.ops.backends import chunk_rows, in_threads
from pcbench.ops.linear import point_linear

_CPU = torch.device("cpu")
_FARTHEST = np.int32(2**31 - 1)
compiled = njit(nogil=True, cache=True)


def farthest_points(positions: Tensor, layout: Layout, counts: Layout) -> Tensor:
    chosen = np.empty(sum(counts.sizes), np.int64)
    offsets = layout.offsets(_CPU).numpy(), counts.offsets(_CPU).numpy()
    in_threads(_sample, len(layout.sizes), _columns(positions), *offsets, chosen)
    return torch.from_numpy(chosen)


def knn(
    points: Tensor, layout: Layout, queries: Tensor, query_layout: Layout, k: int, reach: float
) -> Tensor:
    found = np.empty((len(queries), k), np.int64)
    limit = np.float32(reach).view(np.int32)
    starts, query_starts = layout.offsets(_CPU).numpy(), query_layout.offsets(_CPU).numpy()
    if points.shape[1] <= 3:
        arguments = _columns(points), starts, _columns(queries), query_starts, limit, found
        in_threads(_search, len(queries), *arguments)
        return torch.from_numpy(found)
    for cloud, (start, size) in enumerate(zip(starts, layout.sizes, strict=False)):
        centre = points[start]  # near-equal norms would cancel in the product
        own = points[start : start + size] - centre
        norms, step = own.square().sum(dim=1), chunk_rows(points, 4 * size)
        for first in range(query_starts[cloud], query_starts[cloud + 1], step):
            rows = slice(first, min(first + step, query_starts[cloud + 1]))
            asked = queries[rows] - centre
            partial = point_linear(-2 * asked, own, norms).contiguous().numpy()
            rest = asked.square().sum(dim=1).numpy()
            in_threads(_select_rows, len(partial), partial, rest, start, limit, found[rows])
    return torch.from_numpy(found)


def _columns(points: Tensor) -> np.ndarray:
    """`(N, D)` as `(3, N)`."""
    return torch.nn.functional.pad(points, (0, 3 - points.shape[1])).T.contiguous().numpy()


@compiled
def _distances(columns: np.ndarray, start: int, origin: np.ndarray, out: np.ndarray) -> None:
    """The bits of the squared distances from `origin` to `len(out)` points."""
    xs, ys, zs = columns[0, start:], columns[1, start:], columns[2, start:]
    x, y, z = origin[0], origin[1], origin[2]
    for i in range(len(out)):
        dx, dy, dz = xs[i] - x, ys[i] - y, zs[i] - z
        out[i] = np.float32(dx * dx + dy * dy + dz * dz).view(np.int32) & _FARTHEST


@compiled
def _sample(
    first: int,
    last: int,
    columns: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for cloud in range(first, last):
        start, size = starts[cloud], starts[cloud + 1] - starts[cloud]
        gaps, fresh = np.full(size, _FARTHEST), np.empty(size, np.int32)
        latest = 0
        for slot in range(slots[cloud], slots[cloud + 1]):
            chosen[slot] = start + latest
            _distances(columns, start, columns[:, start + latest], fresh)
            best = np.int64(0)
            for i in range(size):
                gaps[i] = min(gaps[i], fresh[i])
                best = max(best, (np.int64(gaps[i]) << 32) | (0xFFFFFFFF - i))
            latest = int(0xFFFFFFFF - (best & 0xFFFFFFFF))


@compiled
def _lane_count(k: int) -> int:
    return (2 * k + 63) // 64 * 64


@compiled
def _select(
    bits: np.ndarray, start: int, limit: int, minima: np.ndarray, keys: np.ndarray, out: np.ndarray
) -> None:
    """Write the rows of the `len(out)` smallest `bits`; `minima` and `keys` are scratch.

    Deal the distances into lanes. The k-th smallest lane minimum bounds the k-th smallest distance,
    and so closely that hardly more than k candidates are left to rank.
    """
    size, k, lanes = len(bits), len(out), len(minima)
    minima[:] = _FARTHEST
    for base in range(0, size, lanes):
        dealt = bits[base : base + lanes]
        for lane in range(len(dealt)):
            minima[lane] = min(minima[lane], dealt[lane])
    low, bound = _FARTHEST, np.int32(0)
    for lane in range(lanes):
        low, bound = min(low, minima[lane]), max(bound, minima[lane])
    bound = min(bound, max(np.int32(limit), low))
    while bound - low > 1 << 18:  # bisect to within a few percent
        middle, below = np.int32(low + (bound - low) // 2), np.int32(0)
        for lane in range(lanes):
            below = np.int32(below + (minima[lane] <= middle))
        low, bound = (low, middle) if below >= k else (middle, bound)
    open_lanes = 0
    for lane in range(lanes):
        keys[size + open_lanes] = lane
        open_lanes += minima[lane] <= bound
    count = np.uint64(0)
    for lane in keys[size : size + open_lanes]:
        for i in range(lane, size, lanes):
            distance = bits[np.uint64(i)]
            keys[count] = (np.int64(distance) << 32) | i
            count += np.uint64(distance <= bound)
    candidates = keys[:count]
    if count > 4 * lanes:  # many equal distances, where ranking by counting would be slow
        candidates = np.sort(candidates)[:k]
    filled = 1
    for key in candidates:
        rank = 0
        for other in range(len(candidates)):
            rank += candidates[other] < key
        if rank < k:
            out[rank] = start + (key & 0xFFFFFFFF)
            filled += rank > 0 and key >> 32 <= limit
    out[filled:] = out[0]


@compiled
def _search(
    first: int,
    last: int,
    columns: np.ndarray,
    starts: np.ndarray,
    queries: np.ndarray,
    query_starts: np.ndarray,
    limit: int,
    found: np.ndarray,
) -> None:
    minima = np.empty(_lane_count(found.shape[1]), np.int32)
    for cloud in range(len(starts) - 1):
        size = starts[cloud + 1] - starts[cloud]
        bits, keys = np.empty(size, np.int32), np.empty(size + len(minima) + 1, np.int64)
        for row in range(max(first, query_starts[cloud]), min(last, query_starts[cloud + 1])):
            _distances(columns, starts[cloud], queries[:, row], bits)
            _select(bits, starts[cloud], limit, minima, keys, found[row])


@compiled
def _select_rows(
    first: int,
    last: int,
    partial: np.ndarray,
    rest: np.ndarray,
    start: int,
    limit: int,
    found: np.ndarray,
) -> None:
    """Select by the squared distances `partial + rest[:, None]`."""
    size, minima = partial.shape[1], np.empty(_lane_count(found.shape[1]), np.int32)
    bits, keys = np.empty(size, np.int32), np.empty(size + len(minima) + 1, np.int64)
    for row in range(first, last):
        distances, own = partial[row], rest[row]
        for i in range(size):
            bits[i] = max(np.float32(distances[i] + own).view(np.int32), np.int32(0))
        _select(bits, start, limit, minima, keys, found[row])
