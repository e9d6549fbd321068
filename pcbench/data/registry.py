"""The datasets by name."""

from collections.abc import Mapping
from typing import Any

from pcbench.data.arrays import Arrays
from pcbench.data.dataset import Dataset
from pcbench.data.folder import Folder
from pcbench.data.modelnet import ModelNet, ModelNet10
from pcbench.data.rooms import Rooms
from pcbench.data.s3dis import S3DIS
from pcbench.data.scannet import ScanNet
from pcbench.data.scanobjectnn import ScanObjectNN
from pcbench.data.scene15 import Scene15
from pcbench.data.semantickitti import SemanticKitti
from pcbench.data.shapenetpart import ShapeNetPart
from pcbench.data.shapes import ShapeParts, Shapes
from pcbench.data.source import DataSource
from pcbench.settings import parse_named

SOURCES: dict[str, type[DataSource]] = {
    "arrays": Arrays,
    "folder": Folder,
    "modelnet": ModelNet,
    "modelnet10": ModelNet10,
    "rooms": Rooms,
    "s3dis": S3DIS,
    "scannet": ScanNet,
    "scanobjectnn": ScanObjectNN,
    "scene15": Scene15,
    "semantickitti": SemanticKitti,
    "shape_parts": ShapeParts,
    "shapenetpart": ShapeNetPart,
    "shapes": Shapes,
}


def parse_source(values: Mapping[str, Any]) -> DataSource:
    return parse_named(SOURCES, values, "data")


def load_data(name: str, **settings: Any) -> Dataset:
    """Prepare a dataset, or open it from the cache; `settings` are its `data.*` keys."""
    return Dataset.load(parse_source({"name": name, **settings}))
