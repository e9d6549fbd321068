"""The classical models and their `model.*` keys. The data picks images' features or clouds'."""

from abc import abstractmethod
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from pcbench.classical.base import Classifier, Encoder, LocalFeatures
from pcbench.classical.classifiers import LinearSvm, NearestNeighbours
from pcbench.classical.encodings import BagOfWords, FisherVectors
from pcbench.classical.pipeline import Pipeline
from pcbench.classical.sift import DenseSift, opencv
from pcbench.classical.tiny import OccupancyGrid, TinyImage
from pcbench.errors import InputError
from pcbench.models.base import Architecture
from pcbench.problem import Problem

Scale = Annotated[float, Field(gt=0, le=2)]
Neighbourhood = Annotated[int, Field(ge=3)]


class ClassicalArchitecture(Architecture):
    """Features, an encoding and a classifier."""

    @abstractmethod
    def encoder(self, problem: Problem) -> Encoder: ...

    @abstractmethod
    def classifier(self, classes: int) -> Classifier: ...

    def network(self, problem: Problem) -> Pipeline:
        if problem.per_point:
            raise InputError(
                f"model={self.name} only classifies, but the data is for "
                f"{problem.task.replace('_', ' ')}. Choose a network, such as model=pointnet."
            )
        return Pipeline(self, problem, self.encoder(problem), self.classifier(len(problem.classes)))

    def build(self, problem: Problem) -> Pipeline:
        if self.invariant:
            raise InputError(
                f"model.invariant is for networks, not {self.name}. Leave it out: on clouds, "
                "bow_knn, bow_svm and fisher_svm ignore rotation as they are."
            )
        return self.network(problem)


class _Knn(ClassicalArchitecture):
    neighbours: PositiveInt = 15

    def classifier(self, classes: int) -> Classifier:
        return NearestNeighbours(classes, self.neighbours)


class _Svm(ClassicalArchitecture):
    regularisation: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = (
        0.1, 0.3, 1.0, 3.0, 10.0,
    )  # fmt: skip
    """The values of C to choose from. A larger one regularises less."""
    folds: Annotated[int, Field(ge=2)] = 3

    def classifier(self, classes: int) -> Classifier:
        return LinearSvm(classes, self.regularisation, self.folds)


class _Local(ClassicalArchitecture):
    descriptors: PositiveInt = 100_000
    """How many are drawn from the training data to learn the vocabulary."""
    stride: PositiveInt = 6
    """Pixels between an image's descriptors, at each scale."""
    vocabulary_stride: PositiveInt = 24
    scales: Annotated[tuple[Scale, ...], Field(min_length=1)] = (1.0, 0.7, 0.5, 0.35, 0.25)
    max_side: Annotated[int, Field(ge=16)] = 640
    """A larger image is first shrunk to this."""
    fpfh_neighbours: Annotated[tuple[Neighbourhood, ...], Field(min_length=1)] = (16, 48)
    """A point gets a histogram over each of these numbers of neighbours."""
    normal_neighbours: Neighbourhood = 12

    def features(self, problem: Problem) -> LocalFeatures:
        if problem.images:
            opencv()  # so that its absence is reported before any work
            return DenseSift(**self.model_dump(include=set(DenseSift.model_fields)))
        from pcbench.classical.fpfh import Fpfh  # Numba is slow to import

        return Fpfh(neighbours=self.fpfh_neighbours, normal_neighbours=self.normal_neighbours)


class _Bow(_Local):
    words: PositiveInt = 200
    pyramid: Annotated[int, Field(ge=0, le=3)] | None = None
    """Levels beyond the whole sample: 2 adds 2 × 2 and 4 × 4 cells, or 2 and 4 shells.

    By default none for images, and 2 for clouds.
    """

    def encoder(self, problem: Problem) -> Encoder:
        levels = (0 if problem.images else 2) if self.pyramid is None else self.pyramid
        return BagOfWords(self.features(problem), self.descriptors, self.words, levels)


class TinyKnn(_Knn):
    name: Literal["tiny_knn"] = "tiny_knn"
    image_side: PositiveInt = 16
    grid_side: Annotated[int, Field(ge=1, le=32)] = 8

    def encoder(self, problem: Problem) -> Encoder:
        return TinyImage(self.image_side) if problem.images else OccupancyGrid(self.grid_side)


class BowKnn(_Bow, _Knn):
    name: Literal["bow_knn"] = "bow_knn"


class BowSvm(_Bow, _Svm):
    name: Literal["bow_svm"] = "bow_svm"


class FisherSvm(_Local, _Svm):
    name: Literal["fisher_svm"] = "fisher_svm"
    components: PositiveInt = 64
    """The most principal components of a descriptor that are kept."""
    gaussians: PositiveInt = 128

    def encoder(self, problem: Problem) -> Encoder:
        features = self.features(problem)
        return FisherVectors(features, self.descriptors, self.components, self.gaussians)


CLASSICAL: dict[str, type[ClassicalArchitecture]] = {
    "tiny_knn": TinyKnn,
    "bow_knn": BowKnn,
    "bow_svm": BowSvm,
    "fisher_svm": FisherSvm,
}
