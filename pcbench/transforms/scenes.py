"""Augmentations for rooms and LiDAR scans."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch.nn import functional

from pcbench.batch import Clouds, Layout
from pcbench.errors import InputError
from pcbench.problem import Problem
from pcbench.transforms.base import Transform
from pcbench.transforms.draws import Draws
from pcbench.transforms.geometry import linear_map

_MAX_KNOTS = 96  # along an axis; a larger scene gets a coarser distortion


class Flip(Transform):
    """Mirror each horizontal axis with probability `level`."""

    level: Annotated[float, Field(ge=0, le=1)]

    CAPTURABLE: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        horizontal = torch.arange(3, device=draws.keys.device) != problem.up_index
        mirrored = (draws.uniform("whether", 3) < self.level) & horizontal
        return linear_map(clouds, (1 - 2.0 * mirrored).diag_embed())


class Elastic(Transform):
    """Move points along a smooth random field of deviation about `level`. Normals stay."""

    wavelength: PositiveFloat = 0.8
    """The distance between the field's independent knots."""

    UNIT: ClassVar[str] = "deviation"

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        moved = []
        for points, key in zip(clouds.dense, draws.keys, strict=True):
            low, high = points.aminmax(dim=0)
            spans = (high - low).clamp_min(1e-6)
            knots = [min(math.ceil(s / self.wavelength) + 1, _MAX_KNOTS) for s in spans.tolist()]
            field = Draws(key[None]).normal("field", 3, *knots[::-1])
            places = (2 * (points - low) / spans - 1).view(1, 1, 1, -1, 3)
            shifts = functional.grid_sample(field, places, align_corners=True).view(3, -1).T
            moved.append(points + self.level * shifts)
        return clouds.moved(torch.stack(moved))


class Merge(Transform):
    """For training: with probability `level`, lay two scenes over each other (Mix3D)."""

    level: Annotated[float, Field(ge=0, le=1)]

    MIXES: ClassVar[bool] = True
    RAGGED: ClassVar[bool] = True

    def check(self, problem: Problem) -> None:
        if not problem.scenes:
            raise InputError("merge is for scenes. For objects, use mix.")

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        joins = (draws.uniform("whether") < self.level).tolist()
        kept: list[int] = []
        sizes: list[int] = []
        for index, size in enumerate(clouds.layout.sizes):
            if index % 2 and joins[index]:
                sizes[-1] += size
            else:
                kept.append(index)
                sizes.append(size)
        layout = Layout(tuple(sizes))
        return replace(clouds, layout=layout, ids=clouds.ids[kept], labels=clouds.labels[kept])
