"""One file per architecture."""

from collections.abc import Mapping
from typing import Any

from pcbench.models.base import Architecture, Network
from pcbench.models.pointnet import PointNetArchitecture
from pcbench.problem import Problem
from pcbench.settings import parse_named

ARCHITECTURES: dict[str, type[Architecture]] = {"pointnet": PointNetArchitecture}


def parse_architecture(values: Mapping[str, Any]) -> Architecture:
    return parse_named(ARCHITECTURES, values, "model")


def create_model(name: str, problem: Problem, **arguments: Any) -> Network:
    """A new network for `problem`, usually a dataset's; `arguments` are its `model.*` keys."""
    return parse_architecture({"name": name, **arguments}).build(problem)
