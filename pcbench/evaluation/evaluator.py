"""The one evaluator: validation, test and every sweep cell run through it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pcbench.batch import Batch, Clouds, Layout
from pcbench.classical import Pipeline as Classical
from pcbench.console import say
from pcbench.data.dataset import Split
from pcbench.errors import DivergedError
from pcbench.evaluation.accumulator import ConfusionAccumulator
from pcbench.evaluation.inferers import by_fragments, by_tiles
from pcbench.models import Network
from pcbench.problem import Problem
from pcbench.runs.outcomes import Outcomes
from pcbench.runs.scores import Tallies
from pcbench.settings import Settings, source_digest
from pcbench.transforms import Draws, Pipeline, apply_all
from pcbench.transforms.base import BatchT
from pcbench.transforms.geometry import Rotation, Scale

Scorer = Callable[[Any], Tensor]
"""Maps `Clouds` or `Images` to logits: `(B, classes)`, or `(N, classes)` for segmentation."""

TILE_VOXELS = 400_000  # of a scene, above which a voxel network scores it in tiles
_CHUNK_POINTS, _CHUNK_PIXELS = 1 << 20, 1 << 24  # perturbed at once
_LEAST_POINTS = 256  # a smaller cloud costs as much: heads and neighbourhoods do not shrink
_LEAST_TILE = 64


class EvaluationSettings(Settings):
    precision: Literal["float32", "bfloat16"] = "float32"
    votes: PositiveInt = 1
    """How many copies are scored and averaged: itself, then stretched clouds or turned scenes."""
    fragments: PositiveInt = 1
    """How many of the points in a scene's voxel are scored, each in a pass of its own."""
    tile_points: Annotated[int, Field(ge=_LEAST_TILE)] | None = None
    """The voxels of a scene that one pass sees; by default as suits the model."""
    batch_points: PositiveInt | None = None
    """Points per forward pass; by default as suits the device. `data.batch_size` plays no part."""


