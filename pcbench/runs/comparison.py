"""Groups of runs side by side: their figures over seeds, and which gaps are real."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pcbench.runs.files import Row
from pcbench.runs.groups import Group, Member, differing
from pcbench.runs.scores import Tallies
from pcbench.runs.statistics import gap_over_seeds, holm, paired_test, resampling_weights
from pcbench.runs.summaries import curve_rows
from pcbench.runs.sweeps import POOLED, Axis, Level, SweepResult
from pcbench.settings import digest


@dataclass(frozen=True)
class Measured:
    """One cell of one run."""

    member: Member
    sweep: SweepResult
    row: Row

    @property
    def score(self) -> float:
        return self.row[self.member.run.problem.headline]

    def tallies(self) -> Tallies:
        return Tallies.of(self.sweep.outcomes(self.row), self.member.run.problem)


Column = dict[str, list[Measured]]
"""One cell of every group that has it: by the group's label, a measurement per seed."""


@dataclass
class Curve:
    """One axis, as swept in one way, across all groups."""

    axis: Axis
    title: str = ""
    levels: dict[Level, Column] = field(default_factory=lambda: defaultdict(dict))

    def hardest(self) -> Level:
        """Of the levels that most groups have, the last on the way from the identity."""
        most = max(map(len, self.levels.values()))
        shared = [float(level) for level, column in self.levels.items() if len(column) == most]
        level = min(shared) if min(shared) < (self.axis.identity or 0) else max(shared)
        return int(level) if level % 1 == 0 else level


@dataclass(frozen=True)
class Gap:
    """How far a group stands behind the best on the same clouds."""

    condition: str
    leader: str
    other: str
    size: float
    p_value: float
    """Adjusted by Holm's method for the other gaps of its condition."""
    over_seeds: bool
    """Whether the test allows for the spread between seeds, besides that between clouds."""


def clean_column(groups: Sequence[Group]) -> Column:
    return {g.label: [Measured(m, m.clean, m.clean.clean) for m in g.members] for g in groups}


def collect_curves(groups: Sequence[Group]) -> list[Curve]:
    """Every axis that was swept, whether alone or as the edge of a grid."""
    curves: dict[str, Curve] = {}
    details: dict[str, Row] = {}
    for group, member, sweep in _sweeps(groups):
        axes = sweep.design.axes
        for axis in axes if "corruption" not in sweep.rows[0] else ():
            detail = axis.options | _draws(sweep)
            key = digest(axis.name, detail)
            for index in curve_rows(axes, sweep.rows, axis):
                details[key] = detail
                row, curve = sweep.rows[index], curves.setdefault(key, Curve(axis))
                _add(curve.levels[row[axis.name]], group, Measured(member, sweep, row))
    titles = _titles({key: curve.axis.name for key, curve in curves.items()}, details)
    for key, curve in curves.items():
        curve.title = titles[key]
    return list(curves.values())


def corruption_columns(groups: Sequence[Group]) -> dict[str, Column]:
    """Each suite of corruptions as one condition: the mean over all its cells."""
    columns: dict[str, Column] = defaultdict(dict)
    names, details = {}, {}
    for group, member, sweep in _sweeps(groups):
        if "mean_error" in sweep.summary:
            key = digest(sweep.design.title, _draws(sweep))
            names[key], details[key] = sweep.design.title, _draws(sweep)
            row = {member.run.problem.headline: 1 - sweep.summary["mean_error"], "cell": POOLED}
            _add(columns[key], group, Measured(member, sweep, row))
    titles = _titles(names, details)
    return {titles[key]: column for key, column in columns.items()}


def _add(column: Column, group: Group, measured: Measured) -> None:
    """A run counts once, however many of its sweeps hold the cell."""
    seeds = column.setdefault(group.label, [])
    if all(found.member is not measured.member for found in seeds):
        seeds.append(measured)


