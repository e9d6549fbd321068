import numpy as np
import pytest

from pcbench.runs.summaries import DGCNN, summarise_corruptions, summarise_curves
from pcbench.runs.sweeps import Axis


def observed(values):
    """Scores whose two resamples are the same."""
    return np.repeat(np.array(values, float)[..., None], 3, axis=-1)


def curve(axis, scores, clean):
    rows = [{axis.name: level, "n": 100} for level in axis.levels]
    return summarise_curves([axis], rows, observed(scores), observed(clean))


def test_mce_reproduces_the_published_vector():
    rows = [{"corruption": name, "n": 2468} for name in DGCNN.corrupted]
    scores = observed([0.911, 0.567, 0.891, 0.886, 0.873, 0.912, 0.919])
    assert round(summarise_corruptions(rows, scores, observed(0.931), DGCNN)["mce"], 3) == 0.641
    itself = summarise_corruptions(
        rows, observed([*DGCNN.corrupted.values()]), observed(0.926), DGCNN
    )
    assert (itself["mce"], itself["relative_mce"]) == pytest.approx((1, 1))


def test_without_a_baseline_there_is_only_the_mean_error():
    rows = [{"corruption": name, "n": 10} for name in "aabb"]
    summary = summarise_corruptions(rows, 1 - observed([0.1, 0.3, 0.2, 0.6]), observed(1), None)
    assert summary["mean_error"] == pytest.approx(0.3) and "mce" not in summary


def test_area_and_drops_along_a_rising_axis():
    summary = curve(Axis(name="r", levels=(30, 0, 10), identity=0), [0.7, 0.9, 0.9], 0.9)
    assert summary["r/auc"] == pytest.approx((10 * 0.9 + 20 * 0.8) / 30)
    assert (summary["r/level_at_drop_5"], summary["r/level_at_drop_10"]) == pytest.approx((15, 20))


def test_points_fall_on_a_log_scale_and_may_never_drop():
    axis = Axis(name="p", levels=(16, 64, 256, 1024), identity=256, logarithmic=True)
    summary = curve(axis, [0.82, 0.88, 0.9, 0.1], 0.9)
    assert summary["p/auc"] == pytest.approx((0.85 + 0.89 + 0.5) / 3)
    assert summary["p/level_at_drop_5"] == pytest.approx(32)
    assert summary["p/level_at_drop_10"] is None
