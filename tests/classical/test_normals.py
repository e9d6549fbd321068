import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.nn.functional import normalize

from pcbench.batch import Layout
from pcbench.ops import normals
from pcbench.ops.normals import estimate_normals


def of_one(points):
    return estimate_normals(points, Layout((len(points),)))


def test_they_are_the_least_eigenvectors_and_point_outwards():
    points = torch.randn(200, 3) + 50
    exact = points.double()
    near = exact[torch.cdist(exact, exact).argsort(dim=1)[:, :16]]
    near = near - near.mean(dim=1, keepdim=True)
    least = torch.linalg.eigh(near.mT @ near).eigenvectors[:, :, 0]
    least *= (least * (exact - exact.mean(dim=0))).sum(dim=1, keepdim=True).sign()
    torch.testing.assert_close(of_one(points), least.float(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [4, 300])
def test_they_turn_with_the_cloud(size):
    points = normalize(torch.randn(size, 3)) * torch.tensor([1.0, 0.6, 0.3])
    turn = torch.from_numpy(Rotation.random(random_state=1).as_matrix()).float()
    torch.testing.assert_close(of_one(points @ turn + 2), of_one(points) @ turn, rtol=0, atol=1e-3)


def test_the_tree_agrees_with_exhaustive_search(monkeypatch):
    points = torch.randn(500, 3)
    expected = of_one(points)
    monkeypatch.setattr(normals, "_EXHAUSTIVE_POINTS", 100)
    monkeypatch.setattr(normals, "_CHUNK_POINTS", 64)
    torch.testing.assert_close(of_one(points), expected)


def test_degenerate_clouds_in_a_ragged_batch_get_unit_normals():
    direction = torch.tensor([1.0, 2.0, 3.0])
    line, plane = torch.arange(9.0)[:, None] * direction, torch.randn(30, 3)
    plane[:, 1] = 0
    clouds = [torch.randn(1, 3), torch.randn(2, 3), torch.ones(20, 3), line, plane]
    found = estimate_normals(torch.cat(clouds), Layout(tuple(map(len, clouds))))
    torch.testing.assert_close(found.norm(dim=1), torch.ones(62))
    assert torch.equal(found, torch.cat([of_one(cloud) for cloud in clouds]))
    assert (of_one(line) @ direction).abs().max() < 1e-5
    torch.testing.assert_close(of_one(plane)[:, 1].abs(), torch.ones(30))
