"""Deformation and mixing, after PointWOLF (Kim et al., 2021) and RSMix (Lee et al., 2021)."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch.nn import functional

from pcbench.batch import Clouds
from pcbench.problem import Problem
from pcbench.transforms.base import Transform
from pcbench.transforms.draws import Draws
from pcbench.transforms.geometry import radii, rotation_about

_ANCHORS, _KERNEL_WIDTH = 4, 0.5


class Warp(Transform):
    """Turn, stretch and shift the cloud about four far-apart anchors, and blend the four smoothly.

    At level 1 the limits are 10 degrees, a factor of 3 and a quarter of the cloud's radius.
    """

    CAPTURABLE: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        radius = radii(clouds.dense).clamp_min(1e-12)
        positions, offsets = clouds.dense / radius, []
        gaps = draws.uniform("start", clouds.size)
        for anchor in range(_ANCHORS):
            chosen = gaps.argmax(dim=1)[:, None, None].expand(-1, 1, 3)
            offsets.append(positions - positions.gather(1, chosen))
            distances = offsets[-1].square().sum(dim=2)
            gaps = torch.minimum(gaps, distances) if anchor else distances
        around = torch.stack(offsets, dim=1)  # (B, anchors, n, 3)

        def sometimes(name: str, width: int) -> torch.Tensor:
            return self.level * (draws.uniform(name, _ANCHORS, width) < 2 / 3)

        angles = math.radians(10) * draws.signed("angle", _ANCHORS, 1) * sometimes("turns", 1)
        turns = rotation_about(draws.direction("axis", _ANCHORS).flatten(0, 1), angles.flatten())
        stretch = 1 + 2 * draws.uniform("factor", _ANCHORS, 3) * sometimes("stretches", 3)
        maps = stretch[..., None] * turns.unflatten(0, (len(clouds), _ANCHORS))
        shifts = 0.25 * draws.signed("shift", _ANCHORS, 3) * sometimes("shifts", 3)
        weights = (-around.square().sum(dim=3, keepdim=True) / (2 * _KERNEL_WIDTH**2)).softmax(1)
        warped = positions + (weights * (around @ maps.mT - around + shifts[:, :, None])).sum(dim=1)
        warped = warped - warped.mean(dim=1, keepdim=True)
        moved = clouds.moved(warped * radius / radii(warped).clamp_min(1e-12))
        if "normals" not in clouds.fields:
            return moved
        # The blend of each anchor's own change of the normal.
        normals = clouds.fields["normals"].view(len(clouds), 1, -1, 3)
        normals = (weights * (normals @ (maps / stretch[..., None] ** 2).mT)).sum(dim=1)
        return moved.with_fields(normals=functional.normalize(normals.flatten(0, 1), dim=1))


class Mix(Transform):
    """For training: with probability `level`, swap a patch of a cloud for one of its neighbour's.

    A patch is the points nearest to a random one, up to half the cloud. Labels mix by that share.
    """

    level: Annotated[float, Field(ge=0, le=1)]

    CAPTURABLE: ClassVar[bool] = True
    MIXES: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        positions, most = clouds.dense, clouds.size // 2
        centres = positions.gather(1, draws.integers("centre", clouds.size, 1, 1).expand(-1, 1, 3))
        patches = (positions - centres).square().sum(dim=2).topk(most, largest=False).indices
        sizes = most * draws.uniform("share", 1) * (draws.uniform("whether", 1) < self.level)
        swapped = torch.arange(most, device=positions.device) < sizes.floor()
        own = torch.arange(positions[..., 0].numel(), device=positions.device).view(len(clouds), -1)
        rows = own.gather(1, patches)
        rows = own.scatter(1, patches, torch.where(swapped, rows.roll(1, dims=0), rows))
        shift = (rows != own)[..., None] * (centres - centres.roll(1, dims=0))
        fields = {name: values[rows.flatten()] for name, values in clouds.fields.items()}
        return replace(clouds, fields=fields).moved(clouds.positions[rows] + shift)
