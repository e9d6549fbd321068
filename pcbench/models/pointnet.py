"""PointNet (Qi et al., 2017), for classification and segmentation."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds, Layout
from pcbench.models.base import Architecture, Network
from pcbench.models.layers import PooledMlp, SegmentationHead, mlp
from pcbench.problem import Problem

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class PointNetArchitecture(Architecture):
    name: str = "pointnet"
    tnet: bool = True
    """Whether T-Nets align the input and the point features."""
    point_widths: Widths = (64, 64)
    """The layers before the feature T-Net."""
    pooled_widths: Widths = (64, 128, 1024)
    """The layers after it; the last is pooled."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """In the classification head."""
    orthogonality: NonNegativeFloat = 0.001
    """The weight of the penalty on the feature T-Net."""

    def build(self, problem: Problem) -> "PointNet":
        return PointNet(self, problem)


class TNet(nn.Module):
    """Predicts a matrix `(B, K, K)` for each cloud of rows `(N, K)`, at first the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = PooledMlp([width, 64, 128, 1024])
        self.hidden = mlp([1024, 512, 256])
        self.output = nn.Linear(256, width * width)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        width = rows.shape[1]
        change = self.output(self.hidden(self.encoder(rows, layout))).view(-1, width, width)
        return change + torch.eye(width, device=rows.device, dtype=self.output.weight.dtype)


def orthogonality_penalty(matrices: Tensor) -> Tensor:
    """The squared Frobenius norm of `A Aᵀ - I`, averaged over matrices `(B, K, K)`."""
    identity = torch.eye(matrices.shape[1], device=matrices.device)
    return (matrices @ matrices.mT - identity).square().sum(dim=(1, 2)).mean()


class PointNet(Network):
    def __init__(self, architecture: PointNetArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        point_width, pooled_width = architecture.point_widths[-1], architecture.pooled_widths[-1]
        classes = len(problem.classes)
        self.orthogonality = architecture.orthogonality
        self.input_tnet = TNet(3) if architecture.tnet else None
        self.point_mlp = mlp([3 + problem.feature_width, *architecture.point_widths])
        self.feature_tnet = TNet(point_width) if architecture.tnet else None
        self.encoder = PooledMlp([point_width, *architecture.pooled_widths])
        self.head: nn.Module
        if problem.per_point:
            summary_width = pooled_width + len(problem.categories)
            self.head = SegmentationHead(point_width, summary_width, [512, 256, 128, 128], classes)
        else:
            hidden = mlp([pooled_width, 512, 256], architecture.dropout)
            self.head = nn.Sequential(hidden, nn.Linear(256, classes))

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor | float]:
        layout, positions = clouds.layout, clouds.positions
        full_precision = torch.autocast(positions.device.type, enabled=False)
        penalty: Tensor | float = 0.0
        if self.input_tnet is not None:
            alignment = self.input_tnet(positions, layout)
            with full_precision:
                positions = layout.matmul(positions, alignment)
        if self.problem.features:
            positions = torch.cat([positions, clouds.features(self.problem.features)], dim=1)
        rows = self.point_mlp(positions)
        if self.feature_tnet is not None:
            alignment = self.feature_tnet(rows, layout)
            rows = layout.matmul(rows, alignment)
            if self.training:
                with full_precision:
                    penalty = self.orthogonality * orthogonality_penalty(alignment)
        summary = self.encoder(rows, layout)
        if not self.problem.per_point:
            return self.head(summary), penalty
        categories = torch.arange(len(self.problem.categories), device=summary.device)
        summary = torch.cat([summary, clouds.labels[:, None] == categories], dim=1)
        return self.head(rows, summary, layout), penalty
