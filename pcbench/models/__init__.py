"""One file per architecture."""

from collections.abc import Mapping
from typing import Any

from pcbench.models.base import Architecture, Network
from pcbench.models.custom import CustomArchitecture
from pcbench.models.dgcnn import DgcnnArchitecture
from pcbench.models.pointnet import PointNetArchitecture
from pcbench.models.pointnet2 import PointNet2Architecture
from pcbench.models.pointnext import PointNeXtArchitecture
from pcbench.models.spunet import SpUNetArchitecture
from pcbench.models.spvcnn import SpvcnnArchitecture
from pcbench.problem import Problem
from pcbench.settings import parse_named

ARCHITECTURES: dict[str, type[Architecture]] = {
    "dgcnn": DgcnnArchitecture,
    "pointnet": PointNetArchitecture,
    "pointnet2": PointNet2Architecture,
    "pointnext": PointNeXtArchitecture,
    "spunet": SpUNetArchitecture,
    "spvcnn": SpvcnnArchitecture,
}


def parse_architecture(values: Mapping[str, Any]) -> Architecture:
    """From a `model` config, where `_target_` names a user's class, or from a checkpoint."""
    if "_target_" in values:
        target = str(values["_target_"])
        own = ("name", "invariant", "packed", "capturable")
        arguments = {key: value for key, value in values.items() if key not in (*own, "_target_")}
        described = {"name": target.rpartition(".")[2], "target": target, "arguments": arguments}
        if isinstance(arguments.get("voxel_size"), int | float):  # the module may want it too
            described["voxel_size"] = arguments["voxel_size"]
        values = described | {key: values[key] for key in own if key in values}
    if "target" in values:
        return CustomArchitecture.parse(values, "model")
    from pcbench.classical import CLASSICAL  # which builds on this package

    return parse_named(ARCHITECTURES | CLASSICAL, values, "model")


def create_model(name: str, problem: Problem, **arguments: Any) -> Network:
    """A new network for `problem`, usually a dataset's; `arguments` are its `model.*` keys."""
    return parse_architecture({"name": name, **arguments}).build(problem)
