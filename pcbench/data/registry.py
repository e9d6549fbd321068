"""The datasets by name."""

from collections.abc import Mapping
from typing import Any

from pcbench.data.arrays import Arrays
from pcbench.data.dataset import Dataset
from pcbench.data.modelnet import ModelNet, ModelNet10
from pcbench.data.scanobjectnn import ScanObjectNN
from pcbench.data.shapenetpart import ShapeNetPart
from pcbench.data.shapes import ShapeParts, Shapes
from pcbench.data.source import DataSource
from pcbench.settings import parse_named

SOURCES: dict[str, type[DataSource]] = {
    "arrays": Arrays,
    "modelnet": ModelNet,
    "modelnet10": ModelNet10,
    "scanobjectnn": ScanObjectNN,
    "shape_parts": ShapeParts,
    "shapenetpart": ShapeNetPart,
    "shapes": Shapes,
}


def parse_source(values: Mapping[str, Any]) -> DataSource:
    return parse_named(SOURCES, values, "data")


def load_data(name: str, **settings: Any) -> Dataset:
    """Prepare a dataset, or open it from the cache; `settings` are its `data.*` keys."""
    return Dataset.load(parse_source({"name": name, **settings}))
