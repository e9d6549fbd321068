"""Layers that the architectures share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcbench.batch import Layout
from pcbench.ops.edges import edge_activations, edge_max
from pcbench.ops.linear import point_linear
from pcbench.ops.normalisation import scale_and_shift
from pcbench.ops.pooling import pooled_linear


def activate_(values: Tensor, slope: float) -> Tensor:
    """Leaky ReLU in place: plain ReLU at slope 0, and nothing at slope 1."""
    if slope == 1:
        return values
    return functional.leaky_relu_(values, slope) if slope else values.relu_()


class PointLinear(nn.Linear):
    """A Linear for many rows."""

    def forward(self, rows: Tensor) -> Tensor:
        return point_linear(rows, self.weight, self.bias)


class Dense(nn.Module):
    """Linear, BatchNorm and activation on rows `(N, K)`. BatchNorm makes a bias redundant."""

    def __init__(self, inputs: int, outputs: int, slope: float = 0.0) -> None:
        super().__init__()
        self.linear = PointLinear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.slope = slope

    def forward(self, rows: Tensor) -> Tensor:
        if self.norm.training:
            return activate_(self.norm(self.linear(rows)), self.slope)
        scale, shift = scale_and_shift(self.norm)
        return activate_(point_linear(rows, self.linear.weight * scale[:, None], shift), self.slope)

    def pooled(self, rows: Tensor, layout: Layout) -> Tensor:
        """The maximum of this layer's output in each cloud: `(N, K)` to `(B, C)`."""
        return activate_(pooled_linear(rows, layout, self.linear, self.norm), self.slope)


def mlp(widths: Sequence[int], dropout: float = 0.0, slope: float = 0.0) -> nn.Sequential:
    """Dense layers from `widths[0]` inputs through the other widths, each with dropout."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [Dense(inputs, outputs, slope), nn.Dropout(dropout)]
    return nn.Sequential(*layers)


def classifier(inputs: int, classes: int, dropout: float, slope: float = 0.0) -> nn.Sequential:
    """The head that all these papers use: `(B, inputs)` to `(B, classes)`."""
    return nn.Sequential(mlp([inputs, 512, 256], dropout, slope), nn.Linear(256, classes))


class PooledMlp(nn.Module):
    """An MLP on every point, then the maximum in each cloud: `(N, K)` to `(B, widths[-1])`."""

    def __init__(self, widths: Sequence[int], slope: float = 0.0) -> None:
        super().__init__()
        self.hidden = mlp(widths[:-1], slope=slope)
        self.last = Dense(widths[-2], widths[-1], slope)

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        return self.last.pooled(self.hidden(rows), layout)


class EdgeMlp(nn.Module):
    """An MLP on every edge, then the maximum over each point's edges.

    Its first Linear is the caller's, given as the parts that the edge's two ends contribute.
    """

    def __init__(
        self, widths: Sequence[int], slope: float = 0.0, last_slope: float | None = None
    ) -> None:
        super().__init__()
        self.slope, self.last_slope = slope, slope if last_slope is None else last_slope
        self.norm = nn.BatchNorm1d(widths[0])
        self.rest = PooledMlp(widths, slope) if len(widths) > 1 else None
        if self.rest is not None:
            self.rest.last.slope = self.last_slope

    def forward(self, source: Tensor, target: Tensor, neighbours: Tensor) -> Tensor:
        """`(N, C)`, `(M, C)` and `(M, k)` to `(M, widths[-1])`."""
        if self.rest is None:
            return activate_(edge_max(source, target, neighbours, self.norm), self.last_slope)
        edges = edge_activations(source, target, neighbours, self.norm, self.slope)
        return self.rest(edges, Layout((neighbours.shape[1],) * len(neighbours)))


class JoinedMlp(nn.Module):
    """An MLP over point features `(N, K)` beside a summary of each cloud `(B, G)`."""

    def __init__(
        self,
        inputs: int,
        summary: int,
        widths: Sequence[int],
        dropout: float = 0.0,
        slope: float = 0.0,
    ) -> None:
        super().__init__()
        # A Linear over [point, summary] is two Linears, and the second runs once per cloud.
        self.from_point = PointLinear(inputs, widths[0], bias=False)
        self.from_summary = nn.Linear(summary, widths[0], bias=False) if summary else None
        self.norm, self.slope = nn.BatchNorm1d(widths[0]), slope
        self.hidden = nn.Sequential(nn.Dropout(dropout), *list(mlp(widths, dropout, slope))[:-1])

    def forward(self, rows: Tensor, summary: Tensor | None, layout: Layout) -> Tensor:
        joined = self.from_point(rows)
        if self.from_summary is not None:
            joined = layout.add(joined, self.from_summary(summary))
        return self.hidden(activate_(self.norm(joined), self.slope))


class TNet(nn.Module):
    """Predicts a matrix `(B, size, size)` for each cloud of rows, at first the identity."""

    def __init__(self, widths: Sequence[int], size: int, slope: float = 0.0) -> None:
        super().__init__()
        self.size = size
        self.encoder = PooledMlp([*widths, 1024], slope)
        self.hidden = mlp([1024, 512, 256], slope=slope)
        self.output = nn.Linear(256, size * size)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        change = self.output(self.hidden(self.encoder(rows, layout))).view(-1, self.size, self.size)
        return change + torch.eye(self.size, device=rows.device, dtype=self.output.weight.dtype)


def full_precision(values: Tensor) -> torch.autocast:
    """Geometry runs outside autocast."""
    return torch.autocast(values.device.type, enabled=False)
