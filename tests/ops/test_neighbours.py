import math
import tracemalloc

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from pcbench.batch import Layout
from pcbench.ops import backends
from pcbench.ops.neighbours import farthest_points, interpolate, knn
from tests import textbook
from tests.helpers import DEVICES

pytestmark = pytest.mark.parametrize("device", DEVICES)


def on_line(*xs, device):
    return torch.tensor([[x, 0, 0] for x in xs], device=device).float(), Layout((len(xs),))


def per_cloud(function, layout, *packed):
    """The oracle's indices in each cloud, as rows of the batch."""
    starts = layout.offsets(torch.device("cpu"))
    return torch.cat([function(*own) + start for start, *own in zip(starts, *packed, strict=False)])


def test_sampling_starts_at_the_first_point(device):
    points, layout = on_line(*range(11), device=device)
    assert farthest_points(points, layout, Layout((3,))).tolist() == [0, 10, 5]


@pytest.mark.parametrize("sizes", [(200, 200), (1, 5000, 37)])
@pytest.mark.parametrize("spread", [2, 500], ids=["ties", "distinct"])
def test_sampling_equals_the_textbook_and_nests(device, sizes, spread):
    layout, points = Layout(sizes), torch.randint(spread, (sum(sizes), 3)).float()
    counts = layout.resized(lambda _: 30)
    expected = per_cloud(
        lambda own, n: textbook.farthest_points(own[None], n)[0],
        layout,
        points.split(list(sizes)),
        counts.sizes,
    )
    found = farthest_points(points.to(device), layout, counts).cpu()
    assert found.equal(expected)
    fewer = counts.resized(lambda _: 6)
    again = farthest_points(points[found].to(device), counts, fewer).cpu()
    assert again.equal(counts.firsts(fewer, again.device))


@pytest.mark.parametrize("sizes", [(130, 130), (1, 700, 5)])
@pytest.mark.parametrize(("width", "spread"), [(3, 2), (3, 300), (2, 9), (40, 2), (40, 30)])
@pytest.mark.parametrize("k", [1, 3, 20, 70])
@pytest.mark.parametrize("share", [math.inf, 0.3], ids=["knn", "ball"])
def test_search_equals_the_textbook(device, sizes, width, spread, k, share, monkeypatch):
    monkeypatch.setattr(backends, "_CACHE_BYTES", 20_000)
    layout, asked = Layout(sizes), Layout((17,) * len(sizes))
    points, queries = (
        torch.randint(spread, (sum(own.sizes), width)).float() for own in (layout, asked)
    )
    radius = share * spread * width**0.5 + 0.01
    expected = per_cloud(
        lambda own, wanted: textbook.nearest(own[None], wanted[None], k, radius)[0],
        layout,
        points.split(list(sizes)),
        queries.split(17),
    )
    assert (
        knn(points.to(device), layout, queries.to(device), asked, k, radius).cpu().equal(expected)
    )


def test_the_cap_keeps_the_nearest(device):
    points, origin = on_line(0.4, 0.1, 0.3, 0.2, device=device), on_line(0, device=device)
    assert knn(*points, *origin, 2, radius=0.5).tolist() == [[1, 3]]


def test_an_empty_ball_repeats_the_nearest_point(device):
    found = knn(
        *on_line(*range(5), device=device), *on_line(2, 1e6, device=device), 32, radius=1e-6
    )
    assert found.tolist() == [[2] * 32, [4] * 32]


@pytest.mark.parametrize("width", [3, 16])
@pytest.mark.parametrize("value", [math.nan, -math.nan, math.inf])
def test_indices_stay_in_their_cloud_whatever_the_values(device, width, value):
    points, layout = torch.randn(100, width, device=device), Layout((50, 50))
    points[50:], points[3] = value, value
    owners = layout.spread(torch.arange(2, device=device))
    assert (knn(points, layout, points, layout, 8) // 50 == owners[:, None]).all()
    assert (farthest_points(points[:, :3], layout, layout) // 50 == owners).all()


def test_interpolation_weighs_by_inverse_distance(device):
    values = torch.tensor([[10.0], [20], [30], [999]], device=device)
    found = interpolate(values, *on_line(1, 2, -4, 9, device=device), *on_line(0, 2, device=device))
    assert_close(found.cpu(), torch.tensor([[(10 + 20 / 2 + 30 / 4) / 1.75], [20]]))


@pytest.mark.parametrize("width", [3, 8])
def test_memory_does_not_grow_with_the_square(device, width):
    points, layout = torch.randn(8000, width, device=device), Layout((8000,))
    knn(points[:2], Layout((2,)), points[:2], Layout((2,)), 4)  # compiling allocates too
    largest = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            largest.append(getattr(result, "nbytes", 0))
            return result

    with Watch():
        points.clone()  # the first dispatch imports much of torch
        tracemalloc.start()
        knn(points, layout, points, layout, 4)
    largest.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert max(largest) < 10e6  # the full matrix would take 256 MB
