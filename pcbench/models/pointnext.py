"""PointNeXt (Qian et al., 2022): S by default, and up to XL by its width and depths."""

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.models.base import Architecture, Network
from pcbench.models.hierarchy import BallMlp, Level
from pcbench.models.layers import Dense, JoinedMlp, PointLinear, PooledMlp, classifier, mlp
from pcbench.problem import Problem
from pcbench.settings import Share

# Per task: a stage's layers, its stride, the first radius, and the radius's growth.
_PUBLISHED = {
    "classification": (2, 2, 0.15, 1.5),
    "part_segmentation": (3, 2, 0.1, 2.5),
    "scene_segmentation": (2, 4, 0.1, 2.0),
}


class PointNeXtArchitecture(Architecture):
    name: str = "pointnext"
    width: PositiveInt = 32
    depths: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt] = (0, 0, 0, 0)
    """The inverted-residual blocks after each stage."""
    stage_layers: PositiveInt | None = None
    """By default the task's published value, as for `radius`."""
    radius: PositiveFloat | None = None
    neighbours: PositiveInt = 32
    dropout: Share = 0.5

    def network(self, problem: Problem) -> "PointNeXt":
        return PointNeXt(self, problem)


class InvertedResidual(nn.Module):
    def __init__(self, width: int, radius: float) -> None:
        super().__init__()
        self.local = BallMlp(width, [width], radius)
        self.pointwise = nn.Sequential(Dense(width, 4 * width), Dense(4 * width, width, slope=1))

    def forward(self, level: Level, neighbours: Tensor) -> Tensor:
        return (level.features + self.pointwise(self.local(level, level, neighbours))).relu_()


class Stage(nn.Module):
    """Thins the points, doubles the width, and refines with inverted-residual blocks."""

    def __init__(
        self, inputs: int, layers: int, depth: int, stride: int, radii: tuple[float, float], k: int
    ) -> None:
        super().__init__()
        self.stride, self.radii, self.k = stride, radii, k
        residual = layers > 1
        self.local = BallMlp(inputs, [inputs] * (layers - 1) + [2 * inputs], radii[0], residual)
        self.skip = PointLinear(inputs, 2 * inputs) if residual else None
        self.blocks = nn.ModuleList(InvertedResidual(2 * inputs, radii[1]) for _ in range(depth))

    def forward(self, level: Level) -> Level:
        centres = level.centres(lambda size: size // self.stride)
        features = self.local(level, centres, level.ball(centres, self.radii[0], self.k))
        if self.skip is not None:
            features = (features + self.skip(centres.features)).relu_()
        level = centres.with_features(features)
        neighbours = level.ball(level, self.radii[1], self.k) if self.blocks else None
        for block in self.blocks:
            level = level.with_features(block(level, neighbours))
        return level


class PointNeXt(Network):
    def __init__(self, architecture: PointNeXtArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        layers, stride, radius, growth = _PUBLISHED[problem.task]
        layers, radius = architecture.stage_layers or layers, architecture.radius or radius
        width, classes, dropout = architecture.width, len(problem.classes), architecture.dropout
        self.height = problem.per_point and not architecture.invariant
        self.stem = PointLinear(3 + problem.feature_width + self.height, width)
        radii = [radius * growth**index for index in range(5)]
        self.stages = nn.ModuleList(
            Stage(
                width << i, layers, depth, stride, (radii[i], radii[i + 1]), architecture.neighbours
            )
            for i, depth in enumerate(architecture.depths)
        )
        if not problem.per_point:
            self.encoder = PooledMlp([3 + 16 * width, 16 * width, 16 * width])
            self.head = classifier(16 * width, classes, dropout)
            return
        # For parts, the last decoder also sees the category and the two deepest stages, pooled,
        # and the head sees the cloud's maximum and mean.
        parts = problem.task == "part_segmentation"
        self.decoders = nn.ModuleList(mlp([3 * w, w, w]) for w in (8 * width, 4 * width, 2 * width))
        self.summaries = nn.ModuleList(
            [PointLinear(8 * width, 64), PointLinear(16 * width, 128)] if parts else []
        )
        self.fine = JoinedMlp(3 * width, parts * (192 + len(problem.categories)), [width, width])
        hidden = 3 * width if parts else width
        self.final = JoinedMlp(width, hidden - width, [hidden], dropout)
        self.output = PointLinear(hidden, classes)

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, float]:
        layout, inputs = clouds.layout, self.inputs(clouds, clouds.positions)
        if self.height:
            up = clouds.positions[:, "xyz".index(self.problem.up_axis), None]
            inputs = torch.cat([inputs, layout.add(up, layout.maximum(-up))], dim=1)
        levels = [Level(clouds.positions, layout, self.stem(inputs))]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        level = levels[-1]
        if not self.problem.per_point:
            rows = torch.cat([level.positions, level.features], dim=1)
            return self.head(self.encoder(rows, level.layout)), 0.0
        summary = [self.categories(clouds)]
        for linear, deep in zip(self.summaries, levels[-2:], strict=False):
            summary.append(deep.layout.maximum(linear(deep.features)).relu())
        for decoder, finer in zip(self.decoders, levels[3:0:-1], strict=True):
            level = finer.with_features(decoder(finer.beside(level)))
        rows = self.fine(levels[0].beside(level), torch.cat(summary, dim=1), layout)
        pooled = torch.cat([layout.maximum(rows), layout.mean(rows)], 1) if self.summaries else None
        return self.output(self.final(rows, pooled, layout)), 0.0
