import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pcbench.batch import Layout
from pcbench.ops import backends
from pcbench.ops.pooling import linear_max, pooled_linear
from tests.helpers import DEVICES

SIZES = [(40, 40, 40), (33, 1, 70), (1, 1), (301,)]


def textbook(rows, layout, linear, norm):
    clouds = norm(linear(rows)).split(list(layout.sizes))
    return torch.stack([cloud.max(dim=0).values for cloud in clouds])


def layer(inputs, outputs, bias=False, momentum=0.1):
    modules = nn.ModuleList(
        [nn.Linear(inputs, outputs, bias), nn.BatchNorm1d(outputs, momentum=momentum)]
    )
    with torch.no_grad():
        modules[1].weight.normal_()[::5] = 0  # positive, negative and zero weights
        modules[1].bias.normal_()
    return modules


def results(function, rows, layout, modules, upstream):
    modules, rows = copy.deepcopy(modules), rows.clone().requires_grad_()
    function(rows, layout, *modules)  # so that the running statistics are not the initial ones
    output = function(rows, layout, *modules)
    output.backward(upstream.to(output.dtype))
    return [output, rows.grad, *(p.grad for p in modules.parameters()), *modules.buffers()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("bias", "momentum"), [(False, 0.1), (True, None)])
@pytest.mark.parametrize("chunk_bytes", [1 << 22, 3000])
def test_equals_linear_batchnorm_max(
    device, sizes, training, bias, momentum, chunk_bytes, monkeypatch
):
    monkeypatch.setattr(backends, "_CACHE_BYTES", chunk_bytes)
    modules = layer(7, 21, bias, momentum).to(device, torch.float64).train(training)
    # On a binary grid products are exact, so that repeated rows tie whatever the summing order.
    modules[0].weight.data = (modules[0].weight.data * 2**20).round() / 2**20
    rows = (
        torch.randn(sum(sizes), 7, dtype=torch.float64, device=device) * 1024
    ).round() / 1024 + 3
    rows[len(rows) // 2 :: 2] = rows[-1].clone()
    arguments = rows, Layout(sizes), modules, torch.randn(len(sizes), 21, device=device)
    assert_close(
        results(pooled_linear, *arguments), results(textbook, *arguments), rtol=0, atol=1e-10
    )


@pytest.mark.parametrize("device", DEVICES)
def test_float32_survives_a_large_mean(device):
    modules, layout = layer(128, 64).to(device), Layout((1024,) * 4)
    rows = torch.randn(4096, 128, device=device) + 100
    expected = textbook(rows.double(), layout, *copy.deepcopy(modules).double())
    assert_close(pooled_linear(rows, layout, *modules).double(), expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_as_near_the_truth_as_the_textbook(device):
    modules, layout = layer(128, 256).to(device), Layout((512,) * 8)
    arguments = torch.randn(4096, 128, device=device).relu(), layout, modules
    upstream = torch.randn(8, 256, device=device)

    def in_bfloat16(function):
        return torch.autocast(device, torch.bfloat16)(function)

    exact = results(textbook, *arguments, upstream)
    ours, theirs = (
        results(in_bfloat16(f), *arguments, upstream) for f in (pooled_linear, textbook)
    )
    for truth, our, their in list(zip(exact, ours, theirs, strict=True))[:4]:
        assert (our - truth).norm() < 1.5 * (their - truth).norm() + 0.01 * truth.norm()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_ties_go_to_the_first_point(device, dtype):
    rows = torch.randint(-1, 2, (3 * 2500, 16), device=device).to(dtype)
    weight = torch.randint(-1, 2, (1024, 16), device=device).to(dtype)
    expected = (rows.float() @ weight.float().T).view(3, 2500, -1).max(dim=1)
    peaks, places = linear_max(rows, weight, Layout((2500,) * 3))
    assert peaks.float().equal(expected.values) and places.equal(expected.indices)
