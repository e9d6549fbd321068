import pytest
import torch
from torch.testing import assert_close

from pcbench import Clouds, Problem, create_model
from pcbench.models.layers import JoinedMlp
from pcbench.models.pointnet import orthogonality_penalty
from tests.helpers import randomise

FORTY = Problem(classes=tuple(map(str, range(40))))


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


def test_a_joined_mlp_equals_one_linear_over_both_inputs():
    joined, layout = JoinedMlp(4, 6, [8, 5]), Clouds.from_dense(torch.zeros(2, 9, 3)).layout
    rows, summary = torch.randn(18, 4), torch.randn(2, 6)
    weight = torch.cat([joined.from_point.weight, joined.from_summary.weight], dim=1)
    first = torch.cat([rows, summary.repeat_interleave(9, dim=0)], dim=1) @ weight.T
    assert_close(joined(rows, summary, layout), joined.hidden(joined.norm(first).relu()))
