"""Scoring every point of a scene that is too dense or too large for one pass."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.ops.voxels import voxelize

Scorer = Callable[[Clouds], Tensor]
_NEAR_TILES = 27  # whose points may serve as a tile's margin


def by_fragments(score: Scorer, scene: Clouds, voxel_size: float, fragments: int) -> Tensor:
    """Scores `(N, C)` from passes that each see another point of every voxel.

    A point gets the mean of the passes that saw it, and if none did, that of its voxel.
    """
    voxels = voxelize(scene.positions, scene.layout, voxel_size)
    passes = min(fragments, int(voxels.counts.max())) if fragments > 1 else 1
    if passes == 1:
        return score(scene.select(voxels.firsts)).index_select(0, voxels.inverse)
    seen = [(rows, score(scene.select(rows))) for rows in map(voxels.members, range(passes))]
    total = (sum(scores for _, scores in seen[1:]) + seen[0][1]) / passes
    total, times = total.index_select(0, voxels.inverse), torch.zeros_like(scene.positions[:, :1])
    for rows, scores in seen:
        times[rows] += 1
        total[rows] = total[rows].lerp(scores, 1 / times[rows])
    return total


def by_tiles(score: Scorer, scene: Clouds, limit: int, core_share: float) -> Tensor:
    """Scores `(N, C)` from overlapping tiles of `limit` points, of which only the cores count."""
    if scene.size <= limit:
        return score(scene)
    total = None
    for core, margin in _tiles(scene.positions, limit, max(int(limit * core_share), 1)):
        scores = score(scene.select(torch.cat([core, margin])))[: len(core)]
        total = scores.new_empty((scene.size, scores.shape[1])) if total is None else total
        total[core] = scores
    assert total is not None
    return total


def _tiles(positions: Tensor, limit: int, core_size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The rows of each core, and of the other points nearest to its box."""
    rows = torch.arange(len(positions), device=positions.device)
    cores = list(_cores(positions, rows, -(-len(rows) // core_size)))
    lows, highs = map(torch.stack, zip(*(positions[c].aminmax(dim=0) for c in cores), strict=True))
    for own, core in enumerate(cores):
        gaps = _distances(lows, highs, lows[own], highs[own])
        near = [other for other in gaps.argsort(stable=True).tolist() if other != own]
        others = torch.cat([cores[other] for other in near[:_NEAR_TILES]])
        points = positions.index_select(0, others)
        distances = _distances(points, points, lows[own], highs[own])
        count = min(limit - len(core), len(others))
        yield core, others[distances.topk(count, largest=False, sorted=False).indices]


def _cores(positions: Tensor, rows: Tensor, count: int) -> Iterator[Tensor]:
    """`rows` in `count` boxes of equally many points, by cuts across the longest side."""
    if count == 1:
        yield rows
        return
    points = positions.index_select(0, rows)
    low, high = points.aminmax(dim=0)
    rows = rows[points[:, (high - low).argmax()].argsort(stable=True)]
    del points
    cut = len(rows) * (count // 2) // count
    yield from _cores(positions, rows[:cut], count // 2)
    yield from _cores(positions, rows[cut:], count - count // 2)


def _distances(lows: Tensor, highs: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The squared gaps `(M,)` between boxes `(M, 3)` and one more."""
    return torch.maximum(lows - high, low - highs).clamp_min(0).square().sum(dim=1)
