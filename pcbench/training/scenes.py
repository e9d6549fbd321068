"""Training batches of scenes, streamed from the cache by loader workers."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pcbench.batch import Clouds
from pcbench.data.dataset import Split
from pcbench.models import Architecture
from pcbench.ops.voxels import voxelize
from pcbench.transforms import Draws, Pipeline, apply_all
from pcbench.transforms.scenes import Merge

# Named, because in a joblib worker the default is joblib's own, which torch cannot use.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


@dataclass(frozen=True)
class SceneBatches(Dataset):
    """A batch depends on its step's number alone, not on the worker that makes it."""

    split: Split
    augmentation: Pipeline
    architecture: Architecture
    seed: int
    workers: int

    def __len__(self) -> int:
        return len(self.split)

    def epoch(self, batches: Tensor, first_step: int) -> Iterator[Clouds]:
        """The crops of the scenes `(steps, B)`."""
        steps = list(enumerate(batches.tolist(), first_step))
        # With a generator of its own, the loader leaves dropout's alone.
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=self.workers,
            generator=torch.Generator(),
            multiprocessing_context=_START_METHOD if self.workers else None,
        )
        return iter(loader)

    def __getitem__(self, step: tuple[int, list[int]]) -> Clouds:
        number, scenes = step
        problem = self.split.problem
        draws = Draws(self.split.ids[scenes]).fork("training").fork(self.seed).fork(number)
        alone = {name: t for name, t in self.augmentation.items() if not t.MIXES}
        crops = []
        for scene, key in zip(scenes, draws.keys, strict=True):
            own = Draws(key[None])
            crops.append(self._crop(apply_all(alone, self.split[scene], own, problem), own))
        # Point networks need two clouds in a batch, and as dense as they will be when scored.
        mixing = {
            name: transform
            for name, transform in self.augmentation.items()
            if transform.MIXES and (self.architecture.VOXELS or not isinstance(transform, Merge))
        }
        batch = self.architecture.framed(Clouds.concatenate(crops), problem)
        return apply_all(mixing, batch, draws, problem)

    def _crop(self, scene: Clouds, draws: Draws) -> Clouds:
        """A random point of each voxel, and of those the nearest to a random one."""
        voxels = voxelize(scene.positions, scene.layout, self.architecture.voxel_size)
        rows = voxels.members(draws.integers("member", 2**31, len(voxels.grid))[0])
        limit = self.architecture.crop_points(self.split.problem)
        if len(rows) > limit:
            positions = scene.positions[rows]
            centre = positions[draws.integers("centre", len(rows))]
            distances = (positions - centre).square().sum(dim=1)
            rows = rows[distances.topk(limit, largest=False, sorted=False).indices]
        return scene.select(rows)
