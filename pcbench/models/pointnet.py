"""PointNet (Qi et al., 2017)."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.models.base import Architecture, Network, Widths
from pcbench.models.layers import (
    JoinedMlp,
    PointLinear,
    PooledMlp,
    TNet,
    classifier,
    full_precision,
    mlp,
)
from pcbench.problem import Problem
from pcbench.settings import Share


class PointNetArchitecture(Architecture):
    name: str = "pointnet"
    tnet: bool = True
    """Whether T-Nets align the input and the point features."""
    point_widths: Widths = (64, 64)
    """The layers before the feature T-Net."""
    pooled_widths: Widths = (64, 128, 1024)
    """The layers after it; the last is pooled."""
    dropout: Share = 0.3
    """In the classification head."""
    orthogonality: NonNegativeFloat = 0.001
    """The weight of the penalty on the feature T-Net."""

    def network(self, problem: Problem) -> "PointNet":
        return PointNet(self, problem)


def orthogonality_penalty(matrices: Tensor) -> Tensor:
    """The squared Frobenius norm of `A Aᵀ - I`, averaged over matrices `(B, K, K)`."""
    identity = torch.eye(matrices.shape[1], device=matrices.device)
    return (matrices @ matrices.mT - identity).square().sum(dim=(1, 2)).mean()


class PointNet(Network):
    def __init__(self, architecture: PointNetArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        point_width, pooled_width = architecture.point_widths[-1], architecture.pooled_widths[-1]
        classes, aligned = len(problem.classes), architecture.tnet
        self.orthogonality = architecture.orthogonality
        self.input_tnet = TNet([3, 64, 128], 3) if aligned else None
        self.point_mlp = mlp([3 + problem.feature_width, *architecture.point_widths])
        self.feature_tnet = TNet([point_width, 64, 128], point_width) if aligned else None
        self.encoder = PooledMlp([point_width, *architecture.pooled_widths])
        if problem.per_point:
            summary_width = pooled_width + len(problem.categories)
            self.decoder = JoinedMlp(point_width, summary_width, [512, 256, 128, 128])
            self.output = PointLinear(128, classes)
        else:
            self.head = classifier(pooled_width, classes, architecture.dropout)

    def capturable(self, device: torch.device) -> bool:
        return True

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor | float]:
        layout, positions = clouds.layout, clouds.positions
        penalty: Tensor | float = 0.0
        if self.input_tnet is not None:
            alignment = self.input_tnet(positions, layout)
            with full_precision(positions):
                positions = layout.matmul(positions, alignment)
        rows = self.point_mlp(self.inputs(clouds, positions))
        if self.feature_tnet is not None:
            alignment = self.feature_tnet(rows, layout)
            rows = layout.matmul(rows, alignment)
            if self.training:
                with full_precision(positions):
                    penalty = self.orthogonality * orthogonality_penalty(alignment)
        summary = self.encoder(rows, layout)
        if not self.problem.per_point:
            return self.head(summary), penalty
        summary = torch.cat([summary, self.categories(clouds)], dim=1)
        return self.output(self.decoder(rows, summary, layout)), penalty
