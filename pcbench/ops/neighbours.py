"""Sampling and neighbour search within each cloud of a packed batch.

One rule holds on every device: nearer comes first, and of two equally near the lower index. A slot
that the cloud is too small to fill, or whose point lies beyond the radius, repeats the nearest.
Memory grows with the number of points, never with its square.
"""

import math

import torch
from torch import Tensor

from pcbench.batch import Layout
from pcbench.ops.backends import has_triton


@torch.no_grad()
def farthest_points(positions: Tensor, layout: Layout, counts: Layout) -> Tensor:
    """The rows `(M,)` of `counts.sizes` points of each cloud `(N, 3)`, from its first point on.

    Each is the farthest from those before it, so any prefix is such a sample too.
    """
    positions = positions.detach().float().contiguous()
    if has_triton(positions.device):
        from pcbench.ops import neighbours_kernel

        return neighbours_kernel.farthest_points(positions, layout, counts)
    from pcbench.ops import neighbours_cpu

    return neighbours_cpu.farthest_points(positions.cpu(), layout, counts).to(positions.device)


@torch.no_grad()
def knn(
    points: Tensor,
    layout: Layout,
    queries: Tensor,
    query_layout: Layout,
    k: int,
    radius: float = math.inf,
) -> Tensor:
    """For each query `(M, D)`, the rows `(M, k)` of the nearest points `(N, D)` of its cloud.

    With a `radius` this is the ball query. Up to D = 3 distances are sums of squared differences;
    above, they come from a float32 matrix product, whose rounding may order near-ties by device.
    """
    points, queries = (values.detach().float().contiguous() for values in (points, queries))
    with torch.autocast(points.device.type, enabled=False):
        if has_triton(points.device):
            from pcbench.ops import neighbours_kernel

            return neighbours_kernel.knn(points, layout, queries, query_layout, k, radius**2)
        from pcbench.ops import neighbours_cpu

        found = neighbours_cpu.knn(points.cpu(), layout, queries.cpu(), query_layout, k, radius**2)
    return found.to(points.device)


def interpolate(
    values: Tensor, points: Tensor, layout: Layout, queries: Tensor, query_layout: Layout
) -> Tensor:
    """Values `(N, C)` at points `(N, 3)`, carried to queries `(M, 3)` from their three nearest.

    The weights are the inverse distances.
    """
    nearest = knn(points, layout, queries, query_layout, 3).T.contiguous()
    weights = 1 / ((points[nearest] - queries).norm(dim=2, keepdim=True) + 1e-8)
    weights = (weights / weights.sum(dim=0)).detach().to(values.dtype)
    blend = values.index_select(0, nearest[0]) * weights[0]
    for slot in (1, 2):
        blend = torch.addcmul(blend, values.index_select(0, nearest[slot]), weights[slot])
    return blend
