import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pcbench.ops import backends
from pcbench.ops.edges import edge_activations, edge_max
from tests.helpers import DEVICES


def all_edges(source, target, neighbours, norm):
    return norm((source[neighbours] + target[:, None]).flatten(0, 1))


PAIRS = {
    "max": (edge_max, lambda *a: all_edges(*a).unflatten(0, a[2].shape).max(dim=1).values),
    "relu": (lambda *a: edge_activations(*a, 0.0), lambda *a: all_edges(*a).relu()),
    "leaky": (lambda *a: edge_activations(*a, 0.2), lambda *a: nn.LeakyReLU(0.2)(all_edges(*a))),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("k", "width"), [(1, 3), (6, 37)])
def test_equals_the_layer_on_every_edge(device, pair, training, k, width, monkeypatch):
    monkeypatch.setattr(backends, "_CACHE_BYTES", 4000)
    dtype, tolerance = (torch.float64, 1e-10) if device == "cpu" else (torch.float32, 1e-3)
    norm = nn.BatchNorm1d(width).to(device, dtype).train(training)
    with torch.no_grad():
        norm.weight.normal_()[::5] = 0
        norm.bias.normal_()
    ends = [torch.randn(rows, width, device=device, dtype=dtype) + 3 for rows in (30, 19)]
    neighbours = torch.randint(30, (19, k), device=device)

    def results(function):
        own, inputs = copy.deepcopy(norm), [end.clone().requires_grad_() for end in ends]
        output = function(*inputs, neighbours, own)
        output.sin().sum().backward()
        return [output, *(t.grad for t in (*inputs, *own.parameters())), *own.buffers()]

    assert_close(*map(results, PAIRS[pair]), rtol=0, atol=tolerance)
