"""A prepared dataset and its splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pcbench.batch import Clouds, Images, Layout
from pcbench.data.cache import Store, prepare
from pcbench.data.source import DataSource
from pcbench.errors import InputError
from pcbench.problem import Feature, Problem
from pcbench.settings import digest, hash_to_int


@dataclass(frozen=True, eq=False)
class Split:
    """Some of a store's samples."""

    name: str
    problem: Problem
    store: Store
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def names(self) -> list[str]:
        return [self.store.names[row] for row in self.rows]

    @property
    def labels(self) -> np.ndarray:
        return self.store.labels[self.rows]

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many points each cloud has in store."""
        return self.store.offsets[self.rows + 1] - self.store.offsets[self.rows]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two splits when their clean clouds are."""
        return digest(self.store.fingerprint, self.rows.tolist(), self.problem.num_points)

    @cached_property
    def ids(self) -> torch.Tensor:
        return torch.tensor([hash_to_int(name) for name in self.names])

    @cached_property
    def layout(self) -> Layout:
        """The sizes of the clean samples."""
        return Layout(tuple(np.minimum(self.sizes, self.problem.num_points).tolist()))

    def __getitem__(self, which: int | slice | Sequence[int]) -> Any:
        """Some clean samples, read from the cache: `Clouds`, or `Images`."""
        part = replace(self, rows=np.atleast_1d(self.rows[which]))
        return part.images() if self.problem.images else part.clouds()

    def clouds(self, num_points: int | None = None) -> Clouds:
        """The first `num_points` of every cloud, by default the clean ones. None is padded."""
        sizes = np.minimum(self.sizes, num_points or self.problem.num_points)

        def load(name: str) -> torch.Tensor:
            return torch.from_numpy(self.store.read(name, self.rows, sizes))

        fields: dict[str, torch.Tensor] = {name: load(name) for name in self.problem.features}
        if self.problem.per_point:
            fields["labels"] = load("labels").long()
        layout = Layout(tuple(sizes.tolist()))
        return Clouds(load("positions"), layout, self.ids, torch.from_numpy(self.labels), fields)

    def images(self) -> Images:
        pixels = torch.from_numpy(self.store.read("pixels", self.rows, self.sizes))
        flat = zip(pixels.split(self.sizes.tolist()), self.rows, strict=True)
        shaped = tuple(image.view(-1, self.store.widths[row]) for image, row in flat)
        return Images(shaped, self.ids, torch.from_numpy(self.labels))

    def held(self, device: torch.device, num_points: int | None = None) -> "Clouds | Split":
        """For many passes: objects go to the device, while scenes and images stay in the cache."""
        streamed = self.problem.scenes or self.problem.images
        return self if streamed else self.clouds(num_points).to(device)


@dataclass(frozen=True)
class Dataset:
    source: DataSource
    problem: Problem
    train: Split
    val: Split | None
    """None with `val_fraction=0`."""
    test: Split
    """What a run is scored on. Where test labels are withheld, the split named `val`."""

    @property
    def fingerprint(self) -> str:
        return self.train.store.fingerprint

    @property
    def batch_size(self) -> int:
        return self.source.batch_size or (2 if self.problem.scenes else 32)

    @property
    def sampler(self) -> str:
        """How a clean sample is chosen. It moves scores by points, so every run records it."""
        if self.problem.scenes or self.problem.images:
            return "whole samples"
        return "the first points, shuffled once unless the release fixes their order"

    @classmethod
    def load(cls, source: DataSource, *, for_training: bool = True) -> "Dataset":
        catalogue = source.catalogue()
        declared = catalogue.problem
        problem = declared.model_copy(update={"up_axis": source.up_axis or declared.up_axis})
        store = prepare(source, replace(catalogue, problem=problem if problem.scenes else declared))
        problem = problem.model_copy(update=_inputs(source, problem, store))
        train, val, test = (
            np.flatnonzero(store.splits == name) for name in ("train", "val", catalogue.scored)
        )
        if for_training:
            _require_training_data(problem, store, train)
        if len(test) == 0:
            raise InputError(
                f"data.root has no {catalogue.scored} {problem.sample_noun} of these classes. "
                f"Add a {catalogue.scored} split."
            )
        scored = Split(catalogue.scored, problem, store, test)
        if catalogue.scored == "val":
            watched = scored if source.val_fraction else None
            return cls(source, problem, Split("train", problem, store, train), watched, scored)
        if source.val_fraction == 0:
            train, val = np.union1d(train, val), val[:0]
        elif len(val) == 0:
            val = _hold_out(store, train, source.val_fraction, source.seed)
            train = np.setdiff1d(train, val)
        held_out = Split("val", problem, store, val) if len(val) else None
        return cls(source, problem, Split("train", problem, store, train), held_out, scored)


def _inputs(source: DataSource, problem: Problem, store: Store) -> dict[str, Any]:
    """The problem's features and sizes, where settings and stored data meet."""
    features = source.features
    if features is None:
        offered: tuple[Feature, ...] = ("colors", "normals", "intensity") if problem.scenes else ()
        features = tuple(name for name in offered if name in store.columns)
    for name in features:
        if name not in store.columns:
            raise InputError(f"data.features: not every cloud has {name}. Leave them out.")
    largest = int(np.diff(store.offsets).max())
    if problem.scenes or problem.images:
        crop = source.num_points if problem.scenes else None
        return {"features": features, "num_points": largest, "crop_points": crop}
    num_points = source.num_points or min(1024, largest)
    if num_points > largest:
        raise InputError(
            f"data.num_points={num_points}, but no cloud has more than {largest} points "
            f"and none is padded. Set data.num_points={largest} or fewer."
        )
    return {"features": features, "num_points": num_points}


def _hold_out(store: Store, train: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """The same share of every class, each keeping at least one cloud to train on."""
    held: list[int] = []
    for label in np.unique(store.labels[train]):
        rows = train[store.labels[train] == label].tolist()
        rows.sort(key=lambda row: hash_to_int("val", seed, store.names[row]))
        held += rows[: min(max(round(fraction * len(rows)), 1), len(rows) - 1)]
    return np.array(sorted(held), dtype=np.int64)


def _require_training_data(problem: Problem, store: Store, train: np.ndarray) -> None:
    if problem.scenes and len(train) == 0:
        raise InputError("data.root has no training scenes. Add a train split.")
    trained = set(store.labels[train].tolist())
    for label, name in enumerate(() if problem.scenes else problem.categories or problem.classes):
        if label not in trained:
            raise InputError(
                f"The class '{name}' is empty: data.root has no training sample of it. "
                "Add some, or name the other classes in data.classes."
            )
