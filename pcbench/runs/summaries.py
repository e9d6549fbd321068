"""Figures that sum up a sweep, so that models can be ranked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pcbench.runs.files import Row
from pcbench.runs.scores import ratio
from pcbench.runs.statistics import interval, percentile_interval, with_bounds
from pcbench.runs.sweeps import Axis, SweepResult

DROPS = (5, 10)  # in percentage points


@dataclass(frozen=True)
class Baseline:
    """The scores that corruption errors are measured against."""

    name: str
    clean: float
    corrupted: Mapping[str, float]
    """Per corruption, averaged over its severities."""

    @classmethod
    def of(cls, name: str, sweep: SweepResult, score: str) -> "Baseline":
        means = _mean_by_corruption(sweep.rows, np.array([row[score] for row in sweep.rows]))
        return cls(name, sweep.clean[score], {key: float(mean) for key, mean in means.items()})


DGCNN = Baseline(
    "the published DGCNN",
    0.926,
    {
        "scale": 0.906,
        "jitter": 0.684,
        "rotate": 0.785,
        "dropout_global": 0.752,
        "dropout_local": 0.793,
        "add_global": 0.705,
        "add_local": 0.725,
    },
)
"""ModelNet-C's reference accuracies (Ren et al., 2022)."""


def curve_rows(axes: Sequence[Axis], rows: Sequence[Row], axis: Axis) -> list[int]:
    """The indices of the rows in which only `axis` is off its identity, by rising level."""
    others = [other for other in axes if other is not axis]
    along = [i for i, row in enumerate(rows) if all(row[o.name] == o.identity for o in others)]
    return sorted(along, key=lambda index: rows[index][axis.name])


def summarise_curves(
    axes: Sequence[Axis], rows: Sequence[Row], scores: np.ndarray, clean: np.ndarray
) -> Row:
    """Each axis's area under the curve, and the levels at which the score has dropped.

    `scores` is `(cells, 1 + R)` and `clean` `(1 + R,)`: the observed score, then its resamples.
    """
    summary: Row = {}
    for axis in axes:
        along = curve_rows(axes, rows, axis)
        if len(along) < 2 or axis.identity is None:
            continue
        scale, unscale = (np.log, np.exp) if axis.logarithmic else (np.asarray, np.asarray)
        levels = scale([float(rows[index][axis.name]) for index in along])
        area = np.diff(levels) @ (scores[along][1:] + scores[along][:-1]) / 2 / np.ptp(levels)
        bounds = interval(float(area[0]), area[1:], rows[0]["n"])
        summary |= with_bounds(f"{axis.name}/auc", area[0], bounds)
        # Walk away from the identity: downwards if any level lies below it, as for points.
        start = float(scale(axis.identity))
        sign = -1 if levels[0] < start else 1
        beyond = np.flatnonzero(sign * (levels - start) > 0)[::sign]
        distances = np.array([0, *np.abs(levels[beyond] - start)])
        losses = clean - np.vstack([clean, scores[along][beyond]])
        for drop in DROPS:
            reached = unscale(start + sign * _first_crossing(distances, losses, drop / 100))
            if axis.logarithmic:
                reached = np.where(reached > 0, reached, -np.inf)
            name = f"{axis.name}/level_at_drop_{drop}"
            summary |= with_bounds(name, reached[0], percentile_interval(reached[1:]))
    return summary


def _first_crossing(distances: np.ndarray, losses: np.ndarray, drop: float) -> np.ndarray:
    """Where losses `(L, R)` first reach `drop`, interpolated: `(R,)`, infinite if never."""
    crossed = losses >= drop - 1e-12
    after, each = np.maximum(crossed.argmax(axis=0), 1), np.arange(losses.shape[1])
    before_loss, after_loss = losses[after - 1, each], losses[after, each]
    share = ratio(drop - before_loss, after_loss - before_loss)
    between = distances[after - 1] + share * (distances[after] - distances[after - 1])
    return np.where(crossed.any(axis=0), between, np.inf)


def summarise_corruptions(
    rows: Sequence[Row], scores: np.ndarray, clean: np.ndarray, baseline: Baseline | None
) -> Row:
    """The mean error over the corruptions and, given a baseline, mCE and relative mCE.

    Shapes are as in `summarise_curves`. The baseline's scores count as exact.
    """
    means = _mean_by_corruption(rows, scores)
    ours = np.array(list(means.values()))
    errors = {"mean_error": 1 - ours.mean(axis=0)}
    errors |= {f"{name}/error": 1 - mean for name, mean in means.items()}
    summary: Row = {}
    for name, error in errors.items():
        summary |= with_bounds(name, error[0], interval(float(error[0]), error[1:], rows[0]["n"]))
    if baseline is not None:
        theirs = np.array([baseline.corrupted[name] for name in means])[:, None]
        absolute = ratio(1 - ours, np.round(1 - theirs, 12))
        relative = ratio(clean - ours, np.round(baseline.clean - theirs, 12))
        ratios = {"mce": absolute.mean(axis=0), "relative_mce": relative.mean(axis=0)}
        ratios |= {f"{name}/ce": values for name, values in zip(means, absolute, strict=True)}
        for name, values in ratios.items():
            summary |= with_bounds(name, values[0], percentile_interval(values[1:]))
    return summary


def _mean_by_corruption(rows: Sequence[Row], scores: np.ndarray) -> dict[str, np.ndarray]:
    names = np.array([row["corruption"] for row in rows])
    return {name: scores[names == name].mean(axis=0) for name in dict.fromkeys(names.tolist())}
