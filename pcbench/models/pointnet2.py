"""PointNet++ with single-scale grouping (Qi et al., 2017)."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.models.base import Architecture, Network
from pcbench.models.hierarchy import BallMlp, Level
from pcbench.models.layers import JoinedMlp, PointLinear, PooledMlp, classifier, mlp
from pcbench.problem import Problem
from pcbench.settings import Share


class PointNet2Architecture(Architecture):
    name: str = "pointnet2"
    centres: tuple[PositiveInt, PositiveInt] = (512, 128)
    """Per stage. A scene gets at least a quarter of the points of the stage before."""
    radii: tuple[PositiveFloat, PositiveFloat] = (0.2, 0.4)
    neighbours: tuple[PositiveInt, PositiveInt] = (32, 64)
    dropout: Share = 0.4

    def network(self, problem: Problem) -> "PointNet2":
        return PointNet2(self, problem)


class PointNet2(Network):
    architecture: PointNet2Architecture

    def __init__(self, architecture: PointNet2Architecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        classes = len(problem.classes)
        # For segmentation the positions are features too.
        inputs = problem.feature_width + 3 * problem.per_point
        self.stages = nn.ModuleList([BallMlp(inputs, [64, 64, 128]), BallMlp(128, [128, 128, 256])])
        self.encoder = PooledMlp([3 + 256, 256, 512, 1024])
        if problem.per_point:
            self.coarse = JoinedMlp(256, 1024, [256, 256])
            self.middle = mlp([128 + 256, 256, 128])
            self.fine = JoinedMlp(inputs + 128, len(problem.categories), [128, 128, 128, 128])
            self.dropout = nn.Dropout(architecture.dropout)
            self.output = PointLinear(128, classes)
        else:
            self.head = classifier(1024, classes, architecture.dropout)

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, float]:
        settings, per_point = self.architecture, self.problem.per_point
        scene = self.problem.scenes
        inputs = self.inputs(clouds, clouds.positions)[:, 0 if per_point else 3 :]
        levels = [Level(clouds.positions, clouds.layout, inputs)]
        for stage, count, radius, k in zip(
            self.stages, settings.centres, settings.radii, settings.neighbours, strict=True
        ):
            level = levels[-1]
            centres = level.centres(lambda size, count=count: max(count, scene * size // 4))  # type: ignore[misc]
            levels.append(
                centres.with_features(stage(level, centres, level.ball(centres, radius, k)))
            )
        fine, middle, coarse = levels
        summary = self.encoder(torch.cat([coarse.positions, coarse.features], dim=1), coarse.layout)
        if not per_point:
            return self.head(summary), 0.0
        coarse = coarse.with_features(self.coarse(coarse.features, summary, coarse.layout))
        middle = middle.with_features(self.middle(middle.beside(coarse)))
        rows = self.fine(fine.beside(middle), self.categories(clouds), fine.layout)
        return self.output(self.dropout(rows)), 0.0
