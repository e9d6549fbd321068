import numpy as np
import pytest

from pcbench import Problem
from pcbench.runs.scores import Tallies, absent_classes, majority_accuracy
from tests.helpers import outcomes_of


def problem_of(classes):
    return Problem(classes=tuple(map(str, range(classes))))


def scores(truth, prediction, classes, problem=None, **columns):
    outcomes = outcomes_of(truth, prediction, classes, **columns)
    return Tallies.of(outcomes, problem or problem_of(classes)).scores()


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_absent_classes_are_left_out(classes):
    found = scores([0, 0, 1, 1], [0, 1, 1, 1], classes)
    assert (found["accuracy"], found["mean_class_accuracy"]) == (0.75, 0.75)
    assert found["miou"] == pytest.approx(7 / 12)


def test_a_class_that_is_only_predicted_counts_in_miou_alone():
    found = scores([0, 0, 1, 1], [0, 0, 1, 2], 4)
    assert (found["miou"], found["mean_class_accuracy"]) == (0.5, 0.75)
    assert absent_classes(outcomes_of([0, 1], [0, 2], 4).confusion, problem_of(4)) == ["2", "3"]


def test_scenes_are_pooled_not_averaged():
    truth = [0] * 4 + [1] * 4 + [0, 1]
    found = scores(truth, [*truth[:8], 1, 0], 2, sample=[0] * 8 + [1] * 2)
    assert found["miou"] == pytest.approx(2 / 3)


def test_part_miou_follows_the_convention():
    problem = Problem(
        task="part_segmentation",
        classes=("seat", "arm", "base", "shade"),
        categories=("chair", "lamp"),
        part_owners=(0, 0, 1, 1),
    )
    # A chair with no arm in truth or prediction (1), a chair at 1/2, and a lamp at 1/4.
    truth, prediction = [0, 0, 0, 1, 1, 2, 3], [0, 0, 0, 0, 1, 2, 2]
    sample = [0, 0, 1, 1, 1, 2, 2]
    found = scores(truth, prediction, 4, problem, sample=sample, labels=[0, 0, 1])
    assert (found["instance_miou"], found["class_miou"]) == pytest.approx((0.5833, 0.5), abs=1e-4)
    assert majority_accuracy(outcomes_of(truth, prediction, 4).confusion, problem) == 4 / 7


def test_worst_case_needs_every_repeat_right():
    columns = {"sample": [0, 1, 2, 0, 1, 2], "repeat": [0, 0, 0, 1, 1, 1]}
    found = scores([0] * 6, [0, 0, 1, 0, 1, 0], 2, **columns)
    assert (found["accuracy"], found["worst_case_accuracy"]) == pytest.approx((2 / 3, 1 / 3))


def test_calibration_error_weighs_each_bins_gap():
    confidence = np.array([0.95, 0.95, 0.95, 0.55])
    found = scores([0] * 4, [0, 0, 1, 0], 2, confidence=confidence)
    assert found["calibration_error"] == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.45)
