"""What every network has in common."""

from abc import abstractmethod
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.ops.backends import has_triton
from pcbench.problem import Problem
from pcbench.settings import Settings

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class Architecture(Settings):
    """A network's name and arguments: all that a checkpoint needs to build it again."""

    name: str
    invariant: bool = False
    """Whether the network sees clouds in their principal axes, so that rotation is lost on it."""

    @abstractmethod
    def network(self, problem: Problem) -> "Network":
        """The network itself, whatever `invariant` says."""

    def build(self, problem: Problem) -> "Network":
        from pcbench.models.invariant import InPrincipalAxes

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
