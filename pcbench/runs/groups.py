"""Finding runs, and grouping those that differ only in their seed."""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcbench.errors import InputError
from pcbench.runs.files import Row, flatten
from pcbench.runs.folder import Run
from pcbench.runs.sweeps import SweepResult
from pcbench.settings import digest

# These change no weight. Where the data lies matters only through its fingerprint.
_INCIDENTAL = (
    "seed", "name", "logger.", "sweep.", "data.root", "data.url", "data.checksum",
    "trainer.enable_progress_bar", "evaluation.batch_points", "data.workers", "resume", "allow",
)  # fmt: skip
# What a config means that lacks these keys.
_UNSTATED = {
    "pretrained": None, "model.voxel_size": 0.04, "recipe.lovasz": 0.0, "trainer.num_nodes": 1,
    "trainer.sync_batchnorm": True, "evaluation.fragments": 1, "evaluation.tile_points": None,
}  # fmt: skip


@dataclass(frozen=True)
class Member:
    """A run that has its scores."""

    run: Run
    clean: SweepResult
    sweeps: list[SweepResult]
    """Those of its best checkpoint."""


@dataclass(frozen=True)
class Group:
    """One recipe on one dataset, with a run for each seed."""

    label: str
    settings: Row
    members: list[Member]

    @property
    def first(self) -> Run:
        return self.members[0].run


@dataclass(frozen=True)
class LeftOut:
    path: Path
    status: str
    reason: str


def find_runs(patterns: Iterable[str]) -> list[Path]:
    """Every run folder at or below the folders or globs `patterns`."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        typed = Path(pattern).expanduser()
        roots = [str(typed)] if typed.exists() else glob.glob(str(typed), recursive=True)  # noqa: PTH207
        below = [folder for root in sorted(roots) for folder in _run_folders(root)]
        if not below:
            raise InputError(f"runs: there is no run at or below {pattern}. Name another folder.")
        found |= {folder.resolve(): folder for folder in below}
    return list(found.values())


def _run_folders(root: str) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        children.sort()
        if "run.json" in files:
            children.clear()
            yield Path(folder)


def group_runs(folders: Iterable[Path]) -> tuple[list[Group], list[LeftOut]]:
    recipes: dict[str, tuple[Row, dict[int, Member]]] = {}
    left_out = []
    for folder in folders:
        try:
            run = Run(folder)
            member = _member(run)
        except (InputError, OSError) as error:
            left_out.append(LeftOut(folder, "unreadable", str(error)))
            continue
        if member is None:
            reason = run.info.get("error", "It has not finished.")
            left_out.append(LeftOut(folder, run.status, reason))
            continue
        settings = recipe_of(run.config)
        key = digest(settings, run.info["data_fingerprint"])
        seeds, seed = recipes.setdefault(key, (settings, {}))[1], run.config["seed"]
        if seed in seeds:  # counting a seed twice would shrink the deviation
            older, member = sorted([seeds[seed], member], key=lambda m: m.run.info["started"])
            reason = f"{member.run.path} has the same config and seed."
            left_out.append(LeftOut(older.run.path, "repeated", reason))
        seeds[seed] = member
    groups = [Group("", settings, list(seeds.values())) for settings, seeds in recipes.values()]
    labels = _labels(groups)
    return [Group(n, g.settings, g.members) for n, g in zip(labels, groups, strict=True)], left_out


def recipe_of(config: Row) -> Row:
    """The dotted keys of a config that decide its scores, apart from the seed."""
    return {k: v for k, v in (_UNSTATED | flatten(config)).items() if not k.startswith(_INCIDENTAL)}


def _member(run: Run) -> Member | None:
    clean = run.clean
    if run.info["status"] != "finished" or clean is None:
        return None
    # The run's own test set, or a released one that is the same for every run.
    sweeps = [
        sweep
        for sweep in run.sweeps
        if sweep.design.axes
        and sweep.design.weights == clean.design.weights
        and (sweep.design.clouds == clean.design.clouds or sweep.design.released)
    ]
    return Member(run, clean, sweeps)


def differing(records: Sequence[Row]) -> list[str]:
    """The keys whose value is not the same in every record."""
    keys = dict.fromkeys(key for record in records for key in record)
    return [key for key in keys if len({repr(record.get(key)) for record in records}) > 1]


def _labels(groups: list[Group]) -> list[str]:
    """The user's own name, or else the least that tells a group from the others."""
    typed = [_as_typed(group) for group in groups]
    keys = differing(typed)
    labels = []
    for group, options in zip(groups, typed, strict=True):
        names = {member.run.config.get("name") for member in group.members}
        told = [f"{key}={options[key]}" for key in keys if key in options]
        own = names.pop() if len(names) == 1 else None
        labels.append(str(own or " ".join(told) or group.settings["model.name"]))
    alike = defaultdict(list)
    for index, label in enumerate(labels):
        alike[label].append(index)
    for indices in alike.values():
        keys = differing([groups[index].settings for index in indices])[:3]
        for number, index in enumerate(indices, 1) if len(indices) > 1 else ():
            told = [f"{key}={groups[index].settings.get(key)}" for key in keys]
            labels[index] = " ".join([labels[index], *told, f"#{number}"])
    return labels


def _as_typed(group: Group) -> dict[str, Any]:
    """The options and overrides that a group was launched with."""
    info = group.first.info
    overridden = [override.partition("=")[0].lstrip("+~") for override in info["overrides"]]
    choices = {k: v for k, v in info["choices"].items() if k not in ("sweep", "logger")}
    return choices | {key: group.settings[key] for key in overridden if key in group.settings}
