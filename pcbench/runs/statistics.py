"""Intervals and tests. They resample whole clouds, because a cloud's points err together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from pcbench.problem import Problem
from pcbench.runs.files import Row, finite_or_none
from pcbench.runs.outcomes import Outcomes
from pcbench.runs.scores import Scores, Tallies, majority_accuracy, ratio, scores_from

CONFIDENCE = 0.95
RESAMPLES = 1000


@lru_cache(maxsize=2)
def resampling_weights(clouds: int) -> np.ndarray:
    """How often each cloud is drawn in each resample, `(S, R)`.

    They are the same in every cell and run, so that resampled scores can be combined.
    """
    random = np.random.default_rng(0)
    draws = [random.integers(clouds, size=clouds) for _ in range(RESAMPLES)]
    return np.stack([np.bincount(drawn, minlength=clouds) for drawn in draws], axis=1) * 1.0


def interval(score: float, resampled: np.ndarray, clouds: int) -> tuple[float, float]:
    """Wilson's interval for a score in [0, 1], at the sample size that its resamples imply.

    Percentiles of the resamples would be too narrow near 0 and 1, and a single point at either.
    """
    if clouds < 2:
        return 0.0, 1.0
    variance = float(np.nanvar(resampled)) * clouds / (clouds - 1)
    size = score * (1 - score) / variance if variance > 1e-12 and 0 < score < 1 else clouds
    margin = special.stdtrit(clouds - 1, (1 + CONFIDENCE) / 2) ** 2 / size
    half = np.sqrt(margin * score * (1 - score) + margin**2 / 4)
    low, high = (score + margin / 2 + np.array([-half, half])) / (1 + margin)
    return float(np.clip(low, 0, score)), float(np.clip(high, score, 1))


def percentile_interval(resampled: np.ndarray) -> tuple[float, float]:
    """For figures that are no fractions. Infinite resamples count, as the extremes they are."""
    tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    defined = resampled[~np.isnan(resampled)]
    if len(defined) == 0:
        return np.nan, np.nan
    low, high = np.quantile(defined, tails, method="nearest")
    return float(low), float(high)


def with_bounds(name: str, value: float, bounds: tuple[float, float]) -> Row:
    named = {name: value, f"{name}_low": bounds[0], f"{name}_high": bounds[1]}
    return {key: finite_or_none(number) for key, number in named.items()}


@dataclass(frozen=True)
class Scored:
    """One cell's scores."""

    row: Row
    """Each score with its `_low` and `_high`, then `majority_accuracy` and `n`."""
    resampled: Scores
    """Each score in every resample, `(R,)`."""

    @classmethod
    def of(cls, outcomes: Outcomes, problem: Problem) -> "Scored":
        tallies = Tallies.of(outcomes, problem)
        whole, parts = tallies.totals(), tallies.totals(resampling_weights(tallies.clouds))
        resampled = scores_from(parts)
        row: Row = {}
        for name, score in scores_from(whole).items():
            if name == "calibration_error":
                bounds = _calibration_interval(float(score), whole, parts, row)
            else:
                bounds = interval(float(score), resampled[name], tallies.clouds)
            row |= with_bounds(name, float(score), bounds)
        floor = finite_or_none(majority_accuracy(outcomes.confusion, problem))
        return cls(row | {"majority_accuracy": floor, "n": tallies.clouds}, resampled)


def _calibration_interval(
    score: float, whole: Scores, parts: Scores, row: Row
) -> tuple[float, float]:
    """Noise only ever raises this score, so bound it by the summed error of its bins."""
    gaps = [
        ratio(totals["overconfidence"], totals["true"].sum(axis=0)) for totals in (whole, parts)
    ]
    reach = float(np.nanquantile(np.abs(gaps[1] - gaps[0][:, None]).sum(axis=0), CONFIDENCE))
    if row["accuracy"] is not None:  # with few mistakes, resamples understate how unsure that is
        reach = max(
            reach, row["accuracy_high"] - row["accuracy"], row["accuracy"] - row["accuracy_low"]
        )
    return max(score - reach, 0.0), min(score + reach, 1.0)


def mean_and_deviation(values: Sequence[float]) -> tuple[float, float | None]:
    """The sample deviation needs two values."""
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None


def paired_test(first: Tallies, second: Tallies, score: str) -> float:
    """The p-value of the gap in `score` between two runs on the same clouds, in the same order.

    If the runs were alike, each cloud's two results could be swapped: this is how often random
    swaps give as large a gap. For plain accuracy that is McNemar's test, which is computed exactly.
    """
    shift = {name: second.tables[name] - table for name, table in first.tables.items()}
    gains = shift["hits"].sum(axis=0)
    if score == "accuracy" and np.isin(gains, (-1, 0, 1)).all() and not shift["true"].nnz:
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))
    moved = Tallies(shift).totals(_swaps(first.clouds))
    ours, theirs = (
        scores_from({name: total[:, None] + sign * moved[name] for name, total in totals.items()})
        for sign, totals in ((1, first.totals()), (-1, second.totals()))
    )
    gaps = np.abs(ours[score] - theirs[score])
    return float(np.mean(~(gaps < gaps[0] - 1e-12)))


@lru_cache(maxsize=1)
def _swaps(clouds: int) -> np.ndarray:
    """Which clouds each permutation swaps, `(S, R)`. The first swaps none: it is the observed."""
    swaps = np.random.default_rng(0).integers(2, size=(clouds, 4 * RESAMPLES), dtype=np.int8)
    swaps[:, 0] = 0
    return swaps * 1.0


def gap_over_seeds(
    first: Sequence[float], second: Sequence[float], cloud_variance: float, clouds: int
) -> float:
    """The p-value of the gap between two recipes, each trained with several seeds.

    Welch's test over the seeds' scores, plus the variance that the choice of clouds gives the gap.
    """
    terms = [(np.var(scores, ddof=1) / len(scores), len(scores) - 1) for scores in (first, second)]
    terms.append((cloud_variance, max(clouds - 1, 1)))
    gap, variance = abs(np.mean(first) - np.mean(second)), sum(part for part, _ in terms)
    if variance < 1e-18:
        return float(gap < 1e-12)
    freedom = variance**2 / sum(part**2 / degrees for part, degrees in terms)
    return float(2 * special.stdtr(freedom, -gap / np.sqrt(variance)))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted for being tested together."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()
