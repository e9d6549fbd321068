"""Batched transforms on the device. One implementation serves augmentation and sweeps."""

from collections.abc import Mapping
from typing import Any

from pcbench.errors import InputError, unknown_name
from pcbench.problem import Problem
from pcbench.settings import import_class
from pcbench.transforms import density, geometry, images, mixing, scenes, sensor
from pcbench.transforms.base import Pipeline, Transform, apply_all
from pcbench.transforms.draws import Draws

__all__ = ["TRANSFORMS", "Draws", "Pipeline", "Transform", "apply_all", "parse_transform"]

TRANSFORMS: dict[str, type[Transform]] = {
    "rotation": geometry.Rotation,
    "scale": geometry.Scale,
    "shear": geometry.Shear,
    "translation": geometry.Translation,
    "jitter": geometry.Jitter,
    "points": density.Subsample,
    "dropout_global": density.DropoutGlobal,
    "dropout_local": density.DropoutLocal,
    "occlusion": density.Occlusion,
    "add_global": density.AddGlobal,
    "add_local": density.AddLocal,
    "point_dropout": density.PointDropout,
    "thinning": density.Thinning,
    "warp": mixing.Warp,
    "mix": mixing.Mix,
    "flip": scenes.Flip,
    "elastic": scenes.Elastic,
    "merge": scenes.Merge,
    "resolution": images.Resolution,
    "color_jitter": sensor.ColorJitter,
    "color_loss": sensor.ColorLoss,
    "beam_loss": sensor.BeamLoss,
}


def transform_class(name: str, values: Mapping[str, Any]) -> type[Transform]:
    """The class that `values["transform"]`, or else `name`, gives by name or import path."""
    kind = str(values.get("transform", name))
    if "." in kind:
        return import_class(kind, Transform)
    if kind not in TRANSFORMS:
        raise unknown_name("transform", kind, TRANSFORMS)
    return TRANSFORMS[kind]


def parse_transform(name: str, values: Mapping[str, Any], problem: Problem, key: str) -> Transform:
    """The transform that the config under `key` describes, checked against `problem`."""
    if not isinstance(values, Mapping):
        raise InputError(f"{key}={values!r} is not valid. Set {key}.level instead.")
    options = {option: value for option, value in values.items() if option != "transform"}
    transform = transform_class(name, values).parse(options, key)
    if problem.images and not transform.IMAGES:
        raise InputError(f"{key} is for clouds. Images have the axes rotation and resolution.")
    transform.check(problem)
    return transform
