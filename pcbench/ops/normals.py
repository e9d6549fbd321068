"""Surface normals from positions alone."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pcbench.batch import Layout
from pcbench.ops.backends import in_threads
from pcbench.ops.neighbours import knn
from pcbench.ops.neighbours_cpu import compiled

_EXHAUSTIVE_POINTS = 8192  # in a larger cloud a k-d tree is quicker
_CHUNK_POINTS = 1 << 17  # whose neighbours are held at once
_COLLINEAR = 1e-9  # of the total spread; less than this across a line is rounding

Vector = tuple[float, float, float]


@torch.no_grad()
def estimate_normals(positions: Tensor, layout: Layout, neighbours: int = 16) -> Tensor:
    """Unit normals `(N, 3)` of clouds `(N, 3)`: where each point's neighbours spread least.

    They point away from their cloud's centroid, so they turn with the cloud, sign included. Only
    on a plane through the centroid is the sign arbitrary.
    """
    packed = positions.detach().cpu().float().contiguous()
    normals = torch.empty_like(packed)
    for cloud, own in zip(packed.split(layout.sizes), normals.split(layout.sizes), strict=True):
        points = cloud.numpy()
        for start, nearest in neighbourhoods(points, neighbours):
            fit_normals(points, nearest, start, own.numpy())
    return normals.to(positions.device, positions.dtype)


def neighbourhoods(points: np.ndarray, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """For runs of one cloud's points `(n, 3)`: the first row, and the `(m, k)` nearest to each.

    The nearest comes first, and k is `count` or, in a smaller cloud, n.
    """
    count = min(count, len(points))
    if len(points) <= _EXHAUSTIVE_POINTS:
        cloud, layout = torch.from_numpy(points), Layout((len(points),))
        yield 0, knn(cloud, layout, cloud, layout, count).numpy()
        return
    from scipy.spatial import KDTree

    tree = KDTree(points, balanced_tree=False)
    for start in range(0, len(points), _CHUNK_POINTS):
        queries = points[start : start + _CHUNK_POINTS]
        nearest = tree.query(queries, count, workers=torch.get_num_threads())[1]
        yield start, nearest.reshape(-1, count)


def fit_normals(points: np.ndarray, nearest: np.ndarray, start: int, out: np.ndarray) -> None:
    """Write to `out` `(n, 3)`, from row `start` on, the normals of the neighbourhoods `(m, k)`."""
    in_threads(_fit, len(nearest), points, _centroid(points), nearest, start, out)


@compiled
def vector_at(rows: np.ndarray, row: int) -> Vector:
    return np.float64(rows[row, 0]), np.float64(rows[row, 1]), np.float64(rows[row, 2])


@compiled
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def _longest(a: Vector, b: Vector, c: Vector) -> Vector:
    best = a if dot(a, a) >= dot(b, b) else b
    return best if dot(best, best) >= dot(c, c) else c


@compiled
def _centroid(points: np.ndarray) -> Vector:
    x = y = z = 0.0
    for row in range(len(points)):
        x, y, z = x + points[row, 0], y + points[row, 1], z + points[row, 2]
    return scaled((x, y, z), 1 / len(points))


@compiled
def _spread(points: np.ndarray, rows: np.ndarray) -> tuple[Vector, Vector, Vector]:
    """The covariance of some points, scaled to a trace of 1 unless they coincide."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    origin = vector_at(points, rows[0])  # far from 0, raw moments would cancel
    for row in rows:
        x, y, z = minus(vector_at(points, row), origin)
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
        yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
    mean = scaled((sx, sy, sz), 1 / len(rows))
    a = minus((xx, xy, xz), scaled(mean, sx))
    b = minus((xy, yy, yz), scaled(mean, sy))
    c = minus((xz, yz, zz), scaled(mean, sz))
    factor = 1 / max(a[0] + b[1] + c[2], 1e-100)
    return scaled(a, factor), scaled(b, factor), scaled(c, factor)


@compiled
def _shifted(a: Vector, b: Vector, c: Vector, by: float) -> tuple[Vector, Vector, Vector]:
    """A matrix's rows, less `by` on its diagonal."""
    return (a[0] - by, a[1], a[2]), (b[0], b[1] - by, b[2]), (c[0], c[1], c[2] - by)


@compiled
def _least_eigenvalue(a: Vector, b: Vector, c: Vector) -> float:
    """Of a symmetric matrix, by the trigonometric solution of its cubic."""
    mean = (a[0] + b[1] + c[2]) / 3
    a, b, c = _shifted(a, b, c, mean)
    size = math.sqrt((dot(a, a) + dot(b, b) + dot(c, c)) / 6)
    cosine = dot(a, cross(b, c)) / max(2 * size**3, 1e-100)
    return mean + 2 * size * math.cos((math.acos(min(max(cosine, -1.0), 1.0)) + 2 * math.pi) / 3)


@compiled
def _normal(a: Vector, b: Vector, c: Vector, outward: Vector) -> Vector:
    """The least eigenvector of a covariance; where there is a choice, that nearest to `outward`."""
    a, b, c = _shifted(a, b, c, _least_eigenvalue(a, b, c))
    normal = _longest(cross(a, b), cross(b, c), cross(c, a))
    if dot(normal, normal) > _COLLINEAR:
        return normal if dot(normal, outward) >= 0 else scaled(normal, -1.0)
    line = _longest(a, b, c)
    if dot(line, line) <= _COLLINEAR:
        return outward if dot(outward, outward) > 0 else (0.0, 0.0, 1.0)
    normal = minus(outward, scaled(line, dot(outward, line) / dot(line, line)))
    if dot(normal, normal) > _COLLINEAR * dot(outward, outward):
        return normal
    return _longest((0.0, line[2], -line[1]), (-line[2], 0.0, line[0]), (line[1], -line[0], 0.0))


@compiled
def _fit(
    first: int,
    last: int,
    points: np.ndarray,
    centroid: Vector,
    nearest: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    for i in range(first, last):
        a, b, c = _spread(points, nearest[i])
        normal = _normal(a, b, c, minus(vector_at(points, start + i), centroid))
        row = out[start + i]
        row[0], row[1], row[2] = scaled(normal, 1 / math.sqrt(dot(normal, normal)))
