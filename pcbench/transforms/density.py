"""Transforms that take points away or add them. Points that stay keep their order."""

import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.errors import InputError
from pcbench.problem import IGNORED, Problem
from pcbench.transforms.base import Transform
from pcbench.transforms.draws import Draws
from pcbench.transforms.geometry import radii

_MAX_CLUSTERS = 7  # ModelNet-C draws the number of clusters from 1 to this


def _keep_lowest(clouds: Clouds, priorities: Tensor, count: int) -> Clouds:
    """The `count` points, and at least one, whose priorities `(B, n)` are lowest."""
    kept = priorities.topk(max(count, 1), largest=False, sorted=False).indices
    return clouds.gather(kept.sort().values)


def _clusters(draws: Draws, count: int) -> Tensor:
    """A cluster for each of `count` points, `(B, count)`, so that sizes are multinomial."""
    return draws.integers("member", 1 + draws.integers("clusters", _MAX_CLUSTERS, 1), count)


def _append(clouds: Clouds, like: Tensor, positions: Tensor) -> Clouds:
    """Add unlabelled points at positions `(B, m, 3)`, with the fields of points `like` `(B, m)`."""
    own = torch.arange(clouds.size, device=like.device).expand(len(clouds), -1)
    grown = clouds.gather(torch.cat([own, like], dim=1))
    if "labels" in grown.fields:
        grown.fields["labels"].view(len(clouds), -1)[:, clouds.size :].fill_(IGNORED)
    return grown.moved(torch.cat([clouds.dense, positions], dim=1))


class Subsample(Transform):
    """Keep `level` random points (of a scene, that share). Lower levels nest in higher ones."""

    level: PositiveFloat

    UNIT: ClassVar[str] = "per cloud"
    LOGARITHMIC: ClassVar[bool] = True
    CAPTURABLE: ClassVar[bool] = True

    def identity_level(self, problem: Problem) -> float:
        return 1 if problem.scenes else problem.num_points

    def check(self, problem: Problem) -> None:
        if problem.scenes and self.level > 1:
            raise InputError(f"points level {self.level:g}: for scenes give a share, up to 1.")
        if not problem.scenes and self.level % 1:
            raise InputError(f"points level {self.level:g}: give a whole number of points.")

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        count = round(self.level * (clouds.size if problem.scenes else 1))
        if count >= clouds.size:
            return clouds
        return _keep_lowest(clouds, draws.bits("order", clouds.size), count)


class ShareOfPoints(Transform):
    """A transform whose level is a share of each cloud's points."""

    level: Annotated[float, Field(ge=0, le=1)]

    UNIT: ClassVar[str] = "share of points"
    CAPTURABLE: ClassVar[bool] = True

    def count(self, clouds: Clouds) -> int:
        return round(self.level * clouds.size)


class DropoutGlobal(ShareOfPoints):
    """Drop points at random."""

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        priorities = draws.bits("order", clouds.size)
        return _keep_lowest(clouds, priorities, clouds.size - self.count(clouds))


class DropoutLocal(ShareOfPoints):
    """Cut holes: each drops the points nearest to one that has survived so far."""

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        count, positions = min(self.count(clouds), clouds.size - 1), clouds.dense
        clusters = _clusters(draws, count)
        ranks = torch.arange(count, device=positions.device)
        dropped = torch.zeros_like(positions[..., 0])  # infinity where a point is gone
        priorities = draws.uniform("centre", clouds.size)
        for cluster in range(_MAX_CLUSTERS):
            centre = (priorities + dropped).argmin(dim=1)[:, None, None].expand(-1, 1, 3)
            distances = (positions - positions.gather(1, centre)).square().sum(dim=2) + dropped
            nearest = distances.topk(count, largest=False).indices
            size = (clusters == cluster).sum(dim=1, keepdim=True)
            dropped = dropped.scatter_add(1, nearest, torch.where(ranks < size, math.inf, 0.0))
        return _keep_lowest(clouds, dropped, clouds.size - count)


class Occlusion(ShareOfPoints):
    """Look from a random direction, and drop the points that lie deepest behind others."""

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        ahead = draws.direction("view")
        right = torch.linalg.cross(ahead, draws.direction("roll"))
        right = right / right.norm(dim=1, keepdim=True)
        view = clouds.dense @ torch.stack([right, torch.linalg.cross(ahead, right), ahead], dim=2)
        view = view - view.amin(dim=1, keepdim=True)
        view = view / view.amax(dim=(1, 2), keepdim=True).clamp_min(1e-12)
        side = math.ceil(math.sqrt(clouds.size / 8))  # a depth buffer with some points to a pixel
        column, row = (view[..., :2] * side).long().clamp(max=side - 1).unbind(dim=2)
        pixels, depths = row * side + column, view[..., 2]
        front = depths.new_ones(len(clouds), side**2).scatter_reduce(1, pixels, depths, "amin")
        hidden = depths - front.gather(1, pixels) + 1e-3 * depths
        return _keep_lowest(clouds, hidden, clouds.size - self.count(clouds))


class AddGlobal(ShareOfPoints):
    """Add outliers, uniform in the unit ball (for a scene, in the ball that holds it)."""

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        count = self.count(clouds)
        added = draws.direction("where", count) * draws.uniform("radius", count, 1) ** (1 / 3)
        if problem.scenes:
            added = added * radii(clouds.dense)
        return _append(clouds, draws.integers("like", clouds.size, count), added)


class AddLocal(ShareOfPoints):
    """Add Gaussian clusters about distinct points of the cloud."""

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        count = self.count(clouds)
        clusters = _clusters(draws, count)
        centres = draws.choose("centres", min(_MAX_CLUSTERS, clouds.size), clouds.size)
        around = centres.gather(1, clusters % centres.shape[1])
        spread = (0.1 + 0.025 * draws.signed("spread", _MAX_CLUSTERS)).gather(1, clusters)
        added = clouds.dense.gather(1, around[..., None].expand(-1, -1, 3))
        added = added + spread[..., None] * draws.normal("offset", count, 3)
        if not problem.scenes:  # by the squared norm, as ModelNet-C does
            added = added / added.square().sum(dim=2, keepdim=True).clamp_min(1)
        return _append(clouds, around, added)


class PointDropout(ShareOfPoints):
    """For training: drop up to `level` of each cloud, and repeat the rest to keep its size."""

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        kept = (clouds.size * (1 - self.level * draws.uniform("share", 1))).ceil().long()
        slots = torch.arange(clouds.size, device=kept.device) % kept.clamp(1, clouds.size)
        return clouds.gather(draws.choose("order", clouds.size, clouds.size).gather(1, slots))


class Thinning(ShareOfPoints):
    """For training: thin half of the clouds by up to `level`, evenly on a logarithmic scale.

    The batch comes out ragged, so that a network truly meets sparse neighbourhoods.
    """

    CAPTURABLE: ClassVar[bool] = False

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        # In a few steps, because every new size costs the CPU's kernels a set-up.
        steps = (8 * draws.signed("share", 1)).ceil().clamp_min(0) / 8
        kept = (clouds.size * (1 - self.level) ** steps).round().clamp_min(1)
        return clouds.where(draws.choose("order", clouds.size, clouds.size) < kept)
