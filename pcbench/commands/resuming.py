"""Carrying a run on: with `resume=RUN`, or when a multirun is launched again."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from pcbench.data.dataset import Dataset
from pcbench.data.registry import parse_source
from pcbench.errors import InputError
from pcbench.runs.files import flatten
from pcbench.runs.folder import Run
from pcbench.runs.groups import recipe_of
from pcbench.transforms import TRANSFORMS

# They suit a run to the machine that carries it on.
_MACHINE_KEYS = (
    "allow", "logger", "data.root", "data.workers", "model.backend", "evaluation.batch_points",
    "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.enable_progress_bar",
)  # fmt: skip


def resumed_config(run: Run, composed: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The run's own config, with those of the typed `overrides` that change no result."""
    if "recipe" not in run.config:
        raise InputError(f"{run.path} holds weights that were only scored. Use `pcbench eval`.")
    config = deepcopy(run.config)
    config["allow"] = None  # only a user can allow code to run
    own, typed = flatten(config) | run.info["choices"], flatten(composed)
    for override in overrides:
        key, _, value = override.lstrip("+").partition("=")
        section, _, name = key.partition(".")
        repeated = key == "resume" or override in run.info["overrides"]
        unchanged = repeated or own.get(key, ...) == typed.get(key, value)
        if key in _MACHINE_KEYS or section == "logger":
            config[section] = config[section] | {name: typed[key]} if name else composed[key]
        elif not unchanged:
            raise InputError(
                f"{override} would change {run.path}, which resumes with its own config. Leave "
                "it out, or start a new run from these weights with pretrained=RUN."
            )
    _require_allowed(config, composed)
    return config


def _require_allowed(config: dict[str, Any], composed: dict[str, Any]) -> None:
    """A run's config may be someone else's, so only classes that the user names may run."""

    def classes(values: dict[str, Any]) -> set[str]:
        steps = [*values.get("transform", {}).items(), *values["sweep"]["axes"].items()]
        named = [own.get("transform", name) for name, own in steps if isinstance(own, dict)]
        models = [values["model"][key] for key in ("_target_", "target") if key in values["model"]]
        return {*map(str, models), *(str(name) for name in named if name not in TRANSFORMS)}

    allowed = config["allow"] if isinstance(config["allow"], list) else [config["allow"]]
    if foreign := sorted(classes(config) - classes(composed) - set(allowed)):
        raise InputError(
            f"Resuming would import and run {' and '.join(foreign)}. If you trust that code, add "
            f"allow=[{','.join(sorted(classes(config)))}]."
        )


def earlier_try(folder: Path, config: dict[str, Any]) -> Run | None:
    """The run that an earlier launch of this multirun job began in `folder`."""
    if not (folder / "run.json").exists():
        return None
    run = Run(folder)
    if "problem" not in run.info:  # it failed before it began, and holds nothing else
        (folder / "config.yaml").unlink(missing_ok=True)
        (folder / "run.json").unlink()
        return None
    if "recipe" not in run.config or _job(run.config) != _job(config):
        raise Run.taken(folder)
    source = parse_source(config["data"])
    moved = source.model_dump(mode="json").get("root") != run.config["data"].get("root")
    if moved and Dataset.load(source).fingerprint != run.info["data_fingerprint"]:
        raise Run.taken(folder)
    return run


def _job(config: dict[str, Any]) -> tuple[object, ...]:
    recipe = {key: value for key, value in recipe_of(config).items() if key not in _MACHINE_KEYS}
    return recipe, config["seed"], config["sweep"]
