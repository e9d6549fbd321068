"""Checkpoints: Lightning's format with plain values only, enough alone to predict."""

import os
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from pcbench.errors import InputError
from pcbench.models import Network, parse_architecture
from pcbench.problem import Problem
from pcbench.runs.files import replacing
from pcbench.runs.folder import FORMAT_VERSION, Run, require_known_format


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer overwrites in place when the temp folder is on another disk."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            os.fsync(file.fileno())


def describe_model(model: Network) -> dict[str, Any]:
    """What a checkpoint holds under `pcbench`."""
    return {
        "format": FORMAT_VERSION,
        "model": model.architecture.model_dump(mode="json"),
        "problem": model.problem.model_dump(mode="json"),
    }


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} does not exist: the run saved no such epoch. Train it again.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
        version = content["pcbench"]["format"]
    except (pickle.UnpicklingError, RuntimeError, OSError, EOFError, LookupError, TypeError):
        raise InputError(f"{path}: is not a whole pcbench checkpoint. Restore it.") from None
    require_known_format(version, path)
    return content


def load(run: Path | str, checkpoint: str = "best", *, allow: str | None = None) -> Network:
    """The model of a run folder or a checkpoint file, on the CPU and in evaluation mode.

    Only pcbench's own classes are built, and the one whose import path `allow` gives.
    """
    path = Path(run).expanduser()
    if not path.is_file():
        path = Run(path).checkpoint(checkpoint)
    content = read_checkpoint(path)
    described = content["pcbench"]
    architecture = parse_architecture(described["model"])
    if (target := getattr(architecture, "target", allow)) != allow:
        raise InputError(
            f"{path} would import and run {target}. If you trust that code, add allow={target}."
        )
    model = architecture.build(Problem(**described["problem"]))
    try:
        model.load_state_dict(
            {k.removeprefix("model."): v for k, v in content["state_dict"].items()}
        )
    except RuntimeError:
        raise InputError(
            f"{path}: its weights do not fit {architecture.name}. Restore the code that trained it."
        ) from None
    return model.eval()
