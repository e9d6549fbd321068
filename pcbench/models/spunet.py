"""The sparse U-Net of Pointcept, SpUNet-v1m1, after Choy et al. (2019)."""

from functools import partial
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.models.layers import PointLinear
from pcbench.models.sparse_layers import SparseDense, UNet, VoxelArchitecture, VoxelNetwork
from pcbench.ops.voxels import voxelize
from pcbench.problem import Problem


class SpUNetArchitecture(VoxelArchitecture):
    name: str = "spunet"
    voxel_size: PositiveFloat = 0.02

    CROP_POINTS: ClassVar[int] = 100_000

    def network(self, problem: Problem) -> "SpUNet":
        return SpUNet(self, problem)


class SpUNet(VoxelNetwork):
    """It sees the features of each voxel's first point, and with none only that it is occupied."""

    def __init__(self, architecture: SpUNetArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        widths = architecture.widths(problem)
        layer = partial(SparseDense, backend=architecture.backend, eps=1e-3)
        self.stem = layer(problem.feature_width or 1, widths[0], 5)
        self.unet = UNet(widths, (2, 3, 4, 6), layer, widens_first=True)
        self.output = PointLinear(widths[-1], len(problem.classes))

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, float]:
        voxels = voxelize(clouds.positions, clouds.layout, self.architecture.voxel_size)
        fields = {name: clouds.fields[name][voxels.firsts] for name in self.problem.features}
        columns = [
            2 * values - 1 if name == "colors" else values for name, values in fields.items()
        ]
        rows = torch.cat(columns or [clouds.positions.new_ones(len(voxels.grid), 1)], dim=1)
        rows = self.unet(self.stem(rows, voxels.grid.neighbours(5)), voxels.grid)
        return self.output(rows).index_select(0, voxels.inverse), 0.0
