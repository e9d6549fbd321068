"""The `trainer.*` keys. Lightning is slow to import, and only a network's training needs it."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import torch
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from pcbench.errors import InputError
from pcbench.settings import Settings
from pcbench.training import hardware


class TrainerSettings(Settings):
    """Named as Lightning names them."""

    max_epochs: PositiveInt = 100
    max_steps: Literal[-1] | PositiveInt = -1
    accelerator: str = "auto"
    devices: PositiveInt = 1
    """GPUs, or CPU processes, on each node. They share each batch."""
    num_nodes: PositiveInt = 1
    sync_batchnorm: bool = True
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
        for name in values.keys() - cls.model_fields.keys():
            from lightning.pytorch import Trainer

            # Its other arguments act on loops and loggers that pcbench does not use.
            if name in inspect.signature(Trainer).parameters:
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

    @property
    def processes(self) -> int:
        return self.devices * self.num_nodes
