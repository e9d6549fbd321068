"""What every network has in common."""

from abc import abstractmethod

from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.problem import Problem
from pcbench.settings import Settings


class Architecture(Settings):
    """A network's name and arguments: all that a checkpoint needs to build it again."""

    name: str

    @abstractmethod
    def build(self, problem: Problem) -> "Network": ...


class Network(nn.Module):
    """Maps clouds to scores: `(B, classes)`, or `(N, classes)` for segmentation."""

    def __init__(self, architecture: Architecture, problem: Problem) -> None:
        super().__init__()
        self.architecture = architecture
        self.problem = problem

    @abstractmethod
    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor | float]:
        """The scores, and the network's own term of the training loss."""

    def forward(self, clouds: Clouds) -> Tensor:
        return self.scores_and_penalty(clouds)[0]
