"""`pcbench compare`'s tables, charts and page."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcbench.console import say
from pcbench.reporting.charts import PALETTE, Chart, Curves, Heatmap, Series
from pcbench.reporting.figures import draw
from pcbench.reporting.pages import write_page
from pcbench.reporting.tables import Entry, Table
from pcbench.reporting.wording import SCORE_NAMES, bounds, scores_in, written
from pcbench.runs.comparison import (
    Column,
    Curve,
    Gap,
    clean_column,
    collect_curves,
    collect_summaries,
    corruption_columns,
    find_gaps,
)
from pcbench.runs.files import Row
from pcbench.runs.groups import Group, LeftOut, differing
from pcbench.runs.statistics import CONFIDENCE, mean_and_deviation

_RANKING_SUMMARIES = {"auc": "AUC", "mean_error": "error", "mce": "mCE", "relative_mce": "RmCE"}
_LOWER_IS_BETTER = ("calibration_error", "mean_error", "mce", "relative_mce")
_SPREAD = "Mean ± sample deviation over seeds; with one seed, the 95% interval over clouds."


@dataclass(frozen=True)
class Figures:
    """One column: by group, the rows (one per seed) that hold the figure `key`."""

    heading: str
    key: str
    rows: dict[str, list[Row]]
    complement: bool = False
    """Whether the rows hold an error, and its score is to be shown."""

    def values(self, label: str) -> list[float]:
        found = [row[self.key] for row in self.rows.get(label, []) if row.get(self.key) is not None]
        return [1 - value for value in found] if self.complement else found


@dataclass(frozen=True)
class Comparison:
    lead: str
    warnings: list[str]
    tables: dict[str, Table]
    """By the stem of their files."""
    charts: list[Chart]

    @classmethod
    def of(cls, groups: Sequence[Group], left_out: Sequence[LeftOut]) -> "Comparison":
        datasets = list(dict.fromkeys(map(_dataset, groups)))
        clean = clean_column(groups)
        groups = sorted(
            groups,
            key=lambda g: (
                datasets.index(_dataset(g)),
                -np.mean([m.score for m in clean[g.label]]),
            ),
        )
        curves, summaries = collect_curves(groups), collect_summaries(groups)
        conditions = {"clean": clean}
        conditions |= {f"{c.title}={c.hardest()}": c.levels[c.hardest()] for c in curves}
        tested = conditions | corruption_columns(groups)
        gaps = [gap for name, column in tested.items() for gap in find_gaps(name, column)]

        scores = dict.fromkeys(s for g in groups for s in scores_in(g.members[0].clean.clean))
        clean_rows = {label: [m.row for m in seeds] for label, seeds in clean.items()}
        ranking = [Figures(SCORE_NAMES[score], score, clean_rows) for score in scores]
        perturbed = [Figures(name, "score", _score_rows(c)) for name, c in conditions.items()]
        for (title, key), rows in summaries.items():
            part, _, name = key.rpartition("/")
            if name in _RANKING_SUMMARIES:
                ranking.append(Figures(f"{title} {_RANKING_SUMMARIES[name]}", key, rows))
            elif name == "error":
                heading = part if title == "corruptions" else f"{title} {part}"
                perturbed.append(Figures(heading, key, rows, complement=True))

        caption = f"In percent, except mCE. {_SPREAD} The best of each column is bold."
        tables = {
            "leaderboard": _figure_table("Leaderboard", groups, ranking, datasets, caption),
            "robustness": _figure_table(
                "Training against test perturbation",
                groups,
                perturbed,
                datasets,
                f"{_headline(groups)} in percent, at each axis's hardest level; corruptions are "
                f"averaged over their severities. {_SPREAD}",
            ),
            "significance": _gap_table(gaps),
            "differences": _difference_table(groups),
            "runs": _run_table(groups),
            "excluded": _left_out_table(left_out),
        }
        warnings = (
            [f"{len(left_out)} left out: see the table of excluded runs."] if left_out else []
        )
        if len(datasets) > 1:
            warnings.append(
                f"These runs were tested on {len(datasets)} different sets of clouds (see the "
                "column 'data'). Scores compare, and gaps are tested, only within one."
            )
        charts: list[Chart] = [_matrix(groups, perturbed)] if groups else []
        charts += [_overlay(groups, curve) for curve in curves]
        runs = sum(len(group.members) for group in groups)
        lead = f"Runs: {runs}. Configurations, apart from the seed: {len(groups)}."
        return cls(lead, warnings, tables, charts)

    def print(self) -> None:
        say(self.lead)
        for stem, table in self.tables.items():
            if table.rows and stem != "runs":
                table.print()
        say("")
        for warning in self.warnings:
            say(f"Warning: {warning}")

    def save(self, folder: Path) -> Path:
        """Write the tables, the figures and the page, and return the page's path."""
        for stem, table in self.tables.items():
            table.save(folder, stem)
        for chart in self.charts:
            draw(chart, folder / "figures")
        shown = {"tables": {stem: table for stem, table in self.tables.items() if table.rows}}
        return write_page(folder / "comparison.html", "comparison.html", {}, **vars(self) | shown)


def _dataset(group: Group) -> str:
    return f"{group.settings['data.name']} {group.members[0].clean.design.clouds[:6]}"


def _headline(groups: Sequence[Group]) -> str:
    return " or ".join(dict.fromkeys(SCORE_NAMES[g.first.problem.headline] for g in groups))


