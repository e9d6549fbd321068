"""Layers that the architectures share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pcbench.batch import Layout
from pcbench.ops.linear import point_linear
from pcbench.ops.pooling import pooled_linear


class Dense(nn.Module):
    """Linear, BatchNorm and ReLU on rows `(N, K)`. BatchNorm makes a bias redundant."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, rows: Tensor) -> Tensor:
        norm = self.norm
        if norm.training:
            return norm(point_linear(rows, self.linear.weight)).relu_()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
        bias = norm.bias - norm.running_mean * scale
        return point_linear(rows, self.linear.weight * scale[:, None], bias).relu_()

    def pooled(self, rows: Tensor, layout: Layout) -> Tensor:
        """The maximum of this layer's output in each cloud: `(N, K)` to `(B, C)`."""
        return pooled_linear(rows, layout, self.linear, self.norm).relu()


def mlp(widths: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """Dense layers from `widths[0]` inputs through the other widths, each with dropout."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [Dense(inputs, outputs), nn.Dropout(dropout)]
    return nn.Sequential(*layers)


class PooledMlp(nn.Module):
    """An MLP on every point, then the maximum in each cloud: `(N, K)` to `(B, widths[-1])`."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.hidden = mlp(widths[:-1])
        self.last = Dense(widths[-2], widths[-1])

    def forward(self, rows: Tensor, layout: Layout) -> Tensor:
        return self.last.pooled(self.hidden(rows), layout)


class SegmentationHead(nn.Module):
    """Scores `(N, classes)` from point features `(N, K)` and a summary of each cloud `(B, G)`."""

    def __init__(self, inputs: int, summary: int, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        # A Linear over [point, summary] is two Linears, and the second runs once per cloud.
        self.from_point = nn.Linear(inputs, widths[0], bias=False)
        self.from_summary = nn.Linear(summary, widths[0], bias=False)
        self.norm = nn.BatchNorm1d(widths[0])
        self.hidden = mlp(widths)
        self.output = nn.Linear(widths[-1], classes)

    def forward(self, rows: Tensor, summary: Tensor, layout: Layout) -> Tensor:
        joined = layout.add(point_linear(rows, self.from_point.weight), self.from_summary(summary))
        hidden = self.hidden(self.norm(joined).relu_())
        return point_linear(hidden, self.output.weight, self.output.bias)
