"""Transforms that move points. Objects are centred and LiDAR sensors sit at the origin."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pcbench.batch import Clouds, Images
from pcbench.errors import InputError
from pcbench.problem import Problem
from pcbench.transforms.base import Transform
from pcbench.transforms.draws import Draws
from pcbench.transforms.images import turned


def linear_map(clouds: Clouds, matrices: Tensor) -> Clouds:
    """Multiply each cloud's column vectors by its matrix `(B, 3, 3)`. Normals stay normal."""
    mapped = replace(clouds, positions=clouds.layout.matmul(clouds.positions, matrices.mT))
    if "normals" not in clouds.fields:
        return mapped
    cofactors = torch.linalg.cross(matrices.roll(-1, dims=1), matrices.roll(-2, dims=1))
    determinants = (matrices[:, :1] * cofactors[:, :1]).sum(dim=2, keepdim=True)
    normals = clouds.layout.matmul(clouds.fields["normals"], cofactors.mT * determinants.sign())
    return mapped.with_fields(normals=functional.normalize(normals, dim=1))


def rotation_about(axes: Tensor, angles: Tensor) -> Tensor:
    """Matrices `(B, 3, 3)` that turn by angles `(B,)`, in radians, about unit axes `(B, 3)`."""
    identity = torch.eye(3, device=angles.device, dtype=angles.dtype)
    skew = torch.linalg.cross(identity[None], axes[:, None])
    angles = angles[:, None, None]
    return identity + angles.sin() * skew + (1 - angles.cos()) * (skew @ skew)


def _so3_angles(quantiles: Tensor, limit: float) -> Tensor:
    """Angles up to `limit` with density ∝ 1 - cos t, by Newton's method on t - sin t."""
    quantiles = quantiles.double()
    target, angles = quantiles * (limit - math.sin(limit)), limit * quantiles ** (1 / 3)
    for _ in range(3):
        angles = angles - (angles - angles.sin() - target) / (1 - angles.cos()).clamp_min(1e-12)
    return angles.clamp(0, limit).float()


class Rotation(Transform):
    """Turn each cloud about the origin by up to `level` degrees."""

    level: Annotated[float, Field(ge=0, le=180)]
    mode: Literal["so3", "up", "tilt", "elevation_azimuth", "euler"] | None = None

    UNIT: ClassVar[str] = "degrees"
    CAPTURABLE: ClassVar[bool] = True
    IMAGES: ClassVar[bool] = True

    @staticmethod
    def default_mode(problem: Problem) -> str:
        return "up" if problem.scenes or problem.images else "so3"

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        return linear_map(clouds, self.matrices(draws, problem))

    def check(self, problem: Problem) -> None:
        if problem.images and self.mode not in (None, "up"):
            raise InputError(f"rotation mode {self.mode}: images turn in their plane. Use up.")

    def apply_to_images(self, images: Images, draws: Draws) -> Images:
        angles = (math.radians(self.level) * draws.signed("angles")).tolist()
        return replace(images, pixels=tuple(map(turned, images.pixels, angles)))

    def matrices(self, draws: Draws, problem: Problem) -> Tensor:
        """`(B, 3, 3)`."""
        limit = math.radians(self.level)
        mode = self.mode or self.default_mode(problem)
        if mode == "so3":
            angles = _so3_angles(draws.uniform("angle"), limit)
            return rotation_about(draws.direction("axis"), angles)
        basis = torch.eye(3, device=draws.keys.device)[:, None]
        up, side, front = basis.roll(-problem.up_index, dims=0)
        first, second, third = (limit * draws.signed("angles", 3)).unbind(dim=1)
        if mode == "up":
            return rotation_about(up, first)
        if mode == "tilt":
            heading = math.pi * draws.signed("heading", 1)
            return rotation_about(heading.cos() * side + heading.sin() * front, first)
        if mode == "elevation_azimuth":
            return rotation_about(side, second / 2) @ rotation_about(up, first)
        # ModelNet-C multiplies row vectors by Rz Ry Rx.
        x, y, z = map(rotation_about, basis, (first, second, third))
        return (z @ y @ x).mT


class Scale(Transform):
    """Stretch each axis by its own factor, uniform from `1 / level` to `level`."""

    level: Annotated[float, Field(ge=1)]
    renormalize: bool = True
    """Whether objects are then centred and fitted into the unit sphere again."""

    CAPTURABLE: ClassVar[bool] = True

    def identity_level(self, problem: Problem) -> float:
        return 1

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        factors = 1 / self.level + (self.level - 1 / self.level) * draws.uniform("factors", 3)
        clouds = linear_map(clouds, factors.diag_embed())
        if not self.renormalize or problem.scenes:
            return clouds
        centred = clouds.dense - clouds.dense.mean(dim=1, keepdim=True)
        return clouds.moved(centred / radii(centred).clamp_min(1e-12))


def radii(positions: Tensor) -> Tensor:
    """How far each cloud `(B, n, 3)` reaches from the origin: `(B, 1, 1)`."""
    return positions.square().sum(dim=2, keepdim=True).amax(dim=1, keepdim=True).sqrt()


class Shear(Transform):
    """Add to each coordinate up to `level` times each of the other two."""

    CAPTURABLE: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        identity = torch.eye(3, device=clouds.positions.device)
        return linear_map(clouds, identity + (1 - identity) * self.level * draws.signed("s", 3, 3))


class Translation(Transform):
    """Shift each cloud by up to `level` along each axis."""

    CAPTURABLE: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        return clouds.moved(clouds.dense + self.level * draws.signed("shift", 1, 3))


class Jitter(Transform):
    """Add Gaussian noise of deviation `level` to every coordinate."""

    UNIT: ClassVar[str] = "deviation"
    CAPTURABLE: ClassVar[bool] = True

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        return clouds.moved(clouds.dense + self.level * draws.normal("noise", clouds.size, 3))
