"""SPVCNN (Tang et al., 2020): a sparse U-Net beside a branch that stays at full resolution."""

from functools import partial
from itertools import pairwise, product
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from pcbench.batch import Clouds
from pcbench.models.layers import Dense, PointLinear
from pcbench.models.sparse_layers import SparseDense, UNet, VoxelArchitecture, VoxelNetwork
from pcbench.ops.voxels import Grid, voxelize
from pcbench.problem import FEATURE_WIDTHS, Problem
from pcbench.settings import Share

_FUSED_LEVELS = (4, 2)  # and the finest, where points and voxels are the same


class SpvcnnArchitecture(VoxelArchitecture):
    name: str = "spvcnn"
    voxel_size: PositiveFloat = 0.05
    dropout: Share = 0.3

    CROP_POINTS: ClassVar[int] = 80_000

    def network(self, problem: Problem) -> "Spvcnn":
        return Spvcnn(self, problem)


class Spvcnn(VoxelNetwork):
    """As published, its points are the finest voxels, each with its first point's inputs."""

    def __init__(self, architecture: SpvcnnArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        widths = architecture.widths(problem)
        layer = partial(SparseDense, backend=architecture.backend, eps=1e-5)
        stem = pairwise([3 + problem.feature_width, widths[0], widths[0]])
        self.stem = nn.ModuleList(layer(*sizes, 3) for sizes in stem)
        self.unet = UNet(widths, (2, 2, 2, 2), layer, widens_first=False)
        branch = pairwise(widths[stage] for stage in (0, 4, 6, 8))
        self.branch = nn.ModuleList(Dense(*sizes) for sizes in branch)
        self.dropout = nn.Dropout(architecture.dropout)
        self.output = PointLinear(widths[-1], len(problem.classes))

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, float]:
        voxels = voxelize(clouds.positions, clouds.layout, self.architecture.voxel_size)
        fine, points = voxels.grid, self.inputs(clouds, clouds.positions)[voxels.firsts]
        points = points * points.new_tensor(input_scales(self.problem))
        for layer in self.stem:
            points = layer(points, fine.neighbours(3))

        def fuse(level: int, rows: Tensor, grid: Grid) -> Tensor:
            nonlocal points
            if level not in _FUSED_LEVELS:
                return rows
            corners, weights = _trilinear(fine, grid, level)
            spread = functional.embedding_bag(
                corners, rows, per_sample_weights=weights.to(rows.dtype), mode="sum"
            )
            points = spread + self.branch[_FUSED_LEVELS.index(level)](points)
            own = corners[:, 0]
            exact = points.to(torch.promote_types(points.dtype, torch.float32))
            sums = exact.new_zeros(rows.shape).index_add_(0, own, exact)
            return self.dropout(sums / own.bincount(minlength=len(grid))[:, None])

        rows = self.unet(points, fine, fuse)
        scores = self.output(rows + self.branch[-1](points))
        return scores.index_select(0, voxels.inverse), 0.0


def input_scales(problem: Problem) -> list[float]:
    """Factors that bring the inputs to like spreads. A street's length would drown the others."""
    across = 1 / 16 if problem.origin == "sensor" else 1.0
    scales = [1.0 if axis == problem.up_index else across for axis in range(3)]
    for name in problem.features:
        scales += [4.0 if name == "intensity" else 1.0] * FEATURE_WIDTHS[name]
    return scales


def _trilinear(fine: Grid, coarse: Grid, level: int) -> tuple[Tensor, Tensor]:
    """For each fine voxel, the 8 coarse ones from its own upwards, and their weights: `(M, 8)`.

    Absent voxels have weight 0, and the others share it.
    """
    cloud, cells = fine.cells[:, :1], fine.cells[:, 1:]
    own = coarse.find(torch.cat([cloud, cells >> level], dim=1))
    upwards = [9 * x + 3 * y + z for x, y, z in product((1, 2), repeat=3)]
    corners = coarse.neighbours(3).table.rows[upwards].T.long()[own]
    share = (cells & (2**level - 1)) / 2**level
    x, y, z = torch.stack([1 - share, share], dim=2).unbind(dim=1)
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).flatten(1)
    weights = weights * (corners >= 0)
    return corners.clamp_min(0), weights / (weights.sum(dim=1, keepdim=True) + 1e-8)
