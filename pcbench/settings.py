"""Typed settings. Each component owns the schema that its config group is checked against."""

import hashlib
import inspect
import json
import pkgutil
import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pcbench.errors import InputError, unknown_name

Task = Literal["classification", "part_segmentation", "scene_segmentation"]
UpAxis = Literal["x", "y", "z"]
Share = Annotated[float, Field(ge=0, lt=1)]
Section = dict[str, Any]
"""A config group that its own component has yet to check."""


class Settings(BaseModel):
    """An immutable record that refuses unknown keys and values of the wrong type."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], key: str) -> Self:
        """Check `values`, the config under `key`, and report a fault by its full key."""
        for name in values:
            if name not in cls.model_fields:
                valid = [f"{key}.{field}".lstrip(".") for field in cls.model_fields]
                raise unknown_name("key", f"{key}.{name}".lstrip("."), valid)
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            names = takewhile(lambda part: re.fullmatch(r"\w+", str(part)), fault["loc"])
            where = ".".join([key, *map(str, names)]).strip(".")
            if fault["type"] == "missing":
                raise InputError(f"{where} is not set. Give it a value.") from None
            if fault["type"] == "literal_error" and isinstance(fault["input"], str):
                choices = re.findall(r"'(.*?)'", fault["msg"])
                if choices:
                    raise unknown_name(where, fault["input"], choices) from None
            cause = fault["msg"].removeprefix("Value error, ")
            shown = f"={fault['input']!r}" if fault["loc"] else ""
            raise InputError(f"{where}{shown} is not valid. {cause}.") from None


SettingsT = TypeVar("SettingsT", bound=Settings)


def parse_named(
    kinds: Mapping[str, type[SettingsT]], values: Mapping[str, Any], key: str
) -> SettingsT:
    """Parse `values` with the schema that their `name` picks from `kinds`."""
    name = str(values.get("name"))
    if name not in kinds:
        raise unknown_name(key, name, kinds)
    return kinds[name].parse(values, key)


def import_class(path: str, base: type) -> Any:
    """A user's subclass of `base`, by its import path."""
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {path} ({error}). Put its file in the --config-dir, or on PYTHONPATH."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{path} is not a subclass of {base.__name__}.")
    return found


def source_digest(kind: type) -> str:
    """A hash of the file that defines a user's class, so that editing it makes results stale."""
    if kind.__module__.partition(".")[0] in ("pcbench", "torch"):
        return ""
    try:
        return digest(inspect.getsource(inspect.getmodule(kind) or kind))
    except (OSError, TypeError):  # defined at a prompt
        return ""


def digest(*values: object) -> str:
    """Sixteen hex digits that identify JSON-like values on every machine."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def hash_to_int(*values: object) -> int:
    """The digest of `values` as a non-negative int64."""
    return int(digest(*values), 16) >> 1
