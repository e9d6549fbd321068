"""Dense RootSIFT, by OpenCV."""

from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from pcbench.classical.base import Described, LocalFeatures
from pcbench.classical.cache import code_of
from pcbench.errors import InputError

_WINDOW = 12  # pixels across a descriptor's four cells
_KEYPOINT_SIZE = _WINDOW / 6  # OpenCV's cells are 1.5 sizes wide
_BLUR = 0.5  # what OpenCV takes an image to have, so it adds none; its 1.6 erases fine texture


def opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"SIFT needs OpenCV ({error}). Install it with: pip install 'pcbench[images]'"
        ) from None
    return cv2


class DenseSift(LocalFeatures):
    """Upright descriptors on a grid, over the image at several sizes."""

    stride: int
    vocabulary_stride: int
    scales: tuple[float, ...]
    max_side: int

    HAS_SPARSE_FORM: ClassVar[bool] = True

    def identity(self) -> object:
        return self.model_dump(), opencv().__version__, code_of("classical/sift.py")

    def describe(self, sample: np.ndarray, sparse: bool = False) -> Described:
        """Pixels `(H, W)` to descriptors `(M, 128)` and places `(M, 2)`."""
        cv2, stride = opencv(), self.vocabulary_stride if sparse else self.stride
        sift = cv2.SIFT_create(sigma=_BLUR)
        shrink = min(self.max_side / max(sample.shape), 1)
        histograms, places = [], []
        for scale in self.scales:
            height, width = (max(round(side * shrink * scale), _WINDOW) for side in sample.shape)
            resized = cv2.resize(sample, (width, height), interpolation=cv2.INTER_AREA)
            keypoints, where = _grid(width, height, stride)
            histograms.append(sift.compute(resized, keypoints)[1])
            places.append(where)
        counts = np.concatenate(histograms)
        counts /= np.maximum(counts.sum(axis=1, keepdims=True), 1)  # flat regions give zeros
        return Described(np.sqrt(counts, out=counts), np.concatenate(places))


@lru_cache(maxsize=64)
def _grid(width: int, height: int, stride: int) -> tuple[list[Any], np.ndarray]:
    """Keypoints whose windows lie inside the image, and their places `(M, 2)` from 0 to 1."""
    axes = [
        np.arange((_WINDOW + (side - _WINDOW) % stride) // 2, side - _WINDOW // 2 + 1, stride)
        for side in (width, height)
    ]
    centres = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    keypoint = opencv().KeyPoint
    keypoints = [keypoint(x, y, _KEYPOINT_SIZE, 0) for x, y in centres.tolist()]
    return keypoints, (centres / (width, height)).astype(np.float32)
