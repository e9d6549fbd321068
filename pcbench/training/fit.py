"""Training a network under the Lightning trainer."""

import inspect
import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from pcbench.console import progress_bar, say
from pcbench.data.dataset import Dataset
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.models import Architecture
from pcbench.runs.files import Row
from pcbench.runs.folder import Run
from pcbench.settings import Settings
from pcbench.training import hardware
from pcbench.training.checkpoints import AtomicCheckpointIO
from pcbench.training.module import Learner
from pcbench.training.optimizers import Recipe
from pcbench.training.step import TrainingStep
from pcbench.transforms import Pipeline


class TrainerSettings(Settings):
    """The `trainer.*` keys, named as Lightning names them."""

    max_epochs: PositiveInt = 100
    max_steps: Literal[-1] | PositiveInt = -1
    accelerator: str = "auto"
    devices: Literal[1] = 1
    precision: Annotated[Literal["auto", "bf16-mixed", "32-true", "32"], BeforeValidator(str)] = (
        "auto"
    )
    """`auto` is `bf16-mixed` on hardware that multiplies bfloat16 itself."""
    gradient_clip_val: PositiveFloat | None = None
    check_val_every_n_epoch: PositiveInt = 1
    limit_train_batches: PositiveInt | Annotated[float, Field(gt=0, le=1)] | None = None
    deterministic: bool = False
    enable_progress_bar: bool = True
    max_time: Annotated[str, Field(pattern=r"^\d+:\d+:\d+:\d+$")] | None = None
    """DD:HH:MM:SS."""
    profiler: Literal["simple", "advanced", "pytorch"] | None = None
    detect_anomaly: bool = False

    @classmethod
    def from_config(cls, values: Mapping[str, Any]) -> "TrainerSettings":
        # Lightning's other arguments act on loops and loggers that pcbench does not use.
        for name in (values.keys() - cls.model_fields.keys()) & inspect.signature(
            Trainer
        ).parameters.keys():
            raise InputError(
                f"trainer.{name} is not supported. Use: {', '.join(cls.model_fields)}."
            )
        return cls.parse(values, "trainer")

    @property
    def device(self) -> torch.device:
        return hardware.choose_device(self.accelerator)

    @property
    def bfloat16(self) -> bool:
        automatic = self.precision == "auto" and hardware.has_fast_bfloat16(self.device)
        return automatic or self.precision == "bf16-mixed"

    def build(self, run: Run) -> Trainer:
        # The step itself casts and clips, since both must lie inside the captured graph.
        own = {"accelerator", "precision", "gradient_clip_val", "enable_progress_bar"}
        return Trainer(
            **self.model_dump(exclude=own),
            accelerator=self.device.type,
            default_root_dir=run.path,
            callbacks=[_EpochBar()] if self.enable_progress_bar else [],
            plugins=[AtomicCheckpointIO(), LightningEnvironment()],
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )


@dataclass(frozen=True)
class Training:
    """All that decides a training, apart from the data."""

    architecture: Architecture
    augmentation: Pipeline
    recipe: Recipe = Recipe()
    trainer: TrainerSettings = TrainerSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    seed: int = 0

    def step(self, data: Dataset) -> TrainingStep:
        """A new model and its step, with the training clouds on the device."""
        torch.manual_seed(self.seed)
        device = self.trainer.device
        return TrainingStep(
            self.architecture.build(data.problem).to(device),
            data.train.clouds().to(device),
            self.augmentation,
            self.recipe,
            batch_size=max(2, min(data.batch_size, len(data.train))),
            seed=self.seed,
            bfloat16=self.trainer.bfloat16,
            max_gradient_norm=self.trainer.gradient_clip_val,
        )

    def fit(self, data: Dataset, run: Run, on_epoch: Callable[[Row], None] = lambda _: None) -> Row:
        """Train, writing checkpoints and history into `run`. Returns the best epoch's row."""
        step = self.step(data)
        run.update(parameters=sum(parameter.numel() for parameter in step.model.parameters()))
        val = data.val and data.val.clouds().to(self.trainer.device)
        unvoted = self.evaluation.model_copy(update={"votes": 1})
        evaluator = Evaluator(step.model, data.problem, unvoted)

        def report(row: Row) -> None:
            say(_epoch_line(row, data.problem.headline))
            on_epoch(row)

        learner = Learner(step, evaluator, val or None, run, report)
        for name in ("lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
            try:
                self.trainer.build(run).fit(learner)
            except MisconfigurationException as error:
                raise InputError(f"trainer: {error}") from None
        assert learner.best is not None
        return learner.best


def _epoch_line(row: Row, score: str) -> str:
    validated = f"  val/{score} {row[f'val/{score}']:.1%}" if f"val/{score}" in row else ""
    loss, seconds = row["train/loss"], row["train/seconds"]
    return f"epoch {row['epoch']:>3}  loss {loss:.3f}{validated}  {seconds:.1f} s"


class _EpochBar(Callback):
    """One bar over all steps, drawn by its own thread so that a step only counts."""

    def __init__(self) -> None:
        self.bar = progress_bar()

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self.task = self.bar.add_task("Training", total=trainer.estimated_stepping_batches)
        self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)

    def on_train_end(self, *_: Any) -> None:
        self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.bar.stop()
