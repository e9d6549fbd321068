"""A prepared dataset and its splits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from pcbench.batch import Clouds, Layout
from pcbench.data.cache import Store, prepare
from pcbench.data.source import DataSource
from pcbench.errors import InputError
from pcbench.problem import Problem
from pcbench.settings import digest, hash_to_int


@dataclass(frozen=True, eq=False)
class Split:
    """Some of a store's clouds."""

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

    @property
    def sizes(self) -> np.ndarray:
        """How many points each cloud has in store."""
        return np.diff(self.store.offsets)[self.rows]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two splits when their clean clouds are."""
        return digest(self.store.fingerprint, self.rows.tolist(), self.problem.num_points)

    def clouds(self, num_points: int | None = None) -> Clouds:
        """The first `num_points` of every cloud, by default the clean ones. None is padded."""
        sizes = np.minimum(self.sizes, num_points or self.problem.num_points)
        spans = list(zip(self.store.offsets[self.rows].tolist(), sizes.tolist(), strict=True))

        def load(name: str) -> torch.Tensor:
            column = np.asarray(self.store.columns[name])
            return torch.from_numpy(np.concatenate([column[at : at + n] for at, n in spans]))

        fields: dict[str, torch.Tensor] = {name: load(name) for name in self.problem.features}
        if self.problem.per_point:
            fields["labels"] = load("labels").long()
        ids = torch.tensor([hash_to_int(name) for name in self.names])
        layout = Layout(tuple(sizes.tolist()))
        return Clouds(load("positions"), layout, ids, torch.from_numpy(self.labels), fields)


@dataclass(frozen=True)
class Dataset:
    source: DataSource
    problem: Problem
    train: Split
    val: Split | None
    """None with `val_fraction=0`."""
    test: Split

    @property
    def fingerprint(self) -> str:
        return self.train.store.fingerprint

    @classmethod
    def load(cls, source: DataSource) -> "Dataset":
        catalogue = source.catalogue()
        store = prepare(source, catalogue)
        declared = catalogue.problem
        problem = declared.model_copy(
            update={
                "features": source.features,
                "num_points": source.num_points,
                "up_axis": source.up_axis or declared.up_axis,
            }
        )
        train, val, test = (np.flatnonzero(store.splits == n) for n in ("train", "val", "test"))
        _check(problem, store, train, test)
        if source.val_fraction == 0:
            train, val = np.union1d(train, val), val[:0]
        elif len(val) == 0:
            val = _hold_out(store, train, source.val_fraction, source.seed)
            train = np.setdiff1d(train, val)
        return cls(
            source,
            problem,
            Split("train", problem, store, train),
            Split("val", problem, store, val) if len(val) else None,
            Split("test", problem, store, test),
        )


def _hold_out(store: Store, train: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """The same share of every class, each keeping at least one cloud to train on."""
    held: list[int] = []
    for label in np.unique(store.labels[train]):
        rows = train[store.labels[train] == label].tolist()
        rows.sort(key=lambda row: hash_to_int("val", seed, store.names[row]))
        held += rows[: min(max(round(fraction * len(rows)), 1), len(rows) - 1)]
    return np.array(sorted(held), dtype=np.int64)


def _check(problem: Problem, store: Store, train: np.ndarray, test: np.ndarray) -> None:
    trained = set(store.labels[train].tolist())
    for label, name in enumerate(problem.categories or problem.classes):
        if label not in trained:
            raise InputError(
                f"The class '{name}' is empty: data.root has no training cloud of it. "
                "Add some, or name the other classes in data.classes."
            )
    if len(test) == 0:
        raise InputError("data.root has no test clouds of these classes. Add a test split.")
    for name in problem.features:
        if name not in store.columns:
            raise InputError(f"data.features: not every cloud has {name}. Leave them out.")
    largest = int(np.diff(store.offsets).max())
    if problem.num_points > largest:
        raise InputError(
            f"data.num_points={problem.num_points}, but no cloud has more than {largest} points "
            f"and none is padded. Set data.num_points={largest} or fewer."
        )
