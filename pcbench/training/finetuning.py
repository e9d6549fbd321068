"""Which of a pretrained model's tensors a new training starts from."""

import torch
from torch import Tensor

from pcbench.errors import InputError
from pcbench.models import Architecture, Network
from pcbench.problem import Problem

_FREE_KEYS = {"backend", "dropout", "voxel_size", "orthogonality"}  # no tensor depends on them


def transferred(
    pretrained: Network, architecture: Architecture, problem: Problem
) -> dict[str, Tensor]:
    """All the tensors; for other classes, all but those that depend on the classes."""
    theirs, ours = (a.model_dump(mode="json") for a in (pretrained.architecture, architecture))
    if theirs["name"] != ours["name"]:
        raise InputError(f"pretrained is a {theirs['name']}. Add model={theirs['name']}.")
    if keys := [key for key in theirs if key not in _FREE_KEYS and theirs[key] != ours.get(key)]:
        wanted = " ".join(f"model.{key}={str(theirs[key]).replace(' ', '')}" for key in keys)
        raise InputError(f"pretrained has other settings than this model. Add {wanted}.")
    trained = pretrained.problem
    if trained.features != problem.features:
        raise InputError(
            f"pretrained takes the features [{','.join(trained.features)}], and the data gives "
            f"[{','.join(problem.features)}]. Set data.features, or use data that has them."
        )
    weights = pretrained.state_dict()
    if (trained.task, trained.classes) == (problem.task, problem.classes):
        return weights
    # As many classes may still be other classes. What would grow with one more is theirs.
    shapes = _shapes(architecture, problem)
    grown = _shapes(architecture, problem.model_copy(update={"classes": (*problem.classes, "")}))
    return {
        name: tensor
        for name, tensor in weights.items()
        if shapes.get(name) == grown.get(name) == tensor.shape
    }


def _shapes(architecture: Architecture, problem: Problem) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in architecture.build(problem).state_dict().items()}
