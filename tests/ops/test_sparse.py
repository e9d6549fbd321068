"""Every backend against dense convolution at the active sites."""

from importlib.util import find_spec

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from pcbench import InputError
from pcbench.batch import Layout
from pcbench.ops import backends, voxels
from pcbench.ops.sparse import sparse_conv
from pcbench.ops.voxels import Grid, voxelize

SIDE = 8
with_spconv = pytest.mark.skipif(not find_spec("spconv"), reason="needs spconv")
BACKENDS = [
    ("torch", "cpu"),
    ("numba", "cpu"),
    pytest.param("spconv", "cpu", marks=with_spconv),
    pytest.param("torch", "cuda", marks=pytest.mark.gpu),
    pytest.param("triton", "cuda", marks=pytest.mark.gpu),
    pytest.param("spconv", "cuda", marks=[pytest.mark.gpu, with_spconv]),
]


def kernel_map(kind, device="cpu"):
    grid, _ = Grid.of((torch.rand(2, SIDE, SIDE, SIDE) < 0.3).nonzero().to(device))
    if kind in (3, 5):
        return grid.neighbours(kind)
    return grid.halved() if kind == "strided" else grid.halved().opposite


def dense_conv(rows, weight, pairs, kind):
    size, side = round(len(weight) ** (1 / 3)), SIDE // 2 if kind == "inverse" else SIDE
    volume = rows.new_zeros(2, side, side, side, rows.shape[1])
    volume = volume.index_put(tuple(pairs.source.cells.T), rows).movedim(-1, 1)
    kernel = weight.unflatten(0, (size,) * 3)
    if kind == "inverse":
        out = functional.conv_transpose3d(volume, kernel.permute(3, 4, 0, 1, 2), stride=2)
    else:
        options = {"stride": 2} if kind == "strided" else {"padding": size // 2}
        out = functional.conv3d(volume, kernel.permute(4, 3, 0, 1, 2), **options)
    return out.movedim(1, -1)[tuple(pairs.target.cells.T)]


@pytest.mark.parametrize(("backend", "device"), BACKENDS)
@pytest.mark.parametrize("kind", [3, 5, "strided", "inverse"])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 5), (33, 40)])
def test_equals_dense_convolution(backend, device, kind, inputs, outputs, one_thread):
    pairs = kernel_map(kind, device)
    rows = torch.randn(len(pairs.source), inputs, device=device, requires_grad=True)
    weight = torch.randn(len(pairs.table.rows), inputs, outputs, device=device, requires_grad=True)
    expected = dense_conv(rows.double(), weight.double(), pairs, kind).float()
    found = sparse_conv(rows, weight, pairs, backend)
    assert_close(found, expected, rtol=1e-4, atol=1e-3)
    with torch.no_grad():
        shift, residual = torch.randn_like(expected[0]), torch.randn_like(expected)
        fused = sparse_conv(rows, weight, pairs, backend, shift=shift, residual=residual, relu=True)
        assert_close(fused, (expected + shift + residual).relu(), rtol=1e-4, atol=1e-3)
    if (backend, device) != (
        "spconv",
        "cpu",
    ):  # its CPU build asks for a CUDA stream on the way back
        gradients = (
            torch.autograd.grad(out, (rows, weight), residual) for out in (found, expected)
        )
        assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_threads_share_many_rows():
    pairs = Grid.of((torch.rand(1, 50, 50, 10) < 0.4).nonzero())[0].neighbours(3)
    inputs = torch.randn(len(pairs.source), 7), torch.randn(27, 7, 9)
    inputs = [values.requires_grad_() for values in inputs]
    plain, fast = (sparse_conv(*inputs, pairs, backend) for backend in ("torch", "numba"))
    gradients = (torch.autograd.grad(out, inputs, plain.detach()) for out in (plain, fast))
    assert_close(fast, plain, rtol=1e-4, atol=1e-4)
    assert_close(*gradients, rtol=1e-4, atol=0.05)


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_cover_the_range_once_and_pass_errors_on(openmp, monkeypatch):
    if not openmp:
        monkeypatch.setattr(backends, "_openmp", lambda: None)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    for count, grain in ((0, 0), (2, 0), (100, 0), (100, 7)):
        seen = []
        backends.in_threads(lambda a, b, out: out.extend(range(a, b)), count, seen, grain=grain)
        assert sorted(seen) == list(range(count))
    with pytest.raises(ZeroDivisionError):
        backends.in_threads(lambda start, _: 1 / start, 9)


def test_the_search_in_plain_pytorch_finds_the_same_neighbours(monkeypatch):
    found = kernel_map(5)
    monkeypatch.setattr("pcbench.ops.sparse_cpu.column_neighbours", voxels.column_neighbours)
    assert (
        Grid(found.source.keys, found.source.shape).neighbours(5).table.rows.equal(found.table.rows)
    )


def test_backends_that_cannot_run_are_refused(monkeypatch):
    pairs = kernel_map(3)
    arguments = torch.ones(len(pairs.source), 1), torch.ones(27, 1, 1), pairs
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    for backend, message in (("triton", "cannot run on this cpu"), ("spconv", "wrong numbers")):
        with pytest.raises(InputError, match=message):
            sparse_conv(*arguments, backend)


@pytest.mark.parametrize("offset", [0.0, -3.0, 5_400_000.0])
def test_voxels_are_exact_wherever_the_scene_lies(offset):
    cells = torch.randint(-4, 4, (600, 3))
    positions = offset + 0.02 * (cells + 0.05 + 0.9 * torch.rand(600, 3, dtype=torch.float64))
    found = voxelize(positions, Layout((400, 200)), 0.02)
    cloud = (torch.arange(600) >= 400).long()[:, None]
    assert found.inverse.equal(torch.cat([cloud, cells], 1).unique(dim=0, return_inverse=True)[1])
    assert found.inverse[found.firsts].equal(torch.arange(len(found.grid)))
    assert (found.firsts[found.inverse] <= torch.arange(600)).all()
    assert found.inverse[found.members(3)].equal(torch.arange(len(found.grid)))


def test_a_scene_too_wide_to_number_is_refused():
    with pytest.raises(InputError, match="stray"):
        voxelize(torch.tensor([[0.0, 0, 0], [1e9, 1e9, 1e9]]), Layout((2,)), 0.02)
