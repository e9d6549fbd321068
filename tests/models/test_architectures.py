import pytest
import torch
from torch.testing import assert_close

from pcbench import Clouds, Problem, create_model
from pcbench.data.shapenetpart import CATEGORIES
from tests import textbook
from tests.helpers import randomise

FORTY = Problem(classes=tuple(map(str, range(40))))
PARTS = Problem.of_parts({name: list(map(str, range(n))) for name, (_, n) in CATEGORIES.items()})
ROOMS = Problem(task="scene_segmentation", classes=FORTY.classes[:13])
XL = {"width": 64, "depths": (3, 6, 3, 3), "stage_layers": 1}


@pytest.mark.parametrize(
    ("name", "problem", "arguments", "millions"),
    [
        ("pointnet", FORTY, {}, 3.47),
        ("pointnet", FORTY, {"tnet": False}, 0.82),
        ("pointnet2", FORTY, {}, 1.48),
        ("dgcnn", FORTY, {}, 1.81),
        ("dgcnn", PARTS, {}, 1.46),
        ("pointnext", FORTY, {}, 1.37),
        ("pointnext", FORTY, {"width": 64}, 4.53),
        ("pointnext", PARTS, {}, 0.98),
        ("pointnext", ROOMS, {}, 0.8),
        ("pointnext", ROOMS, XL, 41.6),
    ],
)
def test_has_the_published_size(name, problem, arguments, millions):
    """To within the biases that BatchNorm makes redundant, and the papers' rounding."""
    with torch.device("meta"):
        model = create_model(name, problem, **arguments)
    count = sum(parameter.numel() for parameter in model.parameters())
    assert count / 1e6 == pytest.approx(millions, rel=0.003, abs=0.011)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [*((name, {}) for name in textbook.CLASSIFIERS), ("pointnet", {"tnet": False})],
)
def test_equals_the_textbook_in_training_and_evaluation(name, arguments):
    model = randomise(create_model(name, FORTY, dropout=0, **arguments)).double()
    oracle = textbook.CLASSIFIERS[name](40, dropout=0, **arguments).double().copy_weights(model)
    positions = 0.3 * torch.randn(3, 140, 3).double()
    ours, theirs = model.scores_and_penalty(Clouds.from_dense(positions)), oracle(positions)
    assert_close(ours, theirs)
    for scores, penalty in (ours, theirs):
        (scores.square().mean() + penalty).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in oracle.parameters()])
    assert_close(model.eval()(Clouds.from_dense(positions)), oracle.eval()(positions)[0])


def test_inverted_residual_blocks_take_part():
    model = create_model("pointnext", ROOMS, **XL | {"width": 4})
    model(Clouds.from_dense(torch.rand(2, 600, 3))).square().sum().backward()
    assert all(
        block.local.first.weight.grad.any() for stage in model.stages for block in stage.blocks
    )
