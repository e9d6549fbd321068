"""Pointcept's preprocessed scenes: a folder each, with an NPY file for every field."""

from pathlib import Path

import numpy as np

from pcbench.data.labelling import to_classes
from pcbench.data.source import Sample
from pcbench.errors import InputError
from pcbench.io.arrays import read_npy
from pcbench.io.labels import read_labels
from pcbench.io.points import Points, require_finite
from pcbench.problem import IGNORED


def is_scene(folder: Path) -> bool:
    return (folder / "coord.npy").is_file()


def scene_files(folder: Path, segment: str) -> list[Path]:
    paths = [folder / f"{stem}.npy" for stem in ("coord", "color", "normal", segment)]
    return [path for path in paths if path.is_file()]


def read_scene(name: str, split: str, folder: Path, segment: str, ids: np.ndarray) -> list[Sample]:
    """`segment` is the label file's stem, and `ids` `(K,)` the class of each label in it."""
    labelled = folder / f"{segment}.npy"
    classes = {IGNORED: IGNORED, **dict(enumerate(ids.tolist()))}
    remedy = f"Labels run from 0 to {len(ids) - 1}, with -1 for none."
    labels = to_classes(read_labels(labelled), classes, labelled, remedy)

    def triples(stem: str) -> np.ndarray:
        values = read_npy(path := folder / f"{stem}.npy")
        if values.shape != (len(labels), 3) or len(labels) == 0:
            raise InputError(
                f"{path}: has shape {values.shape}, and {labelled.name} has {len(labels):,} "
                "labels. Preprocess the scene again."
            )
        return values

    positions = triples("coord")
    require_finite(positions, folder / "coord.npy", "point")
    fields = {"labels": labels, "colors": triples("color").astype(np.float32) / 255}
    if (folder / "normal.npy").is_file():
        fields["normals"] = np.nan_to_num(triples("normal"))
    return [Sample(name, split, 0, Points(positions, fields))]
