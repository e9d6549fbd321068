"""Nearest neighbours, and one-against-all linear SVMs."""

import warnings
from collections.abc import Sequence
from itertools import product

import numpy as np

from pcbench.classical.base import Classifier, Curve, in_parallel

_PRIOR_VOTES = 0.1  # spread over all classes, so that none has probability 0
_GRAM_SAMPLES = 12_000  # their products take 1.2 GB
_SHARPNESS = (1.0, 20.0)  # the range of the factor from margins to logits


class NearestNeighbours(Classifier):
    """The nearest training vectors vote, with weights that fall linearly with their rank."""

    def __init__(self, classes: int, neighbours: int) -> None:
        super().__init__("vectors", "labels")
        self.classes, self.neighbours = classes, neighbours

    def fit(self, vectors: np.ndarray, labels: np.ndarray, seed: int) -> Curve:
        self.keep(vectors=vectors, labels=labels)
        return []

    def forward(self, vectors: np.ndarray) -> np.ndarray:
        known, labels = self.arrays().values()
        known = known.astype(np.float64)
        # Rounded, so that equal distances stay equal and the earlier sample wins in any batch.
        distances = (np.einsum("ij,ij->i", known, known) - 2 * vectors @ known.T).astype(np.float32)
        count = min(self.neighbours, len(known))
        weights = 1 - np.arange(count) / count + 1e-3 / 2.0 ** np.arange(count)  # ties: the nearer
        votes = np.full((len(vectors), self.classes), _PRIOR_VOTES / self.classes)
        for own, row in zip(votes, distances, strict=True):
            near = np.flatnonzero(row <= np.partition(row, count - 1)[count - 1])
            nearest = near[row[near].argsort(kind="stable")[:count]]
            np.add.at(own, labels[nearest].astype(np.int64), weights)
        return np.log(votes)


class LinearSvm(Classifier):
    """A hinge-loss SVM per class, with the C that cross-validates best.

    Vectors are centred and scaled to a mean squared length of 1, so one range of C suits every
    encoding. The margins are scaled to the logits that explain the held-out labels best.
    """

    def __init__(self, classes: int, regularisation: Sequence[float], folds: int) -> None:
        super().__init__("weights", "biases")
        self.classes, self.regularisation, self.folds = classes, sorted(set(regularisation)), folds

    def fit(self, vectors: np.ndarray, labels: np.ndarray, seed: int) -> Curve:
        centre = vectors.mean(axis=0)
        vectors = vectors - centre
        scale = np.sqrt(np.einsum("ij,ij->i", vectors, vectors).mean()) or 1
        vectors /= scale
        solver = _Solver(vectors, labels, self.classes, seed)
        folds = _folds(labels, self.folds, seed)
        held = folds >= 0
        cost, sharpness, curve = self.regularisation[len(self.regularisation) // 2], 1.0, []
        if held.any():
            margins = self._held_out_margins(solver, folds)[:, held]
            scores = [_mean_class_accuracy(tried.argmax(axis=1), labels[held]) for tried in margins]
            best = int(np.argmax(scores))  # of equals, the most regularised
            cost, sharpness = self.regularisation[best], _sharpness(margins[best], labels[held])
            curve = [
                {"regularisation": tried, "accuracy": score, "chosen": tried == cost}
                for tried, score in zip(self.regularisation, scores, strict=True)
            ]
        (weights,), (biases,) = solver.solve(np.arange(len(labels)), [cost])
        weights = weights / scale
        self.keep(weights=sharpness * weights, biases=sharpness * (biases - weights @ centre))
        return curve

    def forward(self, vectors: np.ndarray) -> np.ndarray:
        weights, biases = self.arrays().values()
        return vectors.astype(np.float64) @ weights.T + biases

    def _held_out_margins(self, solver: "_Solver", folds: np.ndarray) -> np.ndarray:
        """`(costs, S, classes)`: each sample's margins under the SVMs that did not see it."""
        margins = np.zeros((len(self.regularisation), len(folds), self.classes))
        for fold in range(folds.max() + 1):
            weights, biases = solver.solve(np.flatnonzero(folds != fold), self.regularisation)
            held = solver.vectors[folds == fold]
            margins[:, folds == fold] = held @ weights.transpose(0, 2, 1) + biases[:, None]
        return margins


class _Solver:
    """Fits on subsets of vectors `(S, E)`.

    While the products of all pairs fit in memory, libsvm works from those, at a cost that no longer
    depends on E. Beyond, liblinear works from the vectors.
    """

    def __init__(self, vectors: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> None:
        self.vectors, self.labels, self.classes, self.seed = vectors, labels, classes, seed
        self.gram = vectors @ vectors.T if len(vectors) <= _GRAM_SAMPLES else None

    def solve(self, rows: np.ndarray, costs: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """From the samples `rows`, weights `(costs, classes, E)` and biases `(costs, classes)`."""
        from sklearn import config_context
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import SVC, LinearSVC

        gram = self.gram
        inputs = (self.vectors[rows] if gram is None else gram[np.ix_(rows, rows)]).astype(float)

        def one(job: tuple[float, int]) -> tuple[np.ndarray, float]:
            """A class's weights, by sample from libsvm and by dimension from liblinear."""
            cost, members = job[0], self.labels[rows] == job[1]
            weights = np.zeros(inputs.shape[1], np.float32)
            if members.all() or not members.any():
                return weights, 1.0 if members.any() else -1.0
            with config_context(assume_finite=True):
                if gram is None:
                    svm = LinearSVC(C=cost, loss="hinge", random_state=self.seed)
                    weights[:] = svm.fit(inputs, members).coef_[0]
                else:
                    svm = SVC(C=cost, kernel="precomputed").fit(inputs, members)
                    weights[svm.support_] = svm.dual_coef_[0]
            return weights, svm.intercept_[0]

        jobs = list(product(costs, range(self.classes)))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # liblinear's threads would share one random generator.
            solved = list(map(one, jobs)) if gram is None else in_parallel(one, jobs)
        weights, biases = map(np.array, zip(*solved, strict=True))
        if gram is not None:
            weights = weights @ self.vectors[rows]
        return weights.reshape(len(costs), self.classes, -1), biases.reshape(len(costs), -1)


def _folds(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each sample's fold `(S,)`, dealt class by class; -1 for a class's only one, which stays in.

    scikit-learn's stratified folds refuse classes that are all smaller than `count`.
    """
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    order = order[np.bincount(labels)[labels[order]] > 1]
    folds = np.full(len(labels), -1)
    folds[order] = np.arange(len(order)) % count
    return folds


def _mean_class_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean([(predicted[labels == own] == own).mean() for own in np.unique(labels)]))


def _sharpness(margins: np.ndarray, labels: np.ndarray) -> float:
    """The factor on margins `(S, classes)` under which the labels are likeliest."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    def loss(factor: float) -> float:
        return -log_softmax(factor * margins, axis=1)[np.arange(len(labels)), labels].mean()

    return float(minimize_scalar(loss, bounds=_SHARPNESS).x)