def collect_summaries(groups: Sequence[Group]) -> dict[tuple[str, str], dict[str, list[Row]]]:
    """By (title, summary key), then by group: per seed, the summary that holds that key.

    Only summaries over the same levels, draws and baseline stand together.
    """
    found: dict[str, dict[str, dict[str, dict[int, Row]]]] = {}
    names: dict[bool, dict[str, str]] = {False: {}, True: {}}
    details = {}
    for group, member, sweep in _sweeps(groups):
        design = sweep.design
        for axis in design.axes:
            if axis.name == "corruption":
                name, keys = (
                    design.title,
                    [k for k in sweep.summary if not k.endswith(("_low", "_high"))],
                )
            else:
                name, keys = axis.name, [k for k in sweep.summary if k == f"{axis.name}/auc"]
            for key in keys:
                detail = axis.options | _draws(sweep) | {"levels": axis.levels}
                relative = key.endswith("ce")  # mCE and its kin
                detail["baseline"] = design.baseline if relative else None
                kind = digest(name, relative, detail)
                names[relative][kind], details[kind] = name, detail
                by_group = found.setdefault(kind, {}).setdefault(key, {})
                by_group.setdefault(group.label, {})[id(member)] = sweep.summary
    titles = _titles(names[False], details) | _titles(names[True], details)
    return {
        (titles[kind], key): {label: list(seeds.values()) for label, seeds in by_group.items()}
        for kind, by_key in found.items()
        for key, by_group in by_key.items()
    }


def _sweeps(groups: Sequence[Group]) -> Iterator[tuple[Group, Member, SweepResult]]:
    return ((g, member, sweep) for g in groups for member in g.members for sweep in member.sweeps)


def _draws(sweep: SweepResult) -> Row:
    return sweep.design.model_dump(include={"seed", "repeats", "precision", "votes"})


def _titles(names: dict[str, str], details: dict[str, Row]) -> dict[str, str]:
    """Each name, with what tells it from the others of that name."""
    titles = dict(names)
    for name, count in Counter(names.values()).items():
        keys = [key for key in names if names[key] == name and count > 1]
        told = differing([details[key] for key in keys])
        for key in keys:
            titles[key] = f"{name} ({', '.join(f'{t}={details[key].get(t)}' for t in told)})"
    return titles


def find_gaps(condition: str, column: Column) -> list[Gap]:
    """Test every group against the best of those that met the same clouds."""
    by_clouds: dict[str, list[str]] = defaultdict(list)
    for label, seeds in column.items():
        by_clouds[seeds[0].sweep.design.clouds].append(label)
    gaps = []
    for labels in by_clouds.values():
        if len(labels) > 1:
            gaps += _gaps_to_best(condition, {label: column[label] for label in labels})
    return gaps


def _gaps_to_best(condition: str, column: Column) -> list[Gap]:
    scores = {label: [found.score for found in seeds] for label, seeds in column.items()}
    leader, *others = sorted(scores, key=lambda label: -np.mean(scores[label]))
    headline = column[leader][0].member.run.problem.headline
    pooled = {label: Tallies.mean([m.tallies() for m in seeds]) for label, seeds in column.items()}
    clouds = pooled[leader].clouds
    repeated = [label for label in column if min(len(scores[label]), len(scores[leader])) > 1]
    resampled = {
        label: pooled[label].scores(resampling_weights(clouds))[headline] for label in repeated
    }
    p_values = [
        gap_over_seeds(
            scores[leader], scores[other], np.nanvar(resampled[leader] - resampled[other]), clouds
        )
        if other in repeated
        else paired_test(pooled[leader], pooled[other], headline)
        for other in others
    ]
    return [
        Gap(
            condition,
            leader,
            other,
            float(np.mean(scores[leader]) - np.mean(scores[other])),
            p,
            other in repeated,
        )
        for other, p in zip(others, holm(p_values), strict=True)
    ]
