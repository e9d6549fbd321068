"""DGCNN (Wang et al., 2019)."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds, Layout
from pcbench.models.base import Architecture, Network
from pcbench.models.layers import (
    Dense,
    EdgeMlp,
    JoinedMlp,
    PointLinear,
    TNet,
    classifier,
    full_precision,
)
from pcbench.ops.linear import compute_dtype, point_linear
from pcbench.ops.neighbours import knn
from pcbench.problem import Problem
from pcbench.settings import Share

_SLOPE = 0.2


class DgcnnArchitecture(Architecture):
    name: str = "dgcnn"
    neighbours: PositiveInt = 20
    embedding: PositiveInt = 1024
    dropout: Share = 0.5

    def network(self, problem: Problem) -> "Dgcnn":
        return Dgcnn(self, problem)


class EdgeConv(nn.Module):
    """An MLP over [xⱼ - xᵢ, xᵢ] for each point's nearest neighbours j, then their maximum."""

    def __init__(self, inputs: int, widths: Sequence[int], k: int) -> None:
        super().__init__()
        self.k = k
        self.first = nn.Linear(2 * inputs, widths[0], bias=False)
        self.edges = EdgeMlp(widths, _SLOPE)

    def forward(self, rows: Tensor, layout: Layout, space: Tensor | None = None) -> Tensor:
        """Neighbours are sought in `space` `(N, D)`, by default among the rows themselves."""
        space = rows if space is None else space
        of_difference, of_centre = self.first.weight.chunk(2, dim=1)
        # Neighbours differ little, and rounding each end apart would drown that.
        with full_precision(rows):
            rows = rows.to(of_centre.dtype)
            ends = point_linear(rows, of_difference), point_linear(rows, of_centre - of_difference)
        return self.edges(*ends, knn(space, layout, space, layout, self.k))


class Dgcnn(Network):
    def __init__(self, architecture: DgcnnArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        k, embedding, classes = (
            architecture.neighbours,
            architecture.embedding,
            len(problem.classes),
        )
        blocks = [[64, 64], [64, 64], [64]] if problem.per_point else [[64], [64], [128], [256]]
        widths = [3 + problem.feature_width, *(block[-1] for block in blocks)]
        self.parts = problem.task == "part_segmentation"
        if self.parts:
            self.alignment_edges = EdgeConv(3, [64, 128], k)
            self.alignment = TNet([128], 3, _SLOPE)
            self.category = nn.Linear(len(problem.categories), 64)
        self.blocks = nn.ModuleList(
            EdgeConv(inputs, block, k) for inputs, block in zip(widths, blocks, strict=False)
        )
        self.lift = Dense(sum(widths[1:]), embedding, _SLOPE)
        if problem.per_point:
            self.decoder = JoinedMlp(
                sum(widths[1:]),
                embedding + 64 * self.parts,
                [256, 256, 128],
                architecture.dropout,
                _SLOPE,
            )
            self.output = PointLinear(128, classes)
        else:
            self.head = classifier(2 * embedding, classes, architecture.dropout, _SLOPE)

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, float]:
        layout, positions = clouds.layout, clouds.positions
        if self.parts:
            alignment = self.alignment(self.alignment_edges(positions, layout), layout)
            with full_precision(positions):
                positions = layout.matmul(positions, alignment)
        outputs = [self.blocks[0](self.inputs(clouds, positions), layout, positions)]
        for block in self.blocks[1:]:
            outputs.append(block(outputs[-1], layout))
        rows = torch.cat([output.to(compute_dtype(output)) for output in outputs], dim=1)
        if not self.problem.per_point:
            lifted = self.lift(rows)
            return self.head(torch.cat([layout.maximum(lifted), layout.mean(lifted)], dim=1)), 0.0
        summary = self.lift.pooled(rows, layout)
        if self.parts:
            summary = torch.cat([summary, self.category(self.categories(clouds))], dim=1)
        return self.output(self.decoder(rows, summary, layout)), 0.0
