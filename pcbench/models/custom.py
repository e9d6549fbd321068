"""A user's own `nn.Module` as a model."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from pcbench.batch import Clouds
from pcbench.errors import InputError
from pcbench.models.base import Architecture, Network
from pcbench.problem import Problem
from pcbench.settings import import_class


class CustomArchitecture(Architecture):
    target: str
    """The import path of the module's class."""
    arguments: dict[str, Any] = {}
    packed: bool = False
    """Whether the module takes `Clouds`, instead of a tensor `(B, n, 3 + F)`."""
    capturable: bool = False
    """Whether it keeps to fixed shapes and never reads a value on the host."""

    def network(self, problem: Problem) -> "Custom":
        return Custom(self, problem)


class Custom(Network):
    architecture: CustomArchitecture

    def __init__(self, architecture: CustomArchitecture, problem: Problem) -> None:
        super().__init__(architecture, problem)
        kind = import_class(architecture.target, nn.Module)
        signature = inspect.signature(kind)
        offered = {
            "num_classes": len(problem.classes),
            "in_channels": 3 + problem.feature_width,
            "problem": problem,
        }
        arguments = {name: value for name, value in offered.items() if name in signature.parameters}
        arguments |= architecture.arguments
        if "voxel_size" not in signature.parameters and problem.scenes:
            arguments.pop("voxel_size", None)
        try:
            bound = signature.bind(**arguments)
        except TypeError as error:
            raise InputError(f"model: {architecture.target}{signature}: {error}.") from None
        self.module = kind(*bound.args, **bound.kwargs)

    def capturable(self, device: torch.device) -> bool:
        return self.architecture.capturable

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, float]:
        if self.architecture.packed:
            return self.module(clouds), 0.0
        rows, sizes = self.inputs(clouds, clouds.positions), clouds.layout.sizes
        if clouds.layout.equal:
            scores = [self.module(rows.unflatten(0, (len(clouds), -1)))]
        elif self.training:
            raise InputError(
                f"{self.architecture.target} takes clouds of equal size, and these differ. Lower "
                "data.num_points, choose another transform, or set model.packed=true."
            )
        else:
            scores = [self.module(cloud[None]) for cloud in rows.split(list(sizes))]
        joined = torch.cat([part.flatten(0, -2) for part in scores])
        self.problem.require_scores(joined.shape, len(clouds), len(rows))
        return joined, 0.0
