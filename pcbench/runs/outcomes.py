"""What a model answered on every cloud of one cell. Every score derives from this."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from pcbench.runs.files import replacing

CONFIDENCE_BINS = 15


@dataclass(frozen=True)
class Outcomes:
    """A table whose rows count equal answers: in classification, one row per cloud and repeat.

    In segmentation a row gathers the points of one cloud and repeat that share their truth,
    their prediction and their confidence bin.
    """

    sample: np.ndarray
    """The cloud's index in its split."""
    repeat: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    count: np.ndarray
    confidence: np.ndarray
    """The mean probability given to the prediction."""
    labels: np.ndarray
    """`(S,)`: each cloud's class or category."""
    confusion: np.ndarray
    """`(C, C)` int64 counts, truth by prediction, summed over the repeats."""

    @property
    def repeats(self) -> int:
        return int(self.repeat.max(initial=0)) + 1

    @classmethod
    def pooled(cls, cells: Sequence["Outcomes"]) -> "Outcomes":
        """The answers of several cells on the same clouds, as if they were one pass."""
        columns = ("sample", "truth", "prediction", "count", "confidence")
        *keys, count, confidence = (np.concatenate([getattr(c, n) for c in cells]) for n in columns)
        shape = len(cells[0].labels), *cells[0].confusion.shape
        distinct, group = np.unique(np.ravel_multi_index(keys, shape), return_inverse=True)
        sample, truth, prediction = np.unravel_index(distinct, shape)
        total = np.bincount(group, count).astype(np.int64)
        mean = (np.bincount(group, count * confidence) / total).astype(np.float32)
        confusion = np.sum([cell.confusion for cell in cells], axis=0)
        return cls(sample, 0 * sample, truth, prediction, total, mean, cells[0].labels, confusion)

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Outcomes":
        with np.load(path) as arrays:
            return cls(**{field.name: arrays[field.name] for field in fields(cls)})
