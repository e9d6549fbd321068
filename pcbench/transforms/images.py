"""Turning and coarsening images."""

import math
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from pcbench.batch import Clouds, Images
from pcbench.errors import InputError
from pcbench.problem import Problem
from pcbench.transforms.base import Transform
from pcbench.transforms.draws import Draws


def turned(pixels: Tensor, angle: float) -> Tensor:
    """An image `(H, W)` turned about its centre. Reflection fills the corners: it adds no edge."""
    (height, width), cos, sin = pixels.shape, math.cos(angle), math.sin(angle)
    matrix = torch.tensor([[[cos, -sin * height / width, 0], [sin * width / height, cos, 0]]])
    grid = functional.affine_grid(matrix, [1, 1, height, width], align_corners=False)
    image = functional.grid_sample(
        pixels[None, None].float(), grid, padding_mode="reflection", align_corners=False
    )
    return image[0, 0].round().byte()


class Resolution(Transform):
    """Shrink an image's sides to the share `level`, and enlarge it again: only detail is lost."""

    level: Annotated[float, Field(gt=0, le=1)]

    UNIT: ClassVar[str] = "share of each side"
    LOGARITHMIC: ClassVar[bool] = True
    IMAGES: ClassVar[bool] = True

    def identity_level(self, problem: Problem) -> float:
        return 1

    def check(self, problem: Problem) -> None:
        if not problem.images:
            raise InputError("resolution is for images. For clouds, sweep points.")

    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        raise TypeError("resolution is for images")

    def apply_to_images(self, images: Images, draws: Draws) -> Images:
        def coarse(pixels: Tensor) -> Tensor:
            image = Image.fromarray(pixels.numpy())
            width, height = (max(round(side * self.level), 1) for side in image.size)
            small = image.resize((width, height), Image.Resampling.BILINEAR)
            return torch.from_numpy(np.array(small.resize(image.size, Image.Resampling.BILINEAR)))

        return replace(images, pixels=tuple(map(coarse, images.pixels)))
