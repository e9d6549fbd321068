"""Checkpoints: Lightning's format with plain values only, enough alone to predict."""

import io
import os
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from pcbench.errors import InputError
from pcbench.models import Network, parse_architecture
from pcbench.problem import Problem
from pcbench.runs.files import Row, replacing
from pcbench.runs.folder import FORMAT_VERSION, Run, require_known_format
from pcbench.training.hub import locate
from pcbench.training.published import load_published


def describe_model(model: Network) -> dict[str, Any]:
    """What a checkpoint holds under `pcbench`."""
    return {
        "format": FORMAT_VERSION,
        "model": model.architecture.model_dump(mode="json", exclude={"backend"}),
        "problem": model.problem.model_dump(mode="json"),
    }


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    serialised = io.BytesIO()  # torch would report a full disk as a fault of its own
    torch.save(content, serialised)
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(serialised.getbuffer())
        file.flush()
        os.fsync(file.fileno())


def save(model: Network, path: Path | str, history: list[Row] | None = None) -> None:
    """Write a checkpoint that `load`, `eval` and `predict` take."""
    weights = {f"model.{name}": tensor.cpu() for name, tensor in model.state_dict().items()}
    described = describe_model(model) | {"history": history or []}
    write_checkpoint(Path(path), {"state_dict": weights, "pcbench": described})


def save_as_only_epoch(model: Network, run: Run, row: Row) -> None:
    for which in ("best", "last"):
        save(model, run.checkpoint(which), [row])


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


def best_epoch(run: Run) -> Row:
    """Its row of the history."""
    return read_checkpoint(run.checkpoint("best"))["pcbench"]["history"][-1]


def load(
    run: Path | str,
    checkpoint: str = "best",
    *,
    allow: str | Sequence[str] | None = None,
    backend: str | None = None,
) -> Network:
    """A model on the CPU and in evaluation mode.

    `run` is a run folder, a checkpoint, a published model's name or file, or `hf://OWNER/REPO`.
    Only pcbench's own classes are built, and those whose import paths `allow` gives.
    """
    path = locate(run, checkpoint)
    chosen = {"backend": backend} if backend else {}
    if path.suffix == ".safetensors":
        return load_published(path, chosen)
    content = read_checkpoint(path)
    described = content["pcbench"]
    architecture = parse_architecture(described["model"])
    if backend and not architecture.VOXELS:
        raise InputError(f"model.backend is for voxel networks, not {architecture.name}. Drop it.")
    architecture = parse_architecture(described["model"] | chosen)
    target = getattr(architecture, "target", None)
    if target and target not in ([allow] if isinstance(allow, str) else allow or ()):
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
