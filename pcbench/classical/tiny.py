"""Whole samples at a very low resolution."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from pcbench.classical.base import Encoder, in_unit_ball, unit


class TinyImage(Encoder):
    """The image averaged down to `side` × `side`, at zero mean and unit length."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([self._shrunk(pixels) for pixels in samples])

    def _shrunk(self, pixels: np.ndarray) -> np.ndarray:
        image = Image.fromarray(pixels.astype(np.float32))
        small = np.asarray(image.resize((self.side, self.side), Image.Resampling.BOX), np.float64)
        return unit(small.ravel() - small.mean())


class OccupancyGrid(Encoder):
    """The square roots of the shares of a cloud's points in `side`³ cells around its unit ball."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([self._counted(positions) for positions in samples])

    def _counted(self, positions: np.ndarray) -> np.ndarray:
        cells = ((in_unit_ball(positions) + 1) * (self.side / 2)).astype(np.int64)
        flat = np.ravel_multi_index(tuple(cells.T), (self.side,) * 3, mode="clip")
        return unit(np.sqrt(np.bincount(flat, minlength=self.side**3)))
