"""The one training step: graph-captured on CUDA when shapes are static, otherwise eager."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from pcbench.batch import Clouds
from pcbench.models import Network
from pcbench.training.losses import classification_loss, lovasz_loss
from pcbench.training.optimizers import Recipe
from pcbench.training.scenes import SceneBatches
from pcbench.transforms import Draws, Pipeline, apply_all

_WARMUP_STEPS = 3  # eager, so that kernels are compiled and optimiser states exist before capture


class TrainingStep:
    """Picks a batch from resident clouds, augments it and updates the model, with no sync.

    All that changes from step to step is written into fixed tensors, which a graph can read.
    Scenes instead arrive from their loader, augmented already.
    """

    def __init__(
        self,
        model: Network,
        clouds: Clouds | SceneBatches,
        augmentation: Pipeline,
        recipe: Recipe,
        *,
        batch_size: int,
        seed: int = 0,
        bfloat16: bool = False,
        max_gradient_norm: float | None = None,
    ) -> None:
        device = next(model.parameters()).device
        self.model, self.augmentation = model, augmentation
        self.clouds = model.prepare(clouds) if isinstance(clouds, Clouds) else clouds
        self._mixes = not model.problem.per_point and any(t.MIXES for t in augmentation.values())
        self.recipe, self.seed = recipe, seed
        self.bfloat16, self.max_gradient_norm = bfloat16, max_gradient_norm
        self.indices = torch.zeros(batch_size, dtype=torch.int64, device=device)
        self.number = torch.zeros((), dtype=torch.int64, device=device)
        self.rate = torch.tensor(recipe.lr, device=device)
        self.loss_sum = torch.zeros((), device=device)
        self.optimizers = recipe.optimizers(model, self.rate)
        self._backward: Callable[[Tensor], None] = Tensor.backward
        static = isinstance(clouds, Clouds) and clouds.layout.equal
        static = static and all(t.CAPTURABLE for t in augmentation.values())
        captured = static and device.type == "cuda" and model.capturable(device)
        self._stream = torch.cuda.Stream(device) if captured else None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._warm_steps = 0

    def distribute(self, backward: Callable[[Tensor], None]) -> None:
        """Use a backward pass that averages gradients over processes, which no graph can hold."""
        self._backward, self._stream = backward, None

    def epoch(self, batches: Tensor, first_step: int) -> Iterator[Tensor | Clouds]:
        """What to call each step with, for the clouds that indices `(steps, B)` name."""
        if isinstance(self.clouds, SceneBatches):
            return self.clouds.epoch(batches, first_step)
        return iter(batches.to(self.indices.device))

    def __call__(self, batch: Tensor | Clouds, number: int, total: int) -> None:
        """Take step `number` of `total`, on a loaded batch or on the clouds `(B,)`."""
        self.rate.fill_(self.recipe.rate(number, total))
        if isinstance(batch, Clouds):
            self.learn_from(batch.to(self.indices.device))
            return
        self.indices.copy_(batch)
        self.number.fill_(number)
        # Either mode may take the step through the host.
        checked = torch.is_anomaly_enabled() or torch.are_deterministic_algorithms_enabled()
        if self._stream is None or checked:
            self.compute()
        elif self._warm_steps < _WARMUP_STEPS:
            self._warm_steps += 1
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self.compute()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                # Thread-local, so that a logger's or a progress bar's thread cannot spoil it.
                with torch.cuda.graph(
                    self._graph, stream=self._stream, capture_error_mode="thread_local"
                ):
                    self.compute()
            self._graph.replay()

    def batch(self) -> Clouds:
        assert isinstance(self.clouds, Clouds)
        batch = self.clouds[self.indices]
        if self._mixes:  # each point carries its cloud's class, wherever it goes
            batch = batch.with_fields(labels=batch.layout.spread(batch.labels))
        draws = Draws(batch.ids).fork("training").fork(self.seed).fork(self.number)
        return apply_all(self.augmentation, batch, draws, self.model.problem)

    def compute(self) -> None:
        self.learn_from(self.batch())

    def learn_from(self, batch: Clouds) -> None:
        truth = batch.fields["labels"] if self.model.problem.per_point else batch.labels
        if self._mixes:
            classes = torch.arange(len(self.model.problem.classes), device=truth.device)
            shares = batch.layout.mean((batch.fields["labels"][:, None] == classes).float())
            truth = functional.normalize(shares, p=1, dim=1)
        # A cached cast of the weights would outlive the update.
        with torch.autocast(
            truth.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False
        ):
            scores, penalty = self.model.scores_and_penalty(batch)
        loss = classification_loss(scores.float(), truth, self.recipe.label_smoothing) + penalty
        if self.recipe.lovasz and self.model.problem.per_point:
            loss = loss + self.recipe.lovasz * lovasz_loss(scores.float(), truth)
        self._backward(loss)
        if self.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.max_gradient_norm)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        self.loss_sum += loss.detach()
