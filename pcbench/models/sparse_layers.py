"""What the voxel networks share: their settings, their layers and the U-Net itself."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from pcbench.errors import InputError
from pcbench.models.base import Architecture, Network
from pcbench.ops.linear import point_linear
from pcbench.ops.normalisation import SynchronisedBatchNorm, scale_and_shift
from pcbench.ops.sparse import Backend, finish, sparse_conv
from pcbench.ops.voxels import Grid, KernelMap
from pcbench.problem import Problem

_WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)  # the stem, four stages down, four up


class VoxelArchitecture(Architecture):
    width: PositiveFloat = 1.0
    """Multiplies every layer's channels."""
    backend: Backend = "auto"
    """It changes no weight, so a checkpoint does not record it."""

    VOXELS: ClassVar[bool] = True

    def widths(self, problem: Problem) -> list[int]:
        if not problem.per_point:
            raise InputError(f"model={self.name} labels points, and this data labels whole clouds.")
        return [max(int(self.width * channels), 1) for channels in _WIDTHS]


class VoxelNetwork(Network):
    architecture: VoxelArchitecture

    def capturable(self, device: torch.device) -> bool:
        return False


class SparseDense(nn.Module):
    """Sparse convolution, BatchNorm, an optional residual and ReLU. Evaluation fuses all four."""

    def __init__(self, inputs: int, outputs: int, size: int, backend: Backend, eps: float) -> None:
        super().__init__()
        self.backend: Backend = backend
        bound = (inputs * size**3) ** -0.5
        self.weight = nn.Parameter(torch.empty(size**3, inputs, outputs).uniform_(-bound, bound))
        self.norm = nn.BatchNorm1d(outputs, eps)

    def forward(
        self, rows: Tensor, pairs: KernelMap, residual: Tensor | None = None, relu: bool = True
    ) -> Tensor:
        """`(N, inputs)` to `(M, outputs)`."""
        if self.norm.training:
            rows = self._convolve(rows, self.weight, pairs)
            if len(rows) > 1 or isinstance(self.norm, SynchronisedBatchNorm):
                return finish(self.norm(rows), None, residual, relu)
            return finish(rows * self.norm.weight, self.norm.bias, residual, relu)  # no statistics
        scale, shift = scale_and_shift(self.norm)
        return self._convolve(rows, self.weight * scale, pairs, shift, residual, relu)

    def _convolve(
        self,
        rows: Tensor,
        weight: Tensor,
        pairs: KernelMap,
        shift: Tensor | None = None,
        residual: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        if len(weight) == 1:
            return finish(point_linear(rows, weight[0].T, shift).clone(), None, residual, relu)
        return sparse_conv(
            rows, weight, pairs, self.backend, shift=shift, residual=residual, relu=relu
        )


MakeLayer = Callable[[int, int, int], SparseDense]
"""From inputs, outputs and the kernel's size."""


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, layer: MakeLayer) -> None:
        super().__init__()
        self.first, self.second = layer(inputs, outputs, 3), layer(outputs, outputs, 3)
        self.skip = layer(inputs, outputs, 1) if inputs != outputs else None

    def forward(self, rows: Tensor, grid: Grid) -> Tensor:
        pairs = grid.neighbours(3)
        residual = rows if self.skip is None else self.skip(rows, pairs, relu=False)
        return self.second(self.first(rows, pairs), pairs, residual)


class Stage(nn.Module):
    """A strided or inverse convolution, then residual blocks; on the way up, with a skip."""

    def __init__(
        self, inputs: int, resampled: int, skip: int, outputs: int, depth: int, layer: MakeLayer
    ) -> None:
        super().__init__()
        self.resample = layer(inputs, resampled, 2)
        starts = [resampled + skip, *[outputs] * (depth - 1)]
        self.blocks = nn.ModuleList(Residual(start, outputs, layer) for start in starts)

    def forward(self, rows: Tensor, pairs: KernelMap, skip: Tensor | None = None) -> Tensor:
        rows = self.resample(rows, pairs)
        rows = rows if skip is None else torch.cat([rows, skip], dim=1)
        for block in self.blocks:
            rows = block(rows, pairs.target)
        return rows


class UNet(nn.Module):
    """Four stages down and four up."""

    def __init__(
        self, widths: Sequence[int], depths: Sequence[int], layer: MakeLayer, widens_first: bool
    ) -> None:
        """`widens_first` says whether a stage's strided convolution has its width already."""
        super().__init__()
        self.down = nn.ModuleList(
            Stage(widths[at], widths[at + widens_first], 0, widths[at + 1], depths[at], layer)
            for at in range(4)
        )
        self.up = nn.ModuleList(
            Stage(widths[at], widths[at + 1], widths[7 - at], widths[at + 1], 2, layer)
            for at in range(4, 8)
        )

    def forward(
        self,
        rows: Tensor,
        grid: Grid,
        before_up: Callable[[int, Tensor, Grid], Tensor] = lambda level, rows, grid: rows,
    ) -> Tensor:
        """`(M, widths[0])` to `(M, widths[-1])`. `before_up` may change levels 4 to 1."""
        skips = []
        for stage in self.down:
            pairs = grid.halved()
            skips.append((rows, pairs))
            rows, grid = stage(rows, pairs), pairs.target
        for stage in self.up:
            level, (skip, pairs) = len(skips), skips.pop()
            rows = stage(before_up(level, rows, pairs.target), pairs.opposite, skip)
        return rows
