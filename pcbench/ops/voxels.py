"""Voxel grids: which voxel holds each point, and which voxels are neighbours.

A voxel is one int64 key, so that every search is a search in sorted keys, on any device.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor

from pcbench.batch import Layout
from pcbench.errors import InputError

_MARGIN = 3  # empty cells after each axis, so that a kernel's reach never wraps around


@dataclass(frozen=True, eq=False)
class Table:
    """For each of K offsets and M outputs an input row, or -1."""

    rows: Tensor
    """`(K, M)` int32. Offsets are ordered as a dense kernel's, x slowest."""
    memo: dict[str, Any] = field(default_factory=dict)
    """What a backend derives from it, shared by all layers that use it."""


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Which voxels of `source` a sparse convolution reads for each voxel of `target`."""

    source: "Grid"
    target: "Grid"
    table: Table
    reverse: Table
    """From outputs back to inputs. A submanifold table is its own, with the offsets mirrored."""
    shrinks: bool = False

    @property
    def submanifold(self) -> bool:
        return self.source is self.target

    @property
    def opposite(self) -> "KernelMap":
        """The map of the inverse of a strided convolution."""
        return KernelMap(self.target, self.source, self.reverse, self.table, not self.shrinks)


@dataclass(frozen=True, eq=False)
class Grid:
    """The M occupied voxels of a batch, in the order of cloud, x, y, z."""

    keys: Tensor
    """`(M,)` int64, rising."""
    shape: tuple[int, ...]
    """The number of clouds, and of cells along each axis."""
    _tables: dict[int, Table] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: Tensor) -> tuple["Grid", Tensor]:
        """The grid of cells `(N, 4)`, a cloud and x, y, z from 0 up; and their voxels `(N,)`."""
        shape = tuple((cells.amax(dim=0) + 1 + _MARGIN).tolist())
        if math.prod(shape) >= 2**63:
            raise InputError(
                f"A scene spans {max(shape):,} voxels, too many to number. Remove its stray "
                "points, or convert it to metres."
            )
        keys, voxel = _keys(cells, shape).unique(return_inverse=True)
        return cls(keys, shape), voxel

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def cells(self) -> Tensor:
        """`(M, 4)`."""
        columns, rest = [], self.keys
        for size in self.shape[:0:-1]:
            columns.append(rest % size)
            rest = rest // size
        return torch.stack([rest, *columns[::-1]], dim=1)

    def find(self, cells: Tensor) -> Tensor:
        """The voxel `(N,)` at each of the cells `(N, 4)`, or -1."""
        wanted = _keys(cells, self.shape)
        rows = torch.searchsorted(self.keys, wanted).clamp_(max=len(self) - 1)
        return torch.where(self.keys[rows] == wanted, rows, -1)

    def neighbours(self, size: int) -> KernelMap:
        """The map of a submanifold convolution whose kernel is 1, 3, 5 or 7 wide."""
        if size not in self._tables:
            reach, (_, _, depth, height) = size // 2, self.shape
            steps = range(-reach, reach + 1)
            lowest = [(x * depth + y) * height - reach for x, y in product(steps, steps)]
            search = column_neighbours
            if self.keys.is_cpu:
                from pcbench.ops import sparse_cpu

                search = sparse_cpu.column_neighbours
            self._tables[size] = Table(search(self.keys, lowest, size))
        return KernelMap(self, self, self._tables[size], self._tables[size])

    def halved(self) -> KernelMap:
        """The map of a convolution of size and stride 2."""
        cells = self.cells
        coarse, parent = Grid.of(torch.cat([cells[:, :1], cells[:, 1:] >> 1], dim=1))
        corner = _keys(cells[:, 1:] & 1, (2, 2, 2))
        child = torch.arange(len(self), device=parent.device)
        down = corner.new_full((8, len(coarse)), -1, dtype=torch.int32)
        up = corner.new_full((8, len(self)), -1, dtype=torch.int32)
        down[corner, parent], up[corner, child] = child.int(), parent.int()
        return KernelMap(self, coarse, Table(down), Table(up), shrinks=True)


def _keys(cells: Tensor, shape: tuple[int, ...]) -> Tensor:
    keys = cells[:, 0]
    for axis, size in enumerate(shape[1:], 1):
        keys = torch.add(cells[:, axis], keys, alpha=size)
    return keys


def column_neighbours(keys: Tensor, lowest: list[int], size: int) -> Tensor:
    """The rows `(len(lowest) * size, M)` of `keys + lowest[c] + z`, for z up to `size`, or -1.

    The cells of a column have consecutive keys, so one search finds them all.
    """
    wanted = keys + keys.new_tensor(lowest)[:, None]
    rows = torch.searchsorted(keys, wanted, out_int32=True)
    padded, found = torch.cat([keys, keys[:1] - 2**62]), []
    for step in range(size):
        hit = padded[rows] == wanted + step
        found.append(torch.where(hit, rows, -1))
        rows = rows + hit
    return torch.stack(found, dim=1).flatten(0, 1)


@dataclass(frozen=True, eq=False)
class Voxels:
    """The grid of N points, and the way back to them."""

    grid: Grid
    inverse: Tensor
    """`(N,)`: each point's voxel, so that `values[inverse]` gives every point its voxel's value."""

    @cached_property
    def firsts(self) -> Tensor:
        """The row `(M,)` of each voxel's first point."""
        rows = torch.arange(len(self.inverse), device=self.inverse.device)
        lowest = rows.new_empty(len(self.grid))
        return lowest.scatter_reduce_(0, self.inverse, rows, "amin", include_self=False)

    @cached_property
    def counts(self) -> Tensor:
        """`(M,)`."""
        return self.inverse.bincount(minlength=len(self.grid))

    def members(self, rank: Tensor | int) -> Tensor:
        """The row `(M,)` of each voxel's point number `rank`, counting round and round."""
        return self._by_voxel[self.counts.cumsum(dim=0) - self.counts + rank % self.counts]

    @cached_property
    def _by_voxel(self) -> Tensor:
        return self.inverse.argsort(stable=True)


@torch.no_grad()
def voxelize(positions: Tensor, layout: Layout, size: float) -> Voxels:
    """Positions `(N, 3)` in cubes of edge `size`, one of which has a corner at the origin.

    The division is in float64, and each cloud's cells are then counted from its lowest.
    """
    cells = positions.new_empty((len(positions), 4), dtype=torch.int64)
    sizes = list(layout.sizes)
    for cloud, (points, own) in enumerate(
        zip(positions.split(sizes), cells.split(sizes), strict=True)
    ):
        own[:, 0] = cloud
        for axis in range(3):
            steps = (points[:, axis].double() / size).floor_()
            own[:, 1 + axis] = steps.sub_(steps.min()).clamp_(max=2**62)
    return Voxels(*Grid.of(cells))
