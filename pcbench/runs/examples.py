"""The example clouds that a run keeps, so that its report needs neither the data nor the model."""

import base64
from pathlib import Path
from typing import Literal

import numpy as np

from pcbench.runs.files import read_json, write_text
from pcbench.settings import Settings

Kind = Literal["train", "true_positive", "false_positive", "false_negative"]


def pack(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def unpack(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype)


class Example(Settings):
    name: str
    view: str
    positions: str = ""
    """`(n, 3)` int8 in base64, z up, with 127 as the cloud's radius."""
    image: str = ""
    """Instead of positions, a thumbnail as JPEG in base64."""
    truth: str
    """Little-endian int16 in base64: one label, or one per point."""
    prediction: str = ""
    """The same; empty for a training cloud."""
    score: float | None = None
    """The prediction's probability; for segmentation, the share of points that are right."""


class Picture(Settings):
    """An example in the row of a class."""

    kind: Kind
    example: int
    other: int | None = None
    """The class that it was confused with."""


class Examples(Settings):
    clouds: list[Example] = []
    by_class: list[list[Picture]] = []
    views: dict[str, list[int]] = {}
    """Per sample, under a title: its clean, rotated and thinned example."""

    def save(self, run_folder: Path) -> None:
        write_text(run_folder / "examples.json", self.model_dump_json())

    @classmethod
    def load(cls, run_folder: Path) -> "Examples":
        path = run_folder / "examples.json"
        return cls(**read_json(path)) if path.exists() else cls()
