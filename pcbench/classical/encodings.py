"""From a sample's local descriptors to one vector."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version

import numpy as np

from pcbench.classical.base import (
    Described,
    Encoder,
    Fitted,
    LocalFeatures,
    in_parallel,
    runs_of,
    samples_of,
    unit,
)
from pcbench.classical.cache import Arrays, cached, code_of, key_of
from pcbench.console import track
from pcbench.data.dataset import Split
from pcbench.errors import InputError

_CODE = "classical/base.py", "classical/encodings.py"
_VOCABULARY_SAMPLES = 2048  # a vocabulary gains nothing from the descriptors of more
_ITERATIONS = 30  # of k-means and of EM; a vocabulary is good long before it has converged
_VARIANCE_FLOOR = 1e-4  # flat regions give equal descriptors, on which a Gaussian would collapse


class LocalEncoder(Encoder, Fitted):
    """Pools descriptors against a vocabulary. The vocabulary and the vectors are both cached."""

    def __init__(self, features: LocalFeatures, descriptors: int, *buffers: str) -> None:
        super().__init__(*buffers)
        self.features, self.descriptors = features, descriptors

    @abstractmethod
    def vocabulary_settings(self) -> dict[str, int]:
        """What `learn` depends on."""

    @abstractmethod
    def learn(self, drawn: Described, seed: int) -> Arrays:
        """The buffers, from descriptors of many samples."""

    @abstractmethod
    def pooler(self) -> Callable[[Described], np.ndarray]:
        """What maps one sample's descriptors to its vector `(E,)`."""

    def identity(self) -> object:
        """What a sample's vector depends on, beside the buffers."""
        return type(self).__name__, self.features.identity(), code_of(*_CODE)

    def fit(self, train: Split, seed: int) -> None:
        from sklearn.exceptions import ConvergenceWarning

        def compute() -> Arrays:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return self.learn(self._drawn(train, seed), seed)

        settings = self.vocabulary_settings(), self.descriptors, version("scikit-learn")
        key = key_of([LocalEncoder.identity(self), settings, train.fingerprint, seed])
        self.keep(**cached(key, compute))

    def forward(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        def compute() -> Arrays:
            pool = self.pooler()
            vectors = in_parallel(lambda sample: pool(self.features.describe(sample)), samples)
            return {"vectors": np.stack(vectors)}

        key = key_of(self.identity(), [*self.arrays().values(), *samples])
        return cached(key, compute)["vectors"]

    def _drawn(self, train: Split, seed: int) -> Described:
        """About `self.descriptors` descriptors, in equal shares from the training samples."""
        rows = np.random.default_rng(seed).permutation(len(train))[:_VOCABULARY_SAMPLES]
        share = -(-self.descriptors // len(rows))

        def draw(job: tuple[int, np.ndarray]) -> Described:
            row, sample = job
            found = self.features.describe(sample, sparse=True)
            if self.features.HAS_SPARSE_FORM and len(found.places) < share:  # few or small images
                found = self.features.describe(sample)
            kept = np.random.default_rng([seed, row]).permutation(len(found.places))[:share]
            return Described(found.descriptors[kept], found.places[kept])

        drawn: list[Described] = []
        runs = [rows[run].tolist() for run in runs_of(len(rows))]
        for run in track(runs, "Drawing descriptors", len(runs)):
            drawn += in_parallel(draw, list(zip(run, samples_of(train[run]), strict=True)))
        return Described(*map(np.concatenate, zip(*drawn, strict=True)))


class BagOfWords(LocalEncoder):
    """Square-rooted counts of the nearest k-means centres, in each cell of a spatial pyramid."""

    def __init__(self, features: LocalFeatures, descriptors: int, words: int, pyramid: int) -> None:
        super().__init__(features, descriptors, "centres")
        self.words, self.pyramid = words, pyramid

    def vocabulary_settings(self) -> dict[str, int]:
        return {"words": self.words}

    def identity(self) -> object:
        return super().identity(), self.pyramid

    def learn(self, drawn: Described, seed: int) -> Arrays:
        from sklearn.cluster import KMeans

        _require_at_most(len(drawn.descriptors), "words", self.words)
        kmeans = KMeans(self.words, max_iter=_ITERATIONS, random_state=seed)
        return {"centres": kmeans.fit(drawn.descriptors).cluster_centers_}

    def pooler(self) -> Callable[[Described], np.ndarray]:
        return partial(word_histograms, centres=self.arrays()["centres"], pyramid=self.pyramid)


class FisherVectors(LocalEncoder):
    """Gradients of a Gaussian mixture over the descriptors' principal components and places."""

    def __init__(
        self, features: LocalFeatures, descriptors: int, components: int, gaussians: int
    ) -> None:
        super().__init__(features, descriptors, "centre", "axes", "priors", "means", "variances")
        self.components, self.gaussians = components, gaussians

    def vocabulary_settings(self) -> dict[str, int]:
        return {"components": self.components, "gaussians": self.gaussians}

    def learn(self, drawn: Described, seed: int) -> Arrays:
        from sklearn.decomposition import PCA
        from sklearn.mixture import GaussianMixture

        descriptors = drawn.descriptors.astype(np.float64)
        _require_at_most(len(descriptors), "gaussians", max(self.gaussians, 2))
        pca = PCA(min(self.components, *descriptors.shape), svd_solver="covariance_eigh")
        with np.errstate(invalid="ignore"):  # blank images leave no variance to explain
            pca.fit(descriptors)
        mixture = GaussianMixture(
            self.gaussians,
            covariance_type="diag",
            reg_covar=_VARIANCE_FLOOR,
            max_iter=_ITERATIONS,
            init_params="k-means++",
            random_state=seed,
        ).fit(_projected(drawn, pca.mean_, pca.components_.T))
        return {
            "centre": pca.mean_,
            "axes": pca.components_.T,
            "priors": mixture.weights_,
            "means": mixture.means_,
            "variances": mixture.covariances_,
        }

    def pooler(self) -> Callable[[Described], np.ndarray]:
        centre, axes, *mixture = self.arrays().values()

        def pool(found: Described) -> np.ndarray:
            gradients = fisher_vector(_projected(found, centre, axes), *mixture)
            return unit(np.sign(gradients) * np.sqrt(np.abs(gradients)))

        return pool


def word_histograms(found: Described, centres: np.ndarray, pyramid: int) -> np.ndarray:
    """Against centres `(K, D)`, a unit vector of K values per cell.

    Level l halves each axis of the places l times. Every level has the same weight.
    """
    closeness = found.descriptors @ centres.T
    closeness -= np.square(centres).sum(axis=1) / 2
    words, counts = closeness.argmax(axis=1), []
    for level in range(pyramid + 1):
        shape = (*[2**level] * found.places.shape[1], len(centres))
        cells = (found.places.T * 2**level).astype(np.int64)
        slots = np.ravel_multi_index((*cells, words), shape, mode="clip")
        counts.append(np.bincount(slots, minlength=np.prod(shape)))
    return unit(np.sqrt(np.concatenate(counts)))


def fisher_vector(
    values: np.ndarray, priors: np.ndarray, means: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Of values `(M, D)` under K diagonal Gaussians, by priors, means and deviations: `(K + 2KD,)`.

    Without the priors' part, a class that has Gaussians of its own would leave only noise.
    """
    powers = np.hstack([values, np.square(values)])
    logs = powers @ np.hstack([means / variances, -0.5 / variances]).T
    logs += np.log(priors) - (np.square(means) / variances + np.log(variances)).sum(axis=1) / 2
    logs -= logs.max(axis=1, keepdims=True)
    posteriors = np.exp(np.maximum(logs, -40, out=logs), out=logs)  # denormal floats are slow
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    mass = posteriors.sum(axis=0)[:, None]
    first, second = np.hsplit(posteriors.T @ powers, 2)
    by_mean = (first - mass * means) / np.sqrt(variances)
    by_deviation = ((second - 2 * means * first + mass * means**2) / variances - mass) / 2**0.5
    gradients = np.hstack([mass - len(values) * priors[:, None], by_mean, by_deviation])
    return (gradients / (len(values) * np.sqrt(priors)[:, None])).ravel()


def _projected(found: Described, centre: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """`(M, C + P)`: the components along axes `(D, C)`, then the places."""
    return np.hstack([(found.descriptors - centre) @ axes, found.places - 0.5])


def _require_at_most(descriptors: int, key: str, wanted: int) -> None:
    if wanted > descriptors:
        raise InputError(
            f"model.{key} needs {wanted} descriptors or more, but {descriptors} were drawn from "
            "the training data. Lower it, or raise model.descriptors."
        )
