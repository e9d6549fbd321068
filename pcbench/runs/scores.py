"""Scores, as functions of sums over clouds, so that any resampling of clouds is one product."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pcbench.problem import Problem
from pcbench.runs.outcomes import CONFIDENCE_BINS, Outcomes

Scores = dict[str, np.ndarray]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    return top / np.where(bottom != 0, bottom, np.nan)


def _mean_of_present(values: np.ndarray) -> np.ndarray:
    return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


@dataclass(frozen=True)
class Tallies:
    """Named sparse tables `(K, S)` with a column per cloud."""

    tables: dict[str, sparse.csr_array]

    @classmethod
    def of(cls, outcomes: Outcomes, problem: Problem) -> "Tallies":
        clouds, classes, repeats = len(outcomes.labels), len(problem.classes), outcomes.repeats
        count, each = outcomes.count.astype(np.float64), np.arange(clouds)
        right = count * (outcomes.truth == outcomes.prediction)
        bins = np.minimum((outcomes.confidence * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)

        def table(
            values: np.ndarray, rows: np.ndarray, height: int, cloud: np.ndarray = outcomes.sample
        ) -> sparse.csr_array:
            return sparse.csr_array((values, (rows, cloud)), shape=(height, clouds))

        def by_repeat(values: np.ndarray, rows: np.ndarray | int, height: int) -> np.ndarray:
            flat = table(values, outcomes.repeat * height + rows, repeats * height)
            return flat.toarray().reshape(repeats, height, clouds)

        tables = {
            "hits": table(right, outcomes.truth, classes),
            "true": table(count, outcomes.truth, classes),
            "predicted": table(count, outcomes.prediction, classes),
            "overconfidence": table(count * outcomes.confidence - right, bins, CONFIDENCE_BINS),
        }
        if repeats > 1:
            sizes = by_repeat(count, 0, 1)
            worst = np.fmin.reduce(ratio(by_repeat(right, 0, 1), sizes), axis=0)
            tables["worst_hits"] = sparse.csr_array(np.nan_to_num(worst) * sizes.sum(axis=0))
        if problem.part_owners:
            hits = by_repeat(right, outcomes.truth, classes)
            true = by_repeat(count, outcomes.truth, classes)
            union = true + by_repeat(count, outcomes.prediction, classes) - hits
            # By convention a part that is in neither the truth nor the prediction scores 1.
            ious = np.nan_to_num(ratio(hits, union), nan=1.0)
            own = np.array(problem.part_owners)[:, None] == outcomes.labels
            scored = true.sum(axis=1) > 0
            shape_ious = (ious * own).sum(axis=1) / own.sum(axis=0) * scored
            kinds = len(problem.categories)
            tables["shape_iou"] = table(shape_ious.sum(axis=0), outcomes.labels, kinds, each)
            tables["shapes"] = table(scored.sum(axis=0) * 1.0, outcomes.labels, kinds, each)
        return cls(tables)

    @classmethod
    def mean(cls, several: Sequence["Tallies"]) -> "Tallies":
        """Of several models on the same clouds."""
        first, *others = (tallies.tables for tallies in several)
        if not others:
            return cls(first)
        return cls({n: sum((t[n] for t in others), first[n]) / len(several) for n in first})

    @property
    def clouds(self) -> int:
        return self.tables["hits"].shape[1]

    def totals(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Each table summed over the clouds, with weights `(S, R)` if given: `(K,)` or `(K, R)`."""
        weights = np.ones(self.clouds) if weights is None else weights
        return {name: table @ weights for name, table in self.tables.items()}

    def scores(self, weights: np.ndarray | None = None) -> Scores:
        return scores_from(self.totals(weights))

    def per_cloud(self) -> Scores:
        """Each cloud's own scores, `(S,)`."""
        return scores_from({name: table.toarray() for name, table in self.tables.items()})


def scores_from(totals: dict[str, np.ndarray]) -> Scores:
    """The scores of summed tallies. Absent classes are left out of the means."""
    hits, true = totals["hits"], totals["true"]
    scored = true.sum(axis=0)
    scores = {
        "accuracy": ratio(hits.sum(axis=0), scored),
        "mean_class_accuracy": _mean_of_present(ratio(hits, true)),
        "miou": _mean_of_present(ratio(hits, true + totals["predicted"] - hits)),
    }
    if "shapes" in totals:
        ious, shapes = totals["shape_iou"], totals["shapes"]
        scores["instance_miou"] = ratio(ious.sum(axis=0), shapes.sum(axis=0))
        scores["class_miou"] = _mean_of_present(ratio(ious, shapes))
    if "worst_hits" in totals:
        scores["worst_case_accuracy"] = ratio(totals["worst_hits"].sum(axis=0), scored)
    scores["calibration_error"] = ratio(np.abs(totals["overconfidence"]).sum(axis=0), scored)
    return scores


def majority_accuracy(confusion: np.ndarray, problem: Problem) -> float:
    """The accuracy of always answering the commonest class (for parts, of the true category)."""
    true = confusion.sum(axis=1)
    owners = np.array(problem.part_owners or [0] * len(true))
    commonest = np.array([true[owners == owner].max() for owner in set(owners)])
    return float(ratio(commonest.sum(), true.sum()))


def absent_classes(confusion: np.ndarray, problem: Problem) -> list[str]:
    """The classes that are never the truth."""
    return [problem.classes[index] for index in np.flatnonzero(confusion.sum(axis=1) == 0)]
