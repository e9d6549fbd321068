"""The Lightning module: epochs over resident data, validation, history and checkpoints."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.errors import DivergedError
from pcbench.evaluation.evaluator import Evaluator
from pcbench.runs.files import Row, write_csv
from pcbench.runs.folder import Run
from pcbench.runs.scores import Tallies
from pcbench.settings import hash_to_int
from pcbench.training.checkpoints import describe_model
from pcbench.training.step import TrainingStep

_STEPS_BETWEEN_CHECKS = 100  # reading the loss waits for the device


def epoch_batches(clouds: int, batch_size: int) -> Tensor:
    """A shuffle as `(steps, batch_size)`. The first clouds fill up the last batch.

    So every cloud is seen, shapes are static, and BatchNorm never meets a batch of one.
    """
    slots = torch.arange(math.ceil(clouds / batch_size) * batch_size) % clouds
    return torch.randperm(clouds)[slots].view(-1, batch_size)


class Learner(LightningModule):
    """Lightning's batches are step numbers only: the data never leaves the device."""

    def __init__(
        self,
        step: TrainingStep,
        evaluator: Evaluator,
        val: Clouds | None,
        run: Run,
        on_epoch: Callable[[Row], None],
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.model = step.model
        self.step, self.evaluator, self.val = step, evaluator, val
        self.run, self.on_epoch = run, on_epoch
        self.history: list[Row] = []
        self.best: Row | None = None

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return self.step.optimizers

    def train_dataloader(self) -> range:
        return range(math.ceil(len(self.step.clouds) / len(self.step.indices)))

    def on_train_epoch_start(self) -> None:
        self._started, self._steps_taken = time.perf_counter(), 0
        # The order and the dropout of an epoch depend on nothing that came before it.
        torch.manual_seed(hash_to_int(self.step.seed, self.current_epoch))
        self._batches = epoch_batches(len(self.step.clouds), len(self.step.indices)).to(self.device)
        self._total_steps = int(self.trainer.estimated_stepping_batches)
        self.step.loss_sum.zero_()

    def training_step(self, batch: int) -> None:
        self.step(self._batches[batch], self.global_step, self._total_steps)
        # Lightning counts calls to its optimiser wrappers, which a replayed graph never makes.
        counter = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        counter.increment_ready()
        counter.increment_completed()
        self._steps_taken += 1
        if self._steps_taken % _STEPS_BETWEEN_CHECKS == 0:
            self._require_finite(self.step.loss_sum)

    def on_train_epoch_end(self) -> None:
        self._require_finite(self.step.loss_sum)
        row: Row = {
            "epoch": self.current_epoch,
            "train/loss": self.step.loss_sum.item() / self._steps_taken,
            "train/seconds": time.perf_counter() - self._started,
            "train/lr": self.step.rate.item(),
        }
        sums = [tensor.float().sum() for tensor in self.model.state_dict().values()]
        self._require_finite(torch.stack(sums))
        if self.val is not None and self._validates_now():
            try:
                outcomes = self.evaluator.evaluate(self.val)
            except DivergedError:
                raise self._diverged() from None
            scores = Tallies.of(outcomes, self.model.problem).scores()
            row |= {f"val/{name}": float(score) for name, score in scores.items()}
        self.history.append(row)
        if self._is_best(row):
            self.best = row
            self.trainer.save_checkpoint(self.run.checkpoint("best"), weights_only=True)
        self.trainer.save_checkpoint(self.run.checkpoint("last"), weights_only=False)
        write_csv(self.run.path / "history.csv", self.history)
        self.on_epoch(row)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["pcbench"] = describe_model(self.model) | {"history": self.history}

    def _validates_now(self) -> bool:
        due = (self.current_epoch + 1) % (self.trainer.check_val_every_n_epoch or 1) == 0
        return due or self.global_step >= self._total_steps or self.trainer.should_stop

    def _is_best(self, row: Row) -> bool:
        """Without validation the latest epoch is best. Of equals, the later has trained more."""
        key = f"val/{self.model.problem.headline}"
        return row.get(key, -1) >= (self.best or {}).get(key, -1)

    def _require_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            raise self._diverged()

    def _diverged(self) -> DivergedError:
        kept = (
            f"The last good epoch is kept in {self.run.checkpoint('last')}."
            if self.history
            else "No epoch had finished, so there is no checkpoint."
        )
        return DivergedError(
            f"Training turned NaN or infinite in epoch {self.current_epoch}. {kept} "
            "Try a lower recipe.lr, or trainer.gradient_clip_val=1."
        )
