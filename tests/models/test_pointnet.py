import pytest
import torch
from torch.testing import assert_close

from pcbench import Clouds, Problem, create_model
from pcbench.models.layers import SegmentationHead
from pcbench.models.pointnet import orthogonality_penalty
from tests import textbook
from tests.helpers import randomise

FORTY = Problem(classes=tuple(map(str, range(40))))


@pytest.mark.parametrize(("tnet", "millions"), [(True, 3.47), (False, 0.82)])
def test_has_the_published_size(tnet, millions):
    model = create_model("pointnet", FORTY, tnet=tnet)
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize("tnet", [True, False])
def test_equals_the_textbook_in_training_and_evaluation(tnet):
    model = randomise(create_model("pointnet", FORTY, tnet=tnet, dropout=0)).double()
    oracle = textbook.PointNet(40, tnet, dropout=0).double().copy_weights(model)
    positions = torch.randn(6, 50, 3, dtype=torch.float64)
    ours, theirs = model.scores_and_penalty(Clouds.from_dense(positions)), oracle(positions)
    assert_close(ours, theirs)
    for scores, penalty in (ours, theirs):
        (scores.square().mean() + penalty).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in oracle.parameters()])
    assert_close(model.eval()(Clouds.from_dense(positions)), oracle.eval()(positions)[0])


def test_orthogonality_penalty_is_the_papers():
    quarter_turn = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    assert orthogonality_penalty(quarter_turn[None]) == 0
    assert orthogonality_penalty(2 * torch.eye(3)[None]) == 27


def test_penalty_follows_its_weight():
    clouds, penalties = Clouds.from_dense(torch.randn(4, 16, 3)), []
    for weight in (0.001, 0.003):
        torch.manual_seed(0)
        model = randomise(create_model("pointnet", FORTY, orthogonality=weight))
        penalties.append(model.scores_and_penalty(clouds)[1].item())
    assert penalties[0] > 0 and penalties[1] == pytest.approx(3 * penalties[0])


def test_segmentation_head_equals_one_linear_over_both_inputs():
    head, layout = SegmentationHead(4, 6, [8, 5], 3), Clouds.from_dense(torch.zeros(2, 9, 3)).layout
    rows, summary = torch.randn(18, 4), torch.randn(2, 6)
    weight = torch.cat([head.from_point.weight, head.from_summary.weight], dim=1)
    joined = torch.cat([rows, summary.repeat_interleave(9, dim=0)], dim=1) @ weight.T
    assert_close(head(rows, summary, layout), head.output(head.hidden(head.norm(joined).relu())))
