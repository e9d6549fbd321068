"""A sweep's results, and their folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcbench.runs.files import Row, read_json, write_csv, write_json
from pcbench.runs.outcomes import Outcomes
from pcbench.settings import Settings, digest

Level = int | float | str
POOLED = "pooled"  # the key of all the cells of a corruptions sweep, taken together


class Axis(Settings):
    name: str
    levels: tuple[Level, ...]
    identity: float | None = None
    """The level that changes nothing. None where the levels are names."""
    unit: str = ""
    logarithmic: bool = False
    options: dict[str, Any] = {}
    """The transform and its settings other than the level."""

    @property
    def label(self) -> str:
        notes = ", ".join(note for note in (self.unit, self.options.get("mode")) if note)
        return f"{self.name} ({notes})" if notes else self.name


class Design(Settings):
    """All that sets a sweep apart from another of the same run."""

    title: str
    """The sweep's plain name; its folder may carry a suffix."""
    axes: tuple[Axis, ...] = ()
    seed: int = 0
    repeats: int = 1
    split: str
    clouds: str
    """The fingerprint of the unperturbed clouds."""
    precision: str = "float32"
    votes: int = 1
    inference: dict[str, int] = {}
    """For scenes, the settings of tiles and fragments that are not the default."""
    weights: str = ""
    """The fingerprint of the model."""
    baseline: str | None = None
    """What mCE is relative to."""

    @property
    def released(self) -> bool:
        """Whether the clouds come from a benchmark's own files."""
        return any(axis.options.get("origin") == "released" for axis in self.axes)

    @property
    def protocol(self) -> str:
        """Equal for two sweeps whose cells, at equal levels, hold the very same clouds."""
        axes = [(axis.name, axis.options) for axis in self.axes]
        return digest(axes, self.seed, self.repeats, self.clouds)


@dataclass(frozen=True)
class SweepResult:
    name: str
    design: Design
    rows: list[Row]
    """Per cell: its level on each axis, its scores, and under `cell` the key of its outcomes."""
    clean: Row
    """The same, for the unperturbed clouds."""
    summary: Row
    outcomes_by_key: Callable[[str], Outcomes]

    def outcomes(self, row: Mapping[str, Any]) -> Outcomes:
        """The confusion matrix and the per-sample results of one of `rows`."""
        return self.outcomes_by_key(row["cell"])

    def describe(self, row: Mapping[str, Any]) -> str:
        """A cell's name, such as `rotation=90, points=50`."""
        return ", ".join(f"{axis.name}={row[axis.name]}" for axis in self.design.axes) or "clean"

    def save(self, folder: Path) -> None:
        write_csv(folder / "results.csv", self.rows)
        content = {"summary": self.summary, "clean": self.clean, "rows": self.rows}
        write_json(folder / "results.json", content)

    @classmethod
    def load(cls, folder: Path) -> "SweepResult":
        return cls(
            folder.name,
            Design(**read_json(folder / "design.json")),
            **read_json(folder / "results.json"),
            outcomes_by_key=lambda key: Outcomes.load(cell_path(folder, key)),
        )


def cell_path(folder: Path, key: str) -> Path:
    return folder / "cells" / f"{key}.npz"
