import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from pcbench import Clouds, InputError, Problem, create_model
from pcbench.errors import DivergedError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.runs.scores import Tallies
from pcbench.transforms.geometry import Jitter
from tests.helpers import DEVICES, randomise

CLASSES = Problem(classes=("a", "b", "c"))
SCENES = Problem(task="scene_segmentation", classes=("a", "b", "c"))


def echo(problem):
    """A model that answers whatever a point's x says."""
    return lambda c: (
        5.0 * one_hot((c.positions if problem.per_point else c.dense[:, 0])[:, 0].long(), 3)
    )


def saying(answers):
    return torch.tensor(answers).float()[..., None].expand(-1, -1, 3)


def test_the_last_partial_batch_counts():
    clouds = Clouds.from_dense(saying([[0], [0], [0], [0], [1]]))
    outcomes = Evaluator(echo(CLASSES), CLASSES, EvaluationSettings(batch_points=4 * 256)).evaluate(
        clouds
    )
    assert Tallies.of(outcomes, CLASSES).scores()["accuracy"] == 0.8
    assert outcomes.confusion.dtype == np.int64 and outcomes.confusion[0].tolist() == [4, 1, 0]
    assert outcomes.prediction.tolist() == [0, 0, 0, 0, 1]
    assert outcomes.confidence == pytest.approx(np.exp(5) / (np.exp(5) + 2), abs=1e-6)


def test_ignored_points_are_not_scored():
    clouds = Clouds.from_dense(
        saying([[1, 1, 2], [0, 0, 0]]), labels=torch.tensor([[-1, 1, 2], [-1] * 3])
    )
    outcomes = Evaluator(echo(SCENES), SCENES).evaluate(clouds)
    assert (Tallies.of(outcomes, SCENES).scores()["miou"], outcomes.confusion.sum()) == (1, 2)


def test_only_the_true_categorys_parts_compete():
    problem = Problem(
        task="part_segmentation",
        classes=("a", "b", "c"),
        categories=("x", "y"),
        part_owners=(0, 1, 1),
    )
    clouds = Clouds.from_dense(
        torch.zeros(2, 1, 3), torch.tensor([0, 1]), labels=torch.tensor([[0], [2]])
    )
    outcomes = Evaluator(lambda c: torch.tensor([[1.0, 2, 3]] * len(c)), problem).evaluate(clouds)
    assert outcomes.prediction.tolist() == [0, 2]


@pytest.mark.parametrize("label", [3, 7, -2])
def test_a_label_out_of_range_is_refused(label):
    with pytest.raises(InputError, match="outside 0 to 2"):
        Evaluator(echo(CLASSES), CLASSES).evaluate(
            Clouds.from_dense(saying([[0]]), torch.tensor([label]))
        )


def test_scores_of_another_shape_or_nan_are_refused():
    clouds = Clouds.from_dense(saying([[0]]))
    with pytest.raises(InputError, match=r"shape \(1, 5\), not \(1, 3\)"):
        Evaluator(lambda _: torch.zeros(1, 5), CLASSES).evaluate(clouds)
    with pytest.raises(DivergedError, match="NaN"):
        Evaluator(lambda _: torch.full((1, 3), torch.nan), CLASSES).evaluate(clouds)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("problem", [CLASSES, SCENES], ids=["clouds", "points"])
def test_batching_and_order_change_no_count(problem, device):
    model = randomise(create_model("pointnet", problem, tnet=False)).to(device)
    clouds = Clouds.from_dense(
        torch.randn(9, 32, 3), torch.arange(9) % 3, labels=torch.randint(3, (9, 32))
    )

    def confusion(clouds, batch_points):
        evaluator = Evaluator(model, problem, EvaluationSettings(batch_points=batch_points))
        return evaluator.evaluate(clouds, {"noise": Jitter(level=1)}, repeats=2).confusion.tolist()

    assert (
        confusion(clouds, 1)
        == confusion(clouds, 1030)
        == confusion(clouds[torch.randperm(9)], None)
    )
    assert model.training  # as it was handed over


def test_votes_average_the_cloud_and_stretched_copies():
    clouds, seen = Clouds.from_dense(torch.randn(2, 8, 3)), []

    def model(batch):
        seen.append(batch.dense)
        return 3.0 * one_hot(torch.tensor([min(len(seen), 2)] * 2), 3)  # class 1, then always 2

    prediction, confidence = Evaluator(model, CLASSES, EvaluationSettings(votes=3)).predict(clouds)
    assert prediction.tolist() == [2, 2]
    assert confidence == pytest.approx(torch.tensor([0.0, 1, 2]).softmax(0)[2].item())
    assert seen[0].equal(clouds.dense) and len(torch.stack(seen).unique(dim=0)) == 3
