import numpy as np
import pytest
from scipy import stats

from pcbench import Problem
from pcbench.runs.scores import Tallies
from pcbench.runs.statistics import Scored, gap_over_seeds, holm, mean_and_deviation, paired_test
from tests.helpers import outcomes_of

THREE = Problem(classes=("a", "b", "c"))
PARTS = Problem(
    task="part_segmentation", classes=("a", "b", "c"), categories=("x",), part_owners=(0, 0, 0)
)


def simulate(random, clouds, accuracy, points=1):
    """With several points to a cloud, they err together: each cloud has its own accuracy."""
    own = random.beta(4 * accuracy, 4 * (1 - accuracy), clouds).repeat(points)
    truth = random.choice(3, len(own), p=[0.5, 0.3, 0.2])
    prediction = np.where(random.random(len(own)) < own, truth, (truth + 1) % 3)
    confidence = np.full(len(own), accuracy - 0.1)
    return outcomes_of(
        truth, prediction, 3, np.arange(clouds).repeat(points), confidence=confidence
    )


@pytest.mark.parametrize(
    ("problem", "clouds", "accuracy", "points"),
    [(THREE, 200, 0.8, 1), (THREE, 100, 0.97, 1), (PARTS, 40, 0.8, 50)],
)
def test_intervals_cover_at_their_nominal_rate(problem, clouds, accuracy, points):
    random = np.random.default_rng(0)
    true = Tallies.of(simulate(random, 1_000_000 // points, accuracy, points), problem).scores()
    rows = [Scored.of(simulate(random, clouds, accuracy, points), problem).row for _ in range(600)]
    for score, value in true.items():
        covered = np.mean([row[f"{score}_low"] <= value <= row[f"{score}_high"] for row in rows])
        # The calibration error is bounded rather than estimated, so it may cover more.
        assert 0.92 <= covered <= (1 if score == "calibration_error" else 0.98), (score, covered)


def test_a_perfect_score_still_has_an_interval():
    row = Scored.of(outcomes_of([0] * 100, [0] * 100, 3), THREE).row
    assert (row["accuracy_low"], row["accuracy_high"]) == pytest.approx((0.963, 1), abs=1e-3)
    alone = Scored.of(outcomes_of([0], [0], 3), THREE).row
    assert (alone["accuracy_low"], alone["accuracy_high"], alone["n"]) == (0, 1, 1)


def test_seeds_give_a_mean_and_a_sample_deviation():
    assert mean_and_deviation([0.88, 0.89, 0.90]) == pytest.approx((0.89, 0.01))
    assert mean_and_deviation([0.88]) == (0.88, None)


def test_the_paired_test_is_mcnemars_for_accuracy():
    truth = [0] * 100
    first = Tallies.of(outcomes_of(truth, [1] * 10 + [0] * 90, 3), THREE)
    second = Tallies.of(outcomes_of(truth, [0] * 2 + [1] * 18 + [0] * 80, 3), THREE)
    exact = stats.binomtest(2, 12).pvalue
    assert paired_test(first, second, "accuracy") == pytest.approx(exact)
    assert paired_test(first, second, "mean_class_accuracy") == pytest.approx(exact, abs=0.01)
    assert paired_test(first, first, "accuracy") == paired_test(first, first, "miou") == 1


def test_the_paired_test_keeps_its_error_rate_and_finds_real_gaps():
    random = np.random.default_rng(0)

    def p_value(other_accuracy):
        pair = [Tallies.of(simulate(random, 40, a, 30), PARTS) for a in (0.8, other_accuracy)]
        return paired_test(*pair, "instance_miou")

    assert np.mean([p_value(0.8) < 0.05 for _ in range(200)]) == pytest.approx(0.05, abs=0.035)
    assert p_value(0.5) < 0.01


def test_gaps_over_seeds_allow_for_both_kinds_of_noise():
    first, second = [0.88, 0.89, 0.90], [0.85, 0.86, 0.88]
    welch = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert gap_over_seeds(first, second, 0, 2468) == pytest.approx(welch)
    assert gap_over_seeds(first, second, 0.05**2, 100) > 0.5


def test_holm():
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
