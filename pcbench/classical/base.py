"""The stages of a pipeline. They work on the CPU, wherever their tensors are kept."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from pcbench.batch import Batch, Images
from pcbench.data.dataset import Split
from pcbench.settings import Settings

T = TypeVar("T")
R = TypeVar("R")
Curve = list[dict[str, Any]]
"""A row per setting tried: `regularisation`, its cross-validated `accuracy`, and `chosen`."""

RUN_SAMPLES = 256
"""How many samples are read, encoded and cached at once."""


class Described(NamedTuple):
    """A sample's M local descriptors, at least one."""

    descriptors: np.ndarray
    """`(M, D)` float32."""
    places: np.ndarray
    """`(M, P)` float32 from 0 to 1: where in the sample each lies."""


class LocalFeatures(Settings):
    """Describes the neighbourhoods of a sample."""

    HAS_SPARSE_FORM: ClassVar[bool] = False

    @abstractmethod
    def describe(self, sample: np.ndarray, sparse: bool = False) -> Described:
        """Of pixels `(H, W)` or positions `(n, 3)`; `sparse` asks for enough for a vocabulary."""

    @abstractmethod
    def identity(self) -> object:
        """JSON-like values that change whenever the descriptors may."""


class Fitted(nn.Module):
    """A stage whose state is buffers of shapes that only fitting, or loading, decides."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.empty(0))

    def keep(self, **arrays: np.ndarray) -> None:
        for name, values in arrays.items():
            kept = torch.tensor(values, dtype=torch.float32, device=self.get_buffer(name).device)
            setattr(self, name, kept.contiguous())

    def arrays(self) -> dict[str, np.ndarray]:
        """The buffers, in the order of their names."""
        return {name: values.cpu().float().numpy() for name, values in self.named_buffers()}

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Tensor], prefix: str, *rest: Any
    ) -> None:
        for name, values in list(self.named_buffers(recurse=False)):
            if prefix + name in state_dict:
                setattr(self, name, values.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *rest)


class Encoder(nn.Module):
    """Turns each sample into one vector."""

    def fit(self, train: Split, seed: int) -> None:
        """Learn what the encoding needs from the training samples, without their labels."""

    @abstractmethod
    def forward(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        """B images `(H, W)` or clouds `(n, 3)` as `(B, E)` float32."""


class Classifier(Fitted):
    """Scores vectors."""

    @abstractmethod
    def fit(self, vectors: np.ndarray, labels: np.ndarray, seed: int) -> Curve:
        """Learn from vectors `(S, E)` and their labels `(S,)`."""

    @abstractmethod
    def forward(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors `(B, E)` to logits `(B, classes)`; in float64, lest batching round them."""


def samples_of(batch: Batch) -> list[np.ndarray]:
    """Each image `(H, W)` uint8, or each cloud `(n, 3)` float32."""
    if isinstance(batch, Images):
        return [image.contiguous().numpy() for image in batch.pixels]
    positions = batch.positions.detach().cpu().float().contiguous()
    return [cloud.numpy() for cloud in positions.split(batch.layout.sizes)]


def runs_of(count: int) -> list[slice]:
    return [slice(start, start + RUN_SAMPLES) for start in range(0, count, RUN_SAMPLES)]


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`work` on each item, in as many threads as torch has; OpenCV, Numba and libsvm allow that.

    BLAS keeps to one thread each, so results round alike however many there are.
    """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, items))


def unit(vector: np.ndarray) -> np.ndarray:
    """A vector `(E,)` at length 1 as float32; zeros stay."""
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


def in_unit_ball(positions: np.ndarray) -> np.ndarray:
    """A cloud `(n, 3)` about its centroid, with its farthest point at distance 1."""
    centred = positions - positions.mean(axis=0, dtype=np.float64)
    return (centred / (np.linalg.norm(centred, axis=1).max() or 1)).astype(np.float32)
