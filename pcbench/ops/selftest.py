"""Each fast kernel against plain PyTorch in float64, on the machine at hand."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from pcbench.batch import Layout
from pcbench.ops.backends import has_triton
from pcbench.ops.edges import edge_max
from pcbench.ops.neighbours import farthest_points, knn
from pcbench.ops.pooling import pooled_linear
from pcbench.ops.sparse import choose_backend, sparse_conv
from pcbench.ops.voxels import voxelize

TOLERANCE = 5e-3
"""Of the largest value. A GPU may multiply float32 with a 10-bit mantissa."""

Pairs = list[tuple[Tensor, Tensor]]
"""What a kernel gave, and what it should have."""


@dataclass(frozen=True)
class Agreement:
    op: str
    backend: str
    error: float
    """The largest difference in outputs and gradients, relative to the largest value."""
    crash: str = ""

    @property
    def agrees(self) -> bool:
        return self.error <= TOLERANCE


def compare_kernels(device: torch.device) -> Iterator[Agreement]:
    triton = has_triton(device)
    searching = "triton" if triton else "numba"
    checks: list[tuple[str, str, Callable[[torch.device], Pairs]]] = [
        ("pooling", "triton" if triton else "torch", _pooling),
        ("edges", searching, _edges),
        ("neighbours", searching, _neighbours),
        ("sampling", searching, _sampling),
        ("sparse convolution", choose_backend("auto", device), _sparse),
    ]
    for op, backend, check in checks:
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                error, crash = max(_difference(*pair) for pair in check(device)), ""
        except Exception as failure:  # a compiler or a driver can fail in any way
            error, crash = math.inf, f"{type(failure).__name__}: {failure}"
        yield Agreement(op, backend, error, crash)


def _difference(found: Tensor, wanted: Tensor) -> float:
    gap = (found.detach().cpu() - wanted.detach()).abs().max().item()
    if wanted.is_floating_point():
        gap /= wanted.detach().abs().max().item()
    return math.inf if math.isnan(gap) else gap


def _whole(*shape: int) -> Tensor:
    """Small whole numbers: products are exact in any precision, so the same points win."""
    return torch.randint(-8, 9, shape).float()


def _with_gradients(
    fast: Callable[..., Tensor],
    plain: Callable[..., Tensor],
    inputs: Sequence[Tensor],
    device: torch.device,
) -> Pairs:
    ours = [values.to(device, copy=True).requires_grad_() for values in inputs]
    theirs = [values.double().requires_grad_() for values in inputs]
    found, wanted = fast(*ours), plain(*theirs)
    upstream = torch.randn_like(wanted)
    gradients = (
        torch.autograd.grad(found, ours, upstream.to(found)),
        torch.autograd.grad(wanted, theirs, upstream),
    )
    return [(found, wanted), *zip(*gradients, strict=True)]


def _pooling(device: torch.device) -> Pairs:
    layout, linear, weight = Layout((200, 57, 130)), nn.Linear(64, 128, bias=False), _whole(128, 64)
    linear.weight.data = weight.to(device)

    def fast(rows: Tensor) -> Tensor:
        return pooled_linear(rows, layout, linear, nn.BatchNorm1d(128).to(device))

    def plain(rows: Tensor) -> Tensor:
        clouds = nn.BatchNorm1d(128).double()(rows @ weight.double().T).split(list(layout.sizes))
        return torch.stack([cloud.max(dim=0).values for cloud in clouds])

    return _with_gradients(fast, plain, [_whole(sum(layout.sizes), 64)], device)


def _edges(device: torch.device) -> Pairs:
    graph = torch.randint(300, (200, 12))

    def fast(source: Tensor, target: Tensor) -> Tensor:
        return edge_max(source, target, graph.to(device), nn.BatchNorm1d(64).to(device))

    def plain(source: Tensor, target: Tensor) -> Tensor:
        edges = source[graph] + target[:, None]
        return nn.BatchNorm1d(64).double()(edges.flatten(0, 1)).view_as(edges).max(dim=1).values

    return _with_gradients(fast, plain, [torch.randn(300, 64), torch.randn(200, 64)], device)


def _neighbours(device: torch.device) -> Pairs:
    layout, pairs = Layout((300, 150)), []
    for width in (3, 64):
        points = _whole(450, width)
        wanted = [
            (cloud[:, None] - cloud).square().sum(dim=2).argsort(stable=True)[:, :16] + start
            for start, cloud in ((0, points[:300]), (300, points[300:]))
        ]
        found = knn(points.to(device), layout, points.to(device), layout, 16)
        pairs.append((found, torch.cat(wanted)))
    return pairs


def _sampling(device: torch.device) -> Pairs:
    points, rows = _whole(500, 3), [0]
    nearest = torch.full((500,), math.inf)
    while len(rows) < 64:
        nearest = nearest.minimum((points - points[rows[-1]]).square().sum(dim=1))
        rows.append(int(nearest.argmax()))
    return [(farthest_points(points.to(device), Layout((500,)), Layout((64,))), torch.tensor(rows))]


def _sparse(device: torch.device) -> Pairs:
    positions, layout = torch.rand(2000, 3), Layout((1200, 800))
    maps = []
    for place in (device, torch.device("cpu")):
        grid = voxelize(positions.to(place), layout, 0.08).grid
        maps.append((grid.neighbours(3), grid.halved(), grid.halved().opposite))
    pairs = []
    for ours, theirs in zip(*maps, strict=True):
        inputs = torch.randn(len(ours.source), 32), torch.randn(len(ours.table.rows), 32, 64)
        fast = partial(sparse_conv, kernel_map=ours)
        plain = partial(sparse_conv, kernel_map=theirs, backend="torch")
        pairs += _with_gradients(fast, plain, inputs, device)
    return pairs
