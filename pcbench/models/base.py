"""What every network has in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.errors import InputError
from pcbench.ops.backends import has_triton
from pcbench.problem import Problem
from pcbench.settings import Settings

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class Architecture(Settings):
    """A network's name and arguments: all that a checkpoint needs to build it again."""

    name: str
    invariant: bool = False
    """Whether the network sees clouds in their principal axes, so that rotation is lost on it."""
    voxel_size: PositiveFloat = 0.04
    """The network sees one point of a scene per voxel of this edge."""

    CROP_POINTS: ClassVar[int] = 8192
    """The most voxels of a scene that it trains on at once, unless the problem says."""
    VOXELS: ClassVar[bool] = False
    """Whether it works on a grid, and so takes a scene of any size as it lies."""

    @abstractmethod
    def network(self, problem: Problem) -> "Network":
        """The network itself, whatever `invariant` says."""

    def crop_points(self, problem: Problem) -> int:
        return problem.crop_points or self.CROP_POINTS

    def framed(self, crops: Clouds, problem: Problem) -> Clouds:
        """Crops of scenes as the network sees them: off a grid, each stands over the origin."""
        if self.VOXELS:
            return crops
        centres = crops.layout.mean(crops.positions)
        centres[:, problem.up_index] = 0
        return replace(crops, positions=crops.layout.add(crops.positions, -centres))

    def build(self, problem: Problem) -> "Network":
        from pcbench.models.invariant import InPrincipalAxes

        if problem.images:
            raise InputError(
                f"model={self.name} takes point clouds, and this data has images. "
                "Choose tiny_knn, bow_knn, bow_svm or fisher_svm."
            )
        return InPrincipalAxes(self, problem) if self.invariant else self.network(problem)


class Network(nn.Module):
    """Maps clouds to scores: `(B, classes)`, or `(N, classes)` for segmentation."""

    def __init__(self, architecture: Architecture, problem: Problem) -> None:
        super().__init__()
        self.architecture = architecture
        self.problem = problem

    @abstractmethod
    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor | float]:
        """The scores of prepared clouds, and the network's own term of the training loss."""

    def prepare(self, clouds: Clouds) -> Clouds:
        """What training does to each cloud only once, before any augmentation."""
        return clouds

    def capturable(self, device: torch.device) -> bool:
        """Whether a CUDA graph can hold a pass. Without Triton, neighbours are found on the CPU."""
        return has_triton(device)

    def forward(self, clouds: Clouds) -> Tensor:
        return self.scores_and_penalty(self.prepare(clouds))[0]

    def inputs(self, clouds: Clouds, positions: Tensor) -> Tensor:
        """Positions `(N, 3)` beside the problem's features: `(N, 3 + F)`."""
        return torch.cat([positions, clouds.features(self.problem.features)], dim=1)

    def categories(self, clouds: Clouds) -> Tensor:
        """Each cloud's category, one-hot: `(B, categories)`, which is `(B, 0)` except for parts."""
        kinds = torch.arange(len(self.problem.categories), device=clouds.labels.device)
        return (clouds.labels[:, None] == kinds).to(clouds.positions.dtype)
