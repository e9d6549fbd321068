"""The released test sets of ModelNet-C (Ren et al., 2022) and ModelNet40-C (Sun et al., 2022)."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from pcbench.batch import Clouds
from pcbench.data.modelnet import MODELNET40
from pcbench.data.source import DataSource
from pcbench.errors import InputError
from pcbench.io.arrays import as_labels, read_hdf5, read_npy
from pcbench.problem import Problem
from pcbench.settings import digest

MODELNET_C = (
    "scale",
    "jitter",
    "rotate",
    "dropout_global",
    "dropout_local",
    "add_global",
    "add_local",
)
SEVERITIES = (1, 2, 3, 4, 5)
# Both releases are y-up. These turn row vectors about a horizontal axis, to each up axis.
_FROM_Y_UP = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
}


@dataclass(frozen=True, eq=False)
class ReleasedClouds:
    """The clouds of one released file that are of `problem`'s classes, with all their points."""

    path: Path
    problem: Problem
    name: str = "test"

    @cached_property
    def _all_labels(self) -> np.ndarray:
        """The problem's id of every cloud in the file, or -1."""
        if self.path.suffix == ".h5":
            source, found = self.path, read_hdf5(self.path, "label")["label"]
        else:
            source = self.path.with_name("label.npy")
            found = read_npy(source)
        ids = DataSource.new_ids(MODELNET40, self.problem.classes)
        return ids[as_labels(found.ravel(), len(MODELNET40), source)]

    @property
    def labels(self) -> np.ndarray:
        return self._all_labels[self._all_labels >= 0]

    @property
    def names(self) -> list[str]:
        return [f"test/{row}" for row in np.flatnonzero(self._all_labels >= 0)]

    @cached_property
    def fingerprint(self) -> str:
        with self.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return digest(content, self._all_labels.tolist(), self.problem.up_axis)

    def held(self, device: torch.device, num_points: int | None = None) -> Clouds:
        return self.clouds(num_points).to(device)

    def clouds(self, num_points: int | None = None) -> Clouds:
        """Nothing is cut to `num_points`: added points stand last, and would be lost."""
        hdf5 = self.path.suffix == ".h5"
        data = read_hdf5(self.path, "data")["data"] if hdf5 else read_npy(self.path)
        if data.ndim != 3 or data.shape[::2] != (len(self._all_labels), 3):
            raise InputError(
                f"{self.path}: has shape {data.shape}, not ({len(self._all_labels)}, points, 3). "
                "Replace it."
            )
        if not np.isfinite(data).all():
            raise InputError(f"{self.path}: has a NaN or infinite value. Replace it.")
        positions = torch.from_numpy(data[self._all_labels >= 0]).float()
        turn = torch.tensor(_FROM_Y_UP[self.problem.up_axis]).float()
        return Clouds.from_dense(positions @ turn, torch.from_numpy(self.labels))


@dataclass(frozen=True)
class Release:
    name: str
    clean: ReleasedClouds
    corrupted: dict[tuple[str, int], ReleasedClouds]
    """By corruption and severity."""


def open_release(root: Path, problem: Problem) -> Release:
    """Whichever of the two releases lies in `root`."""
    if problem.per_point or problem.features or not set(problem.classes) <= set(MODELNET40):
        raise InputError(
            "sweep.root: the released sets need a classifier of ModelNet40's classes that takes "
            "positions alone. Leave sweep.root out to corrupt this run's own test set."
        )
    if (root / "clean.h5").exists():
        name, clean = "modelnet_c", root / "clean.h5"
        paths = {(c, s): root / f"{c}_{s - 1}.h5" for c in MODELNET_C for s in SEVERITIES}
    elif (root / "label.npy").exists():
        name, clean = "modelnet40_c", root / "data_original.npy"
        found = (re.fullmatch(r"data_(\w+)_[1-5]\.npy", path.name) for path in root.iterdir())
        kinds = sorted({match[1] for match in found if match} - {"scale", "original"})  # unscored
        paths = {(c, s): root / f"data_{c}_{s}.npy" for c in kinds or ["*"] for s in SEVERITIES}
    else:
        raise InputError(
            f"sweep.root: {root} has neither ModelNet-C's clean.h5 nor ModelNet40-C's label.npy. "
            "Point it at the unpacked release."
        )
    for path in (clean, *paths.values()):
        if not path.exists():
            raise InputError(f"sweep.root: {path} is missing. Unpack the whole release.")
    corrupted = {cell: ReleasedClouds(path, problem) for cell, path in paths.items()}
    return Release(name, ReleasedClouds(clean, problem), corrupted)
