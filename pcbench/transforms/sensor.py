"""Transforms that imitate a failing sensor."""

from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveInt

from pcbench.batch import Clouds
from pcbench.errors import InputError
from pcbench.problem import Problem
from pcbench.transforms.base import Transform
from pcbench.transforms.density import ShareOfPoints
from pcbench.transforms.draws import Draws


class ColorLoss(ShareOfPoints):
    """Turn random points black."""

    def check(self, problem: Problem) -> None:
        if "colors" not in problem.features:
            raise InputError("color_loss needs colours among data.features. Choose another axis.")

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        kept = draws.uniform("lost", clouds.size).view(-1, 1) > self.level
        return clouds.with_fields(colors=clouds.fields["colors"] * kept)


class ColorJitter(Transform):
    """Tint each cloud by up to `level`, and add noise of that deviation to its colours, if any."""

    UNIT: ClassVar[str] = "deviation"
    CAPTURABLE: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        if "colors" not in clouds.fields:
            return clouds
        change = draws.signed("tint", 1, 3) + draws.normal("noise", clouds.size, 3)
        colors = clouds.fields["colors"] + self.level * change.flatten(0, 1)
        return clouds.with_fields(colors=colors.clamp(0, 1))


class BeamLoss(Transform):
    """Drop whole beams of a LiDAR at the origin, taken as equal bands of elevation."""

    level: Annotated[float, Field(ge=0, le=1)]
    beams: PositiveInt = 64

    UNIT: ClassVar[str] = "share of beams"

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        positions = clouds.dense.roll(-problem.up_index, dims=2)
        elevation = torch.atan2(positions[..., 0], positions[..., 1:].norm(dim=2))
        elevation = elevation - elevation.amin(dim=1, keepdim=True)
        elevation = elevation / elevation.amax(dim=1, keepdim=True).clamp_min(1e-12)
        beam = (elevation * (self.beams - 1)).round().long()
        rank = draws.choose("order", self.beams, self.beams).gather(1, beam)
        first_kept = rank.amax(dim=1, keepdim=True).clamp(max=round(self.level * self.beams))
        return clouds.where(rank >= first_kept)  # one beam always stays