def _score_rows(column: Column) -> dict[str, list[Row]]:
    """Each run's headline score and its bounds, under the one name `score`."""
    return {
        label: [
            {
                f"score{end}": m.row[m.member.run.problem.headline + end]
                for end in ("", "_low", "_high")
            }
            for m in seeds
        ]
        for label, seeds in column.items()
    }


def _figure_table(
    title: str, groups: Sequence[Group], columns: list[Figures], datasets: list[str], caption: str
) -> Table:
    records: list[Row] = [
        {"config": group.label}
        | ({"data": _dataset(group)} if len(datasets) > 1 else {})
        | {"seeds": len(group.members)}
        for group in groups
    ]
    headings = list(records[0]) if records else []
    rows = [[Entry(str(value)) for value in record.values()] for record in records]
    for column in columns:
        spreads = {g.label: mean_and_deviation(v) for g in groups if (v := column.values(g.label))}
        best: dict[str, float] = {}
        choose = min if column.key in _LOWER_IS_BETTER else max
        for group in (group for group in groups if group.label in spreads):
            own = spreads[group.label][0]
            best[_dataset(group)] = choose(own, best.get(_dataset(group), own))
        for group, record, row in zip(groups, records, rows, strict=True):
            mean, deviation = spreads.get(group.label, (None, None))
            count = len(column.values(group.label))
            record |= {column.heading: mean, f"{column.heading} sd": deviation}
            text, notes = written(column.key, mean), []
            if deviation is not None:
                text += f" ± {written(column.key, deviation)}"
            elif count and not column.complement:
                notes.append(bounds(column.rows[group.label][0], column.key))
            if 0 < count < len(group.members):
                notes.append(f"n={count}")
            strong = len(spreads) > 1 and count > 0 and mean == best[_dataset(group)]
            row.append(Entry(text, ", ".join(notes), strong))
    names = headings + [column.heading for column in columns]
    return Table(title, names, rows, caption, len(headings) - 1, records)


def _plain_table(title: str, records: list[Row], caption: str = "") -> Table:
    columns = list(records[0]) if records else []
    rows = [[Entry("–" if v is None else str(v)) for v in record.values()] for record in records]
    return Table(title, columns, rows, caption, len(columns), records)


def _gap_table(gaps: Sequence[Gap]) -> Table:
    records = [
        {
            "condition": gap.condition,
            "best": gap.leader,
            "against": gap.other,
            "varying": "clouds and seeds" if gap.over_seeds else "clouds",
            "gap": gap.size,
            "p": gap.p_value,
            "significant": gap.p_value < 1 - CONFIDENCE,
        }
        for gap in gaps
    ]
    rows = [
        [
            *(Entry(str(text)) for text in list(record.values())[:4]),
            Entry(written("gap", gap.size)),
            Entry("<0.001" if gap.p_value < 0.001 else f"{gap.p_value:.3f}"),
            Entry("yes", strong=True) if record["significant"] else Entry("no"),
        ]
        for gap, record in zip(gaps, records, strict=True)
    ]
    caption = (
        "Paired tests on the same clouds, at 5% after Holm's adjustment. Where only clouds vary, "
        "the result is about these very weights; another seed may reverse it."
    )
    columns = list(records[0]) if records else []
    return Table("Which gaps are significant", columns, rows, caption, 4, records)


def _difference_table(groups: Sequence[Group]) -> Table:
    keys = differing([group.settings for group in groups])
    records = [{"config": g.label} | {key: g.settings.get(key) for key in keys} for g in groups]
    return _plain_table("Config keys that differ", records if keys else [])


def _run_table(groups: Sequence[Group]) -> Table:
    records = [
        {
            "config": g.label,
            "seed": m.run.config["seed"],
            "name": m.run.name,
            "folder": str(m.run.path),
        }
        for g in groups
        for m in g.members
    ]
    return _plain_table("Runs", records)


def _left_out_table(left_out: Sequence[LeftOut]) -> Table:
    records = [{"folder": str(r.path), "status": r.status, "reason": r.reason} for r in left_out]
    return _plain_table("Excluded runs", records)


def _matrix(groups: Sequence[Group], columns: list[Figures]) -> Heatmap:
    shown = groups[: 2 * len(PALETTE)]
    values = [
        [float(np.mean(v)) if (v := c.values(g.label)) else None for c in columns] for g in shown
    ]
    title = f"{_headline(groups)} (%)" + (
        f", best {len(shown)}" if len(shown) < len(groups) else ""
    )
    headings, labels = [column.heading for column in columns], [group.label for group in shown]
    return Heatmap("robustness", title, "tested under", "trained with", headings, labels, values)


def _overlay(groups: Sequence[Group], curve: Curve) -> Curves:
    """The band is the deviation over seeds, or with one seed its interval."""
    by_level = {float(level): _score_rows(curve.levels[level]) for level in sorted(curve.levels)}
    series = []
    for group in groups:
        points = []
        for level, rows in by_level.items():
            if seeds := rows.get(group.label):
                mean, spread = mean_and_deviation([row["score"] for row in seeds])
                alone = seeds[0]["score_low"], seeds[0]["score_high"]
                points.append(
                    (level, mean, *(alone if spread is None else (mean - spread, mean + spread)))
                )
        if points:
            series.append(Series(group.label, *zip(*points, strict=True)))
    title = curve.title + (f", best {len(PALETTE)}" if len(series) > len(PALETTE) else "")
    stem, axis = re.sub(r"\W+", "_", curve.title).strip("_")[:150], curve.axis
    y_label = f"{_headline(groups)} (%)"
    return Curves(
        stem, title, axis.label, y_label, series[: len(PALETTE)], list(by_level), axis.logarithmic
    )
