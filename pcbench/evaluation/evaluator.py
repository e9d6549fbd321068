"""The one evaluator: validation, test and every sweep cell run through it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.errors import DivergedError
from pcbench.evaluation.accumulator import ConfusionAccumulator
from pcbench.problem import Problem
from pcbench.runs.outcomes import Outcomes
from pcbench.settings import Settings, source_digest
from pcbench.transforms import Draws, Pipeline, apply_all
from pcbench.transforms.geometry import Scale

Scorer = Callable[[Clouds], Tensor]
"""Maps clouds to logits: `(B, classes)`, or `(N, classes)` for segmentation."""

_CHUNK_POINTS = 1 << 20  # perturbed at once
_LEAST_POINTS = 256  # a smaller cloud costs as much: heads and neighbourhoods do not shrink
_VOTE = Scale(level=1.15, renormalize=False)


class EvaluationSettings(Settings):
    precision: Literal["float32", "bfloat16"] = "float32"
    votes: PositiveInt = 1
    """How many copies of each cloud are scored and averaged: itself, then stretched ones."""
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

    def perturb(self, clouds: Clouds, pipeline: Pipeline, seed: int, repeat: int = 0) -> Clouds:
        draws = Draws(clouds.ids).fork(seed).fork(repeat)
        return apply_all(pipeline, clouds, draws, self.problem)

    def evaluate(
        self, clouds: Clouds, pipeline: Pipeline | None = None, seed: int = 0, repeats: int = 1
    ) -> Outcomes:
        """Score every cloud `repeats` times, each time after another draw of `pipeline`."""
        device = self.device
        accumulator = ConfusionAccumulator(len(self.problem.classes), clouds.labels)
        with self._inference():
            for repeat in range(repeats):
                for chunk in _batches(clouds, _CHUNK_POINTS):
                    batch = self.perturb(clouds[chunk].to(device), pipeline or {}, seed, repeat)
                    sample = torch.arange(chunk.start, chunk.stop, device=device)
                    if self.problem.per_point:
                        sample, truth = batch.layout.spread(sample), batch.fields["labels"]
                    else:
                        truth = batch.labels
                    accumulator.update(sample, truth, *self.predict(batch), repeat)
        return accumulator.outcomes()

    def predict(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        """The predicted class and its probability, per cloud or per point."""
        on_cpu = self.device.type == "cpu"
        budget = self.settings.batch_points or (1 << 14 if on_cpu else 1 << 17)
        with self._inference():
            answers = [self._answer(clouds[batch]) for batch in _batches(clouds, budget)]
        prediction, confidence = map(torch.cat, zip(*answers, strict=True))
        if confidence.isnan().any():
            raise DivergedError("The model gave NaN or infinite scores, so it has no accuracy.")
        return prediction, confidence

    def _answer(self, clouds: Clouds) -> tuple[Tensor, Tensor]:
        device, problem = clouds.positions.device, self.problem
        logits = self._logits(clouds)
        if self.settings.votes > 1:
            draws = Draws(clouds.ids).fork("votes")
            others = (
                _VOTE(clouds, draws.fork(vote), problem) for vote in range(1, self.settings.votes)
            )
            logits = sum(map(self._logits, others), logits) / self.settings.votes
        if len(problem.categories) > 1:  # only the parts of the true category compete
            foreign = torch.tensor(problem.part_owners, device=device) != clouds.labels[:, None]
            logits = logits.masked_fill(clouds.layout.spread(foreign), -torch.inf)
        best, prediction = logits.max(dim=1)
        return prediction, 1 / (logits - best[:, None]).exp().sum(dim=1)

    def _logits(self, clouds: Clouds) -> Tensor:
        half = self.settings.precision == "bfloat16"
        with torch.autocast(clouds.positions.device.type, torch.bfloat16, enabled=half):
            logits = self.model(clouds).float()
        self.problem.require_scores(logits.shape, len(clouds), len(clouds.positions))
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


def _batches(clouds: Clouds, budget: int) -> Iterator[slice]:
    """Runs of clouds with up to `budget` points, and at least one cloud, each."""
    start, points = 0, 0
    for index, own_size in enumerate(clouds.layout.sizes):
        size = max(own_size, _LEAST_POINTS)
        if points and points + size > budget:
            yield slice(start, index)
            start, points = index, 0
        points += size
    yield slice(start, len(clouds))
