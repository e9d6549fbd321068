"""The Lightning module: epochs, validation, history, checkpoints and resuming."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.data.dataset import Split
from pcbench.errors import DivergedError
from pcbench.evaluation.evaluator import Evaluator
from pcbench.runs.files import Row, write_csv
from pcbench.runs.folder import Run
from pcbench.settings import hash_to_int
from pcbench.training.checkpoints import best_epoch, describe_model, read_checkpoint
from pcbench.training.step import TrainingStep

_STEPS_BETWEEN_CHECKS = 100  # reading the loss waits for the device


def epoch_batches(clouds: int, batch_size: int) -> Tensor:
    """A shuffle as `(steps, batch_size)`. The first clouds fill up the last batch.

    So every cloud is seen, shapes are static, and BatchNorm never meets a batch of one.
    """
    slots = torch.arange(math.ceil(clouds / batch_size) * batch_size) % clouds
    return torch.randperm(clouds)[slots].view(-1, batch_size)


class Learner(LightningModule):
    """Lightning's batches are step numbers only: the step fetches the data itself."""

    def __init__(
        self,
        step: TrainingStep,
        evaluator: Evaluator,
        val: Clouds | Split | None,
        run: Run | None,
        on_epoch: Callable[[Row], None] | None,
        *,
        chooses: bool = True,
    ) -> None:
        """Only the first of several processes has a `run`.

        Unless `val` `chooses` the best epoch, because the run is scored on it, the last is kept.
        """
        super().__init__()
        self.automatic_optimization = False
        self.model = step.model
        self.step, self.evaluator, self.val, self.chooses = step, evaluator, val, chooses
        self.run, self.on_epoch = run, on_epoch
        self.history: list[Row] = []
        self.best: Row | None = None

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return self.step.optimizers

    def train_dataloader(self) -> range:
        return range(math.ceil(len(self.step.clouds) / self._batch_size))

    def on_fit_start(self) -> None:
        if self.trainer.world_size > 1:
            self.step.distribute(self.manual_backward)
        saved = None
        if self.run and self.run.checkpoint("last").exists():
            saved = read_checkpoint(self.run.checkpoint("last"))
            saved["best"] = best_epoch(self.run)
            write_csv(self.run.path / "history.csv", saved["pcbench"]["history"])
        if saved := self.trainer.strategy.broadcast(saved):
            self._restore(saved)

    def _restore(self, saved: dict[str, Any]) -> None:
        """Lightning's own would cut the optimisers off from the rate that the step sets."""
        self.load_state_dict(saved["state_dict"])
        for optimizer, stored in zip(self.step.optimizers, saved["optimizer_states"], strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": stored["state"]})
            for group in optimizer.param_groups:
                group["lr"] = self.step.rate
        self.history, self.best = saved["pcbench"]["history"], saved["best"]
        epochs: Any = self.trainer.fit_loop.epoch_progress.current
        epochs.ready = epochs.started = epochs.processed = epochs.completed = len(self.history)
        self._step_counter.total.ready = self._step_counter.total.completed = saved["global_step"]

    def on_train_epoch_start(self) -> None:
        self._started, self._steps_taken = time.perf_counter(), 0
        # The order and the dropout of an epoch depend on nothing that came before it.
        torch.manual_seed(hash_to_int(self.step.seed, self.current_epoch))
        batches = epoch_batches(len(self.step.clouds), self._batch_size)
        if rank := self.global_rank:
            torch.manual_seed(hash_to_int(self.step.seed, self.current_epoch, rank))
        own = batches.chunk(self.trainer.world_size, dim=1)[rank]
        self._batches = self.step.epoch(own, self.global_step)
        self._total_steps = int(self.trainer.estimated_stepping_batches)
        self.step.loss_sum.zero_()

    def training_step(self, batch: int) -> None:
        self.step(next(self._batches), self.global_step, self._total_steps)
        # Lightning counts calls to its optimiser wrappers, which a replayed graph never makes.
        self._step_counter.increment_ready()
        self._step_counter.increment_completed()
        self._steps_taken += 1
        if self._steps_taken % _STEPS_BETWEEN_CHECKS == 0:
            self._mean_loss()

    def on_train_epoch_end(self) -> None:
        row: Row = {
            "epoch": self.current_epoch,
            "train/loss": self._mean_loss(),
            "train/seconds": time.perf_counter() - self._started,
            "train/lr": self.step.rate.item(),
        }
        sums = [tensor.float().sum() for tensor in self.model.state_dict().values()]
        self._require_finite(torch.stack(sums))
        if self.val is not None and self._validates_now():
            row |= {f"val/{name}": score for name, score in self._validate(self.val).items()}
        self.history.append(row)
        if self._is_best(row):
            self.best = row
            self._save("best", weights_only=True)
        self._save("last", weights_only=False)
        if self.run and self.on_epoch:
            write_csv(self.run.path / "history.csv", self.history)
            self.on_epoch(row)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["pcbench"] = describe_model(self.model) | {"history": self.history}

    @property
    def _batch_size(self) -> int:
        return len(self.step.indices) * self.trainer.world_size

    @property
    def _step_counter(self) -> Any:
        return self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress

    def _mean_loss(self) -> float:
        total = self.trainer.strategy.reduce(self.step.loss_sum.clone(), reduce_op="mean")
        self._require_finite(total)
        return total.item() / self._steps_taken

    def _validate(self, val: Clouds | Split) -> dict[str, float]:
        ranks = self.trainer.world_size
        for buffer in self.model.buffers() if ranks > 1 else ():
            torch.distributed.broadcast(buffer, 0)  # unsynchronised BatchNorms differ
        try:
            return self.evaluator.metrics(val, (self.global_rank, ranks))
        except DivergedError:
            raise self._diverged() from None

    def _save(self, which: str, weights_only: bool) -> None:
        """Every process must ask; the first one writes."""
        path = self.run.checkpoint(which) if self.run else which
        self.trainer.save_checkpoint(path, weights_only=weights_only)

    def _validates_now(self) -> bool:
        due = (self.current_epoch + 1) % (self.trainer.check_val_every_n_epoch or 1) == 0
        return due or self.global_step >= self._total_steps or self.trainer.should_stop

    def _is_best(self, row: Row) -> bool:
        """Without validation the latest epoch is best. Of equals, the later has trained more."""
        key = f"val/{self.model.problem.headline}"
        return not self.chooses or row.get(key, -1) >= (self.best or {}).get(key, -1)

    def _require_finite(self, values: Tensor) -> None:
        if not values.isfinite().all():
            raise self._diverged()

    def _diverged(self) -> DivergedError:
        kept = (
            f"The last good epoch is kept in {self.run.checkpoint('last')}."
            if self.history and self.run
            else "No epoch had finished, so there is no checkpoint."
        )
        return DivergedError(
            f"Training turned NaN or infinite in epoch {self.current_epoch}. {kept} "
            "Try a lower recipe.lr, or trainer.gradient_clip_val=1."
        )
