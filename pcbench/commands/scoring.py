"""The keys that `eval` and `predict` share."""

from typing import Literal

from pcbench.models import Network
from pcbench.settings import Section, Settings
from pcbench.training import hardware
from pcbench.training.checkpoints import load


class ScoringConfig(Settings):
    run: str
    checkpoint: Literal["best", "last"]
    allow: str | list[str] | None
    model: dict[Literal["backend"], str | None]
    trainer: dict[Literal["accelerator"], str]
    evaluation: Section

    def load(self) -> Network:
        device = hardware.choose_device(self.trainer["accelerator"])
        model = load(self.run, self.checkpoint, allow=self.allow, backend=self.model["backend"])
        return model.to(device)


def given(section: Section) -> Section:
    """Without the keys that the command left null."""
    return {key: value for key, value in section.items() if value is not None}
