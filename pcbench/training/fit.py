"""Training a model into a run folder: a network under Lightning, a classical one by its `fit`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from pcbench import classical
from pcbench.batch import Clouds
from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.models import Architecture, Network
from pcbench.ops.normalisation import synchronise_batch_norms
from pcbench.runs.files import Row, write_csv
from pcbench.runs.folder import Run
from pcbench.training.checkpoints import save_as_only_epoch
from pcbench.training.optimizers import Recipe
from pcbench.training.ranks import Rank, other_ranks
from pcbench.training.scenes import SceneBatches
from pcbench.training.step import TrainingStep
from pcbench.training.trainer_settings import TrainerSettings
from pcbench.transforms import Pipeline

OnEpoch = Callable[[Row], None]
_MOST_WORKERS = 8


@dataclass(frozen=True)
class Training:
    """All that decides a training, apart from the data."""

    architecture: Architecture
    augmentation: Pipeline
    recipe: Recipe = Recipe()
    trainer: TrainerSettings = TrainerSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    seed: int = 0
    weights: Mapping[str, Tensor] | None = None
    """Pretrained tensors that replace a new model's."""

    def check(self, data: Dataset) -> None:
        """Refuse now what could not be trained, before there is a run."""
        if isinstance(self.architecture, classical.ClassicalArchitecture):
            if self.augmentation or self.weights or self.trainer.processes > 1:
                raise InputError(
                    f"model={self.architecture.name} fits once, in one process, on the data as it "
                    "is. Leave out transform, pretrained and trainer.devices."
                )
        else:
            self._own_batch_size(data)

    def fit(self, data: Dataset, run: Run | None, on_epoch: OnEpoch = lambda _: None) -> None:
        """Train on from whatever `run` holds. Of several nodes only the first has a run."""

        def report(row: Row) -> None:
            say(_epoch_line(row, data.problem.headline))
            on_epoch(row)

        if run and isinstance(self.architecture, classical.ClassicalArchitecture):
            self._fit_classical(self.architecture.build(data.problem), data, run, on_epoch)
            return
        first = Rank.first_on_node(self.trainer)
        # The first rank hands its weights to the others.
        joining = partial(replace(self, weights=None)._fit_network, data, None, None)
        with other_ranks(joining, first, self.trainer.devices):
            self._fit_network(data, run, report, first)

    def _fit_network(
        self, data: Dataset, run: Run | None, report: OnEpoch | None, rank: Rank
    ) -> None:
        from pcbench.training.module import Learner
        from pcbench.training.trainer import run_trainer

        step = self._step(data)
        if run:
            run.update(parameters=sum(parameter.numel() for parameter in step.model.parameters()))
        single = self.evaluation.model_copy(update={"votes": 1, "fragments": 1})
        val = data.val.held(self.trainer.device) if data.val else None
        evaluator = Evaluator(step.model, data.problem, single)
        learner = Learner(step, evaluator, val, run, report, chooses=data.val is not data.test)
        run_trainer(learner, self.trainer, rank)

    def _fit_classical(
        self, model: classical.Pipeline, data: Dataset, run: Run, on_epoch: OnEpoch
    ) -> None:
        started = time.perf_counter()
        curve = model.fit(data.train, self.seed)
        row: Row = {"epoch": 0, "train/seconds": time.perf_counter() - started}
        run.update(selection=curve)
        save_as_only_epoch(model, run, row)
        write_csv(run.path / "history.csv", [row])
        chosen = "".join(f", with C = {r['regularisation']:g}" for r in curve if r["chosen"])
        say(f"Fitted in {row['train/seconds']:.1f} s{chosen}")
        on_epoch(row)

    def _model(self, data: Dataset) -> Network:
        torch.manual_seed(self.seed)
        model = self.architecture.build(data.problem)
        model.load_state_dict(self.weights or {}, strict=False)
        if self.trainer.processes > 1 and self.trainer.sync_batchnorm:
            synchronise_batch_norms(model)
        return model.to(self.trainer.device)

    def _step(self, data: Dataset) -> TrainingStep:
        """A new model and its step, with the training clouds on the device or their loader."""
        device, workers = self.trainer.device, data.source.workers
        if workers is None:  # on a CPU they would only take cores from the model
            workers = min(torch.get_num_threads() - 1, _MOST_WORKERS) * (device.type != "cpu")
        clouds: Clouds | SceneBatches = (
            SceneBatches(data.train, self.augmentation, self.architecture, self.seed, workers)
            if data.problem.scenes
            else data.train.clouds().to(device)
        )
        return TrainingStep(
            self._model(data),
            clouds,
            self.augmentation,
            self.recipe,
            batch_size=self._own_batch_size(data),
            seed=self.seed,
            bfloat16=self.trainer.bfloat16,
            max_gradient_norm=self.trainer.gradient_clip_val,
        )

    def _own_batch_size(self, data: Dataset) -> int:
        """Each process's share of a batch."""
        processes = self.trainer.processes
        joint = processes > 1 and self.trainer.sync_batchnorm
        least = 1 if self.architecture.VOXELS or joint else 2  # BatchNorm needs two clouds
        if data.batch_size % processes or data.batch_size < least * processes:
            raise InputError(
                f"data.batch_size={data.batch_size} is not valid. "
                f"Set a multiple of {processes}, and at least {least * processes}."
                if processes > 1
                else "data.batch_size=1 is not valid. BatchNorm needs 2 clouds or more."
            )
        return max(least, min(data.batch_size, len(data.train)) // processes)


def _epoch_line(row: Row, score: str) -> str:
    validated = f"  val/{score} {row[f'val/{score}']:.1%}" if f"val/{score}" in row else ""
    loss, seconds = row["train/loss"], row["train/seconds"]
    return f"epoch {row['epoch']:>3}  loss {loss:.3f}{validated}  {seconds:.1f} s"
