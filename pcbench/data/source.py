"""What a dataset's file declares: its settings, and a catalogue of what to read."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from pcbench.errors import InputError, unknown_name
from pcbench.io.points import Points
from pcbench.problem import Feature, Problem
from pcbench.settings import Settings, Share, UpAxis, hash_to_int

Root = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


@dataclass(frozen=True)
class Sample:
    """One cloud or image. Its name, a relative path or a row, gives it its id."""

    name: str
    split: str
    label: int
    """The class or category; 0 for a scene."""
    content: Points | np.ndarray
    """Points, or the pixels `(H, W)` of a grey image as uint8."""


@dataclass(frozen=True)
class Catalogue:
    """A dataset before it is read."""

    problem: Problem
    readers: Sequence[Callable[[], list[Sample]]]
    """Each reads some samples, possibly in another process."""
    files: Sequence[Path] = ()
    """What the readers open. A change to one makes the cache stale."""
    shuffle: bool = True
    """False where the stored order of the points is random already, or fixed by the release."""
    scored: str = "test"
    """The split that gives the run's scores: `val` where test labels are withheld."""


class DataSource(Settings):
    """The `data.*` keys that every dataset has."""

    name: str
    num_points: PositiveInt | None = 1024
    """The size of a clean cloud, or of a scene's training crop. None leaves it to the task."""
    batch_size: PositiveInt | None = 32
    classes: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """A subset of the classes (for parts, of the categories), in the order of their new ids."""
    val_fraction: Share = 0.1
    features: tuple[Feature, ...] | None = ()
    """None is all that every scene has, and none for objects."""
    up_axis: UpAxis | None = None
    """Overrides the axis that the dataset declares."""
    seed: NonNegativeInt = 0
    """Of the validation split, the sampling of meshes and the order of points."""
    workers: NonNegativeInt | None = None
    """The processes that load scenes in training; by default as suits the machine."""

    AFTER_PREPARATION: ClassVar[set[str]] = {
        "num_points",
        "batch_size",
        "val_fraction",
        "features",
        "up_axis",
        "workers",
    }
    """The keys that leave the prepared data as it is."""

    @abstractmethod
    def catalogue(self) -> Catalogue: ...

    def chosen(self, present: Sequence[str]) -> tuple[str, ...]:
        """The classes to use, out of those `present` in the data."""
        if self.classes is None:
            return tuple(present)
        for name in self.classes:
            if name not in present:
                raise unknown_name("class in data.classes:", name, present)
            if self.classes.count(name) > 1:
                raise InputError(f"data.classes names '{name}' twice. Name each class once.")
        return self.classes

    @staticmethod
    def new_ids(names: Sequence[str], chosen: Sequence[str]) -> np.ndarray:
        """For each of a release's `names` its index in `chosen`, or -1."""
        return np.array([chosen.index(name) if name in chosen else -1 for name in names])


class SceneSource(DataSource):
    """The defaults of rooms and scans."""

    num_points: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    features: tuple[Feature, ...] | None = None

    def scene_problem(
        self, names: Sequence[str], label_ids: Sequence[int], **details: Any
    ) -> Problem:
        """The chosen classes out of a release's `names`, which its files call `label_ids`."""
        classes = self.chosen(names)
        ids = tuple(label_ids[names.index(name)] for name in classes)
        return Problem(task="scene_segmentation", classes=classes, label_ids=ids, **details)


def sample_random(seed: int, name: str) -> np.random.Generator:
    """A generator of one sample's own, so that no other sample or worker affects it."""
    return np.random.default_rng(hash_to_int(seed, name))


def visible(folder: Path) -> list[Path]:
    """A folder's entries in order, without those that operating systems leave behind."""
    entries = sorted(folder.iterdir(), key=lambda path: path.name)
    return [path for path in entries if not path.name.startswith((".", "__MACOSX"))]


def require_folder(root: Path) -> Path:
    if not root.is_dir():
        raise InputError(f"data.root: there is no folder {root}. Point it at the dataset's folder.")
    return root
