"""The weights that torch-pointcloud publishes, read into pcbench's networks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pcbench.data.scannet import NYU40_IDS
from pcbench.data.semantickitti import RAW_IDS
from pcbench.errors import InputError
from pcbench.models import Network, create_model
from pcbench.models.spvcnn import input_scales
from pcbench.problem import Problem

OWNER = "torch-pointcloud"
_PROBLEMS = {
    "scannet": Problem(
        task="scene_segmentation",
        classes=tuple(NYU40_IDS),
        label_ids=tuple(NYU40_IDS.values()),
        features=("colors", "normals"),
    ),
    "semantickitti": Problem(
        task="scene_segmentation",
        classes=tuple(RAW_IDS),
        label_ids=tuple(ids[0] for ids in RAW_IDS.values()),
        features=("intensity",),
        origin="sensor",
    ),
}


@dataclass(frozen=True)
class Published:
    model: str
    width: float
    data: str
    revision: str


PUBLISHED = {
    "spunet-v1m1.scannet20.pointcept": Published(
        "spunet", 1.0, "scannet", "641cc7cc6035a4086dfed9f70d839e9f551d5955"
    ),
    "spvcnn-119gmacs.semantickitti.mit-han-lab": Published(
        "spvcnn", 1.0, "semantickitti", "0f6344036b8e67c69155d3bfce1d9dd1f7e968a3"
    ),
    "spvcnn-47gmacs.semantickitti.mit-han-lab": Published(
        "spvcnn", 0.64, "semantickitti", "9638ee6c61ea72a9e33ab403f7c6d046a51703be"
    ),
    "spvcnn-30gmacs.semantickitti.mit-han-lab": Published(
        "spvcnn", 0.5, "semantickitti", "19835c445d4a1e0c40c6db62fbcc5625d639ab9f"
    ),
}

# From their names to ours, in order. Their SpUNet numbers its decoder's stages backwards.
_RENAMES: dict[str, list[tuple[str, Any]]] = {
    "spunet": [
        (r"^encoder\.conv_input\.", "stem."),
        (r"^encoder\.down\.(\d)", r"unet.down.\1.resample"),
        (r"^encoder\.enc\.(\d)\.block", r"unet.down.\1.blocks."),
        (r"^decoder\.up\.(\d)", lambda found: f"unet.up.{3 - int(found[1])}.resample"),
        (r"^decoder\.dec\.(\d)\.block", lambda found: f"unet.up.{3 - int(found[1])}.blocks."),
        (r"\.proj\.", ".skip."),
        (r"(stem|resample|skip)\.0\.", r"\1."),
        (r"(stem|resample|skip)\.1\.", r"\1.norm."),
    ],
    "spvcnn": [
        (r"^encoder\.block3\.fusion", "branch.0"),
        (r"^decoder\.block([13])\.fusion", lambda found: f"branch.{(int(found[1]) + 1) // 2}"),
        (r"^encoder\.block", "unet.down."),
        (r"^decoder\.block(\d)\.blocks\.0", r"unet.up.\1.blocks.1"),
        (r"^decoder\.block", "unet.up."),
        (r"upsample\.residual", "blocks.0"),
        (r"downsample|upsample\.conv", "resample"),
        (r"\.lin\.", ".linear."),
        (r"(\.conv)?\.kernel$", ".weight"),
        (r"\.conv_skip\.", ".skip."),
        (r"\.norm_skip\.", ".skip.norm."),
    ],
}
_SHARED_RENAMES = [
    (r"\.module\.", "."),
    (r"\.conv1\.", ".first."),
    (r"\.norm1\.", ".first.norm."),
    (r"\.conv2\.", ".second."),
    (r"\.norm2\.", ".second.norm."),
    (r"^head\.", "output."),
]


def dataset_of(problem: Problem) -> str | None:
    """The benchmark that has these classes."""
    return next((name for name, own in _PROBLEMS.items() if own.classes == problem.classes), None)


def load_published(path: Path, settings: Mapping[str, Any]) -> Network:
    """The model whose names and shapes the file has. `settings` are further `model.*` keys."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        stored = load_file(path)
    except (SafetensorError, OSError):
        raise InputError(f"{path}: is not a whole safetensors file. Download it again.") from None
    for published in PUBLISHED.values():
        problem = _PROBLEMS[published.data]
        with torch.device("meta"):
            model = create_model(published.model, problem, width=published.width, **settings)
        try:
            model.load_state_dict(_converted(stored, published.model, problem), assign=True)
        except (RuntimeError, KeyError):
            continue
        return model.eval()
    raise InputError(f"{path}: holds the weights of none of {', '.join(PUBLISHED)}.")


def _converted(stored: Mapping[str, Tensor], model: str, problem: Problem) -> dict[str, Tensor]:
    weights = {}
    for name, tensor in stored.items():
        if name.endswith(".kernel"):
            tensor = _from_torchsparse(tensor)
        elif tensor.ndim == 5:
            tensor = _from_spconv(tensor)[0].T if name == "head.weight" else _from_spconv(tensor)
        for pattern, replacement in (*_RENAMES[model], *_SHARED_RENAMES):
            name = re.sub(pattern, replacement, name)
        weights[name] = tensor.float().contiguous() if tensor.is_floating_point() else tensor
    for name in [name for name in weights if name.endswith(".linear.bias")]:
        mean = name.replace("linear.bias", "norm.running_mean")  # which then does the bias's work
        weights[mean] = weights[mean] - weights.pop(name)
    if model == "spvcnn":
        weights["stem.0.weight"] = (
            weights["stem.0.weight"] / torch.tensor(input_scales(problem))[:, None]
        )
    return weights


def _from_spconv(kernel: Tensor) -> Tensor:
    """`(O, k, k, k, I)` to `(K, I, O)`. spconv reads a kernel of size 1 as if it were `(I, O)`."""
    outputs, size, *_, inputs = kernel.shape
    return kernel.reshape(1, inputs, outputs) if size == 1 else kernel.flatten(1, 3).movedim(0, 2)


def _from_torchsparse(kernel: Tensor) -> Tensor:
    """`(K, I, O)`, in which odd kernels have x fastest; or `(I, O)`."""
    if kernel.ndim == 2:
        return kernel[None]
    odd = len(kernel) == 27
    return kernel.unflatten(0, (3, 3, 3)).transpose(0, 2).flatten(0, 2) if odd else kernel
