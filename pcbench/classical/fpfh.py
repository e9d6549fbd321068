"""Fast point feature histograms (Rusu et al., 2009), which no rotation changes."""

import math

import numpy as np
from numba import njit

from pcbench.classical.base import Described, LocalFeatures, in_unit_ball
from pcbench.classical.cache import code_of
from pcbench.ops.normals import cross, dot, fit_normals, minus, neighbourhoods, scaled, vector_at

_BINS = 11  # odd, so that a flat surface falls amid a bin and not on an edge
_TURN_BINS = 12  # of the angle that goes full circle, centred on the right angles
_WIDTH = 2 * _BINS + _TURN_BINS
_TINY = 1e-5
_CODE = "classical/fpfh.py", "ops/normals.py", "ops/neighbours.py", "ops/neighbours_cpu.py"
compiled = njit(nogil=True, cache=True, error_model="numpy")


class Fpfh(LocalFeatures):
    """Square-rooted histograms at every point, over neighbourhoods of several sizes."""

    neighbours: tuple[int, ...]
    normal_neighbours: int

    def identity(self) -> object:
        return self.model_dump(), code_of(*_CODE)

    def describe(self, sample: np.ndarray, sparse: bool = False) -> Described:
        """Positions `(n, 3)` to descriptors `(n, 34 × sizes)`, placed by their radius `(n, 1)`."""
        points = in_unit_ball(sample)
        count = max(*self.neighbours, self.normal_neighbours)
        nearest = np.concatenate([rows for _, rows in neighbourhoods(points, count)])
        normals = np.empty_like(points)
        fit_normals(points, np.ascontiguousarray(nearest[:, : self.normal_neighbours]), 0, normals)
        bins, weights = _pair_bins(points, normals, nearest)
        sizes = (min(size, len(points)) for size in self.neighbours)
        histograms = np.hstack([_histograms(bins, weights, nearest, size) for size in sizes])
        return Described(np.sqrt(histograms), np.linalg.norm(points, axis=1, keepdims=True))


@compiled
def _bin(value: float) -> int:
    """Of a value from -1 to 1."""
    return min(max(int((value + 1) * (_BINS / 2)), 0), _BINS - 1)


@compiled
def _pair_bins(
    points: np.ndarray, normals: np.ndarray, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each point and neighbour, the bins of three angles `(n, k, 3)` and 1 / distance `(n, k)`.

    A pair that spans no Darboux frame has weight 0.
    """
    bins = np.zeros((*nearest.shape, 3), np.uint8)
    weights = np.zeros(nearest.shape, np.float32)
    for i in range(len(points)):
        origin, u = vector_at(points, i), vector_at(normals, i)
        for slot in range(nearest.shape[1]):
            line = minus(vector_at(points, nearest[i, slot]), origin)
            v = cross(line, u)
            across = math.sqrt(dot(v, v))
            if not across > _TINY:
                continue
            other, v = vector_at(normals, nearest[i, slot]), scaled(v, 1 / across)
            along = dot(u, other)
            if along < 0 and abs(dot(u, origin)) < _TINY:  # a flat cloud has no outside
                other, along = scaled(other, -1.0), -along
            weight, sideways = 1 / math.sqrt(dot(line, line)), dot(cross(u, v), other)
            bins[i, slot, 0] = _bin(dot(v, other))
            bins[i, slot, 1] = _BINS + _bin(dot(u, line) * weight)
            turn = math.atan2(sideways, along) / (2 * math.pi) + 1
            bins[i, slot, 2] = 2 * _BINS + int(turn * _TURN_BINS + 0.5) % _TURN_BINS
            weights[i, slot] = weight
    return bins, weights


@compiled
def _histograms(bins: np.ndarray, weights: np.ndarray, nearest: np.ndarray, k: int) -> np.ndarray:
    """`(n, 34)`: half each point's own histogram, half the weighted mean of its k neighbours'."""
    own = np.zeros((len(bins), _WIDTH), np.float32)
    for i in range(len(bins)):
        pairs = 0
        for slot in range(k):
            if weights[i, slot] > 0:
                pairs += 1
                for angle in range(3):
                    own[i, bins[i, slot, angle]] += 1
        for column in range(_WIDTH):
            own[i, column] /= 6 * max(pairs, 1)
    blended = own.copy()
    for i in range(len(bins)):
        row, total = blended[i], max(weights[i, :k].sum(), np.float32(_TINY))
        for slot in range(k):
            share, theirs = weights[i, slot] / total, own[nearest[i, slot]]
            for column in range(_WIDTH):
                row[column] += share * theirs[column]
    return blended