@dataclass(frozen=True)
class Evaluator:
    model: Scorer
    problem: Problem
    settings: EvaluationSettings = EvaluationSettings()

    @property
    def device(self) -> torch.device:
        """Where the model's tensors are."""
        return next((tensor.device for tensor in self._tensors()), torch.device("cpu"))

    def fingerprint(self) -> str:
        """A hash of the model's weights, and of any code in it that is the user's own."""
        kinds = set(map(type, self.model.modules())) if isinstance(self.model, nn.Module) else ()
        content = hashlib.sha256("".join(sorted(set(map(source_digest, kinds)))).encode())
        for tensor in self._tensors():
            content.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().tobytes())
        return content.hexdigest()[:16]

    def perturb(self, clouds: BatchT, pipeline: Pipeline, seed: int, repeat: int = 0) -> BatchT:
        draws = Draws(clouds.ids).fork(seed).fork(repeat)
        return apply_all(pipeline, clouds, draws, self.problem)

    def metrics(self, samples: Batch | Split, share: tuple[int, int] = (0, 1)) -> dict[str, float]:
        """Accuracy, mIoU and the other scores."""
        outcomes = self.evaluate(samples, share=share)
        return {k: float(v) for k, v in Tallies.of(outcomes, self.problem).scores().items()}

    def evaluate(
        self,
        samples: Batch | Split,
        pipeline: Pipeline | None = None,
        seed: int = 0,
        repeats: int = 1,
        share: tuple[int, int] = (0, 1),
    ) -> Outcomes:
        """Score every sample `repeats` times, each time after another draw of `pipeline`.

        Of n processes that share the samples, the i-th passes `share=(i, n)`.
        """
        problem, device, (rank, ranks) = self.problem, self.device, share
        labels = torch.as_tensor(samples.labels, device=device)
        accumulator = ConfusionAccumulator(len(problem.classes), labels, ranks > 1)
        budget = _CHUNK_PIXELS if problem.images else 1 if problem.scenes else _CHUNK_POINTS
        own = len(labels) * rank // ranks, len(labels) * (rank + 1) // ranks
        with self._inference():
            for repeat in range(repeats):
                for chunk in _batches(samples.layout, budget, *own):
                    batch: Any = samples[chunk].to(device)
                    batch = self.perturb(batch, pipeline or {}, seed, repeat)
                    prediction, confidence = self.predict(batch)
                    sample = torch.arange(chunk.start, chunk.stop, device=device)
                    truth = batch.labels.to(device)
                    if problem.per_point:
                        sample, truth = batch.layout.spread(sample), batch.fields["labels"]
                    accumulator.update(sample, truth, prediction, confidence, repeat)
        return accumulator.outcomes()

    def predict(self, samples: Batch) -> tuple[Tensor, Tensor]:
        """The predicted class and its probability, per sample or per point."""
        answers = []
        with self._inference():
            for logits in self._passes(samples):
                for rows in logits.split(_CHUNK_POINTS):
                    best, prediction = rows.max(dim=1)
                    answers.append((prediction, 1 / (rows - best[:, None]).exp().sum(dim=1)))
        prediction, confidence = map(torch.cat, zip(*answers, strict=True))
        if confidence.isnan().any():
            raise DivergedError("The model gave NaN or infinite scores, so it has no accuracy.")
        return prediction, confidence

    def logits(self, samples: Batch) -> Tensor:
        """`(B, classes)`, or for segmentation `(N, classes)`, with a row for every point."""
        with self._inference():
            parts = list(self._passes(samples.to(self.device)))
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _passes(self, samples: Batch) -> Iterator[Tensor]:
        budget = self.settings.batch_points or (1 << 14 if self.device.type == "cpu" else 1 << 17)
        if self.problem.scenes:
            budget = 1
        elif self.problem.images or isinstance(self.model, Classical):
            budget = _CHUNK_PIXELS
        start = 0
        while start < len(samples):
            batch = next(_batches(samples.layout, budget, start, len(samples)))
            try:
                logits = self._voted(samples[batch])
            except torch.OutOfMemoryError:
                if batch.stop == start + 1:
                    raise
                budget = sum(samples.layout.sizes[batch]) // 2
                continue
            start = batch.stop
            yield logits

    def _voted(self, batch: Batch) -> Tensor:
        problem, votes = self.problem, self.settings.votes
        score = self._scene_logits if problem.scenes else self._forward
        logits = score(batch)
        if not isinstance(batch, Clouds):
            return logits
        if votes > 1:
            draws = Draws(batch.ids).fork("votes")
            vary = Rotation(level=180) if problem.scenes else Scale(level=1.15, renormalize=False)
            for vote in range(1, votes):
                logits = logits + score(vary(batch, draws.fork(vote), problem))
            logits = logits / votes
        if len(problem.categories) > 1:  # only the parts of the true category compete
            owners = torch.tensor(problem.part_owners, device=logits.device)
            foreign = owners != batch.labels[:, None]
            logits = logits.masked_fill(batch.layout.spread(foreign), -torch.inf)
        return logits

    def _scene_logits(self, scene: Any) -> Tensor:
        if not isinstance(self.model, Network):
            return self._forward(scene)
        architecture, problem = self.model.architecture, self.model.problem
        # A point network must meet crops as large as it was trained on.
        usual = TILE_VOXELS if architecture.VOXELS else architecture.crop_points(problem)
        limit = self.settings.tile_points or usual
        while True:
            tiled = partial(
                by_tiles,
                lambda tile: self._forward(architecture.framed(tile, problem)),
                limit=limit,
                core_share=0.75 if architecture.VOXELS else 0.5,
            )
            try:
                return by_fragments(tiled, scene, architecture.voxel_size, self.settings.fragments)
            except torch.OutOfMemoryError:
                if (limit := min(limit, scene.size) // 2) < _LEAST_TILE:
                    raise
                say(f"The GPU ran out of memory, so this scene is cut into tiles of {limit:,}.")

    def _forward(self, batch: Batch) -> Tensor:
        half = self.settings.precision == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16, enabled=half):
            logits = self.model(batch).float()
        self.problem.require_scores(logits.shape, len(batch), sum(batch.layout.sizes))
        return logits

    def _tensors(self) -> Iterator[Tensor]:
        if isinstance(self.model, nn.Module):
            yield from chain(self.model.parameters(), self.model.buffers())

    @contextmanager
    def _inference(self) -> Iterator[None]:
        modules = self.model.modules() if isinstance(self.model, nn.Module) else ()
        training = [module for module in modules if module.training]
        if isinstance(self.model, nn.Module):
            self.model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True


def _batches(layout: Layout, budget: int, start: int, stop: int) -> Iterator[slice]:
    """The samples from `start` to `stop` in runs of up to `budget` points, and of at least one."""
    points = 0
    for index in range(start, stop):
        size = max(layout.sizes[index], _LEAST_POINTS)
        if points and points + size > budget:
            yield slice(start, index)
            start, points = index, 0
        points += size
    if points:
        yield slice(start, stop)
