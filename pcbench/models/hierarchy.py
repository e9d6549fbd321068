"""Set abstraction and feature propagation, shared by PointNet++ and PointNeXt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from pcbench.batch import Layout
from pcbench.models.layers import EdgeMlp, PointLinear, full_precision
from pcbench.ops.linear import point_linear
from pcbench.ops.neighbours import farthest_points, interpolate, knn


@dataclass(frozen=True)
class Level:
    """Clouds at one resolution, with features `(N, C)`; C may be 0."""

    positions: Tensor
    layout: Layout
    features: Tensor
    sampled: bool = False
    """Whether the points stand in farthest-point order."""

    def centres(self, size_for: Callable[[int], int]) -> "Level":
        """A farthest-point sample. Of such a sample that is a prefix, so one serves all stages."""
        layout = self.layout.resized(size_for)
        if self.sampled:
            rows = self.layout.firsts(layout, self.positions.device)
        else:
            rows = farthest_points(self.positions, self.layout, layout)
        return Level(self.positions[rows], layout, self.features.index_select(0, rows), True)

    def with_features(self, features: Tensor) -> "Level":
        return replace(self, features=features)

    def ball(self, centres: "Level", radius: float, k: int) -> Tensor:
        return knn(self.positions, self.layout, centres.positions, centres.layout, k, radius)

    def beside(self, coarse: "Level") -> Tensor:
        """These features, then those of `coarse` interpolated to these points."""
        carried = interpolate(
            coarse.features, coarse.positions, coarse.layout, self.positions, self.layout
        )
        return torch.cat([self.features.to(carried.dtype), carried], dim=1)


class BallMlp(nn.Module):
    """An MLP over [offset / unit, features] of each centre's neighbours, then their maximum."""

    def __init__(
        self, inputs: int, widths: Sequence[int], unit: float = 1.0, last_slope: float = 0.0
    ) -> None:
        super().__init__()
        self.unit = unit
        self.first = PointLinear(3 + inputs, widths[0], bias=False)
        self.edges = EdgeMlp(widths, last_slope=last_slope)

    def forward(self, level: Level, centres: Level, neighbours: Tensor) -> Tensor:
        of_offset = self.first.weight[:, :3] / self.unit
        # An offset is a small difference of large positions, so their part stays in float32.
        with full_precision(level.positions):
            source = point_linear(level.positions, of_offset)
            target = point_linear(centres.positions, -of_offset)
        if level.features.shape[1]:
            source = source + point_linear(level.features, self.first.weight[:, 3:])
        return self.edges(source, target, neighbours)
