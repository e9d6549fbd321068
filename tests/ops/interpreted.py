"""The Triton kernels against the CPU's. Run with TRITON_INTERPRET=1; small integers tie often."""

import math

import torch
from torch.testing import assert_close

from pcbench.batch import Layout
from pcbench.ops import (
    edges_cpu,
    edges_kernel,
    neighbours_cpu,
    neighbours_kernel,
    pooling,
    pooling_kernel,
    sparse_kernel,
    sparse_plain,
)
from pcbench.ops.voxels import Grid


def integers(*shape):
    return torch.randint(-2, 3, shape).float()


def check_pooling():
    for sizes, width, channels in [((70, 1, 33), 5, 40), ((64, 64), 16, 32)]:
        rows, weight, layout = integers(sum(sizes), width), integers(channels, width), Layout(sizes)
        offsets = layout.offsets(rows.device)
        found = pooling_kernel.linear_max(rows, weight, offsets)
        assert_close(found, pooling.linear_max(rows, weight, layout), rtol=0, atol=0)
    _, places = pooling_kernel.linear_max(rows * torch.nan, weight, offsets)
    assert places.min() >= 0 and places.max() < 64


def check_sampling():
    arguments = integers(4200, 3), Layout((1, 4150, 49)), Layout((1, 6, 9))
    assert neighbours_kernel.farthest_points(*arguments).equal(
        neighbours_cpu.farthest_points(*arguments)
    )


def check_search():
    for size, width, k, reach in [(300, 3, 5, math.inf), (20, 3, 8, 2.5), (140, 40, 3, math.inf)]:
        arguments = integers(size + 2, width), Layout((size, 2)), integers(6, width), Layout((5, 1))
        found = neighbours_kernel.knn(*arguments, k, reach)
        assert found.equal(neighbours_cpu.knn(*arguments, k, reach))


def check_edges():
    graph = integers(30, 70), integers(19, 70), torch.randint(30, (19, 4))
    sign = integers(70).sign()
    gathered = edges_kernel.gather(*graph, sign)
    assert_close(gathered, edges_cpu.gather(*graph, sign))
    arguments = *graph, gathered[1], integers(19, 70), integers(70), integers(70)
    assert_close(edges_kernel.scatter(*arguments), edges_cpu.scatter(*arguments))


def check_sparse_convolution():
    grid, _ = Grid.of((torch.rand(2, 4, 4, 4) < 0.4).nonzero())
    maps = grid.neighbours(3), grid.halved(), grid.halved().opposite, grid.neighbours(5)
    for pairs, inputs, outputs in zip(maps, (5, 40, 3, 1), (7, 70, 16, 2), strict=True):
        rows, table = integers(len(pairs.source), inputs), pairs.table
        weight, other = (
            integers(len(table.rows), inputs, outputs),
            integers(len(pairs.target), outputs),
        )
        for name, arguments in (
            ("convolve", (rows, weight, table)),
            ("convolve", (rows, weight, table, integers(outputs), other, True)),
            ("weight_gradient", (rows, other, table)),
        ):
            found = getattr(sparse_kernel, name)(*arguments)
            assert found.equal(getattr(sparse_plain, name)(*arguments))


if __name__ == "__main__":
    torch.manual_seed(0)
    for check in (
        check_pooling,
        check_sampling,
        check_search,
        check_edges,
        check_sparse_convolution,
    ):
        check()
