"""The transform interface, shared by training augmentation and sweeps."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, TypeVar

import torch
from pydantic import NonNegativeFloat

from pcbench.batch import Clouds, Images
from pcbench.problem import Problem
from pcbench.settings import Settings
from pcbench.transforms.draws import Draws

BatchT = TypeVar("BatchT", Clouds, Images)


class Transform(Settings):
    """A random change to clouds whose strength is one number, its level."""

    level: NonNegativeFloat

    UNIT: ClassVar[str] = ""
    LOGARITHMIC: ClassVar[bool] = False
    """Whether levels are spaced by ratio."""
    CAPTURABLE: ClassVar[bool] = False
    """Whether `apply` keeps to fixed shapes and never reads a value on the host."""

    MIXES: ClassVar[bool] = False
    """Whether points move between clouds, which suits training only."""
    RAGGED: ClassVar[bool] = False
    """Whether `apply` takes clouds of different sizes at once."""
    IMAGES: ClassVar[bool] = False
    """Whether it has `apply_to_images`."""

    @abstractmethod
    def apply(self, clouds: Clouds, draws: Draws, problem: Problem) -> Clouds:
        """Change clouds of equal size, with no randomness but `draws`."""

    def apply_to_images(self, images: Images, draws: Draws) -> Images:
        raise TypeError(f"{type(self).__name__} is for clouds")

    def identity_level(self, problem: Problem) -> float:
        """The level that changes nothing."""
        return 0

    def check(self, problem: Problem) -> None:
        """Raise `InputError` if this transform cannot work on `problem`."""

    def __call__(self, clouds: BatchT, draws: Draws, problem: Problem) -> BatchT:
        if self.level == self.identity_level(problem):
            return clouds
        if isinstance(clouds, Images):
            return self.apply_to_images(clouds, draws)
        if clouds.layout.equal or self.RAGGED:
            return self.apply(clouds, draws, problem)
        by_size: dict[int, list[int]] = {}
        for index, size in enumerate(clouds.layout.sizes):
            by_size.setdefault(size, []).append(index)
        groups = [torch.tensor(own, device=clouds.ids.device) for own in by_size.values()]
        changed = [self.apply(clouds[own], Draws(draws.keys[own]), problem) for own in groups]
        return Clouds.concatenate(changed)[torch.cat(groups).argsort()]


Pipeline = Mapping[str, Transform]
"""Transforms in order. Each one's name selects its random numbers."""


def apply_all(pipeline: Pipeline, clouds: BatchT, draws: Draws, problem: Problem) -> BatchT:
    for name, transform in pipeline.items():
        clouds = transform(clouds, draws.fork(name), problem)
    return clouds
