"""The Lightning trainer, set up for a module that does its own stepping, logging and saving."""

import logging
import warnings
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from pcbench.console import progress_bar
from pcbench.errors import InputError
from pcbench.models.custom import Custom
from pcbench.training.checkpoints import write_checkpoint
from pcbench.training.module import Learner
from pcbench.training.ranks import Rank
from pcbench.training.trainer_settings import TrainerSettings

# The step itself casts and clips, since both must lie inside the captured graph.
_NOT_FOR_LIGHTNING = {
    "accelerator", "devices", "sync_batchnorm", "precision", "gradient_clip_val",
    "enable_progress_bar",
}  # fmt: skip


def run_trainer(learner: Learner, settings: TrainerSettings, rank: Rank) -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # A user's module may leave weights unused.
    ddp = DDPStrategy(find_unused_parameters=isinstance(learner.model, Custom))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        try:
            Trainer(
                **settings.model_dump(exclude=_NOT_FOR_LIGHTNING),
                accelerator=settings.device.type,
                devices=list(rank.gpus) or settings.devices,
                strategy=ddp if settings.processes > 1 else "auto",
                default_root_dir=learner.run.path if learner.run else None,
                callbacks=[_EpochBar()] if settings.enable_progress_bar and learner.run else [],
                plugins=[_AtomicCheckpointIO(), _Environment(rank)],
                logger=False,
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=False,
                use_distributed_sampler=False,
            ).fit(learner)
        except MisconfigurationException as error:
            raise InputError(f"trainer: {error}") from None


class _Environment(LightningEnvironment):
    """Lightning would start ranks by running the command again: under `-m`, the whole multirun."""

    def __init__(self, rank: Rank) -> None:
        super().__init__()
        self.rank = rank

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return self.rank.address

    @property
    def main_port(self) -> int:
        return self.rank.port

    def local_rank(self) -> int:
        return self.rank.local

    def node_rank(self) -> int:
        return self.rank.node


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer overwrites in place when the temp folder is on another disk."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_checkpoint(Path(path), checkpoint)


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
