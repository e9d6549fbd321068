"""What a model answered on every cloud of one cell. Every score derives from this."""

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

    def save(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Outcomes":
        with np.load(path) as arrays:
            return cls(**{field.name: arrays[field.name] for field in fields(cls)})
