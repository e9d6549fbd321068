"""A sweep's results as tables."""

from pcbench.problem import Problem
from pcbench.reporting.tables import Entry, Table
from pcbench.reporting.wording import SCORE_NAMES, bounds, headline_summaries, scores_in, written
from pcbench.runs.files import Row
from pcbench.runs.sweeps import SweepResult


def figure(row: Row, key: str) -> Entry:
    return Entry(written(key, row[key]), bounds(row, key))


def cell_table(sweep: SweepResult, problem: Problem, *, all_intervals: bool = True) -> Table:
    """A row per cell."""
    axes, scores = sweep.design.axes, scores_in(sweep.clean)
    rows = [
        [Entry(str(row[axis.name])) for axis in axes]
        + [
            figure(row, s) if all_intervals or s == problem.headline else Entry(written(s, row[s]))
            for s in scores
        ]
        for row in sweep.rows
    ]
    columns = [axis.label for axis in axes] + [SCORE_NAMES[score] for score in scores]
    noun = problem.sample_noun
    title = f"{sweep.name} (%, {sweep.clean['n']:,} {sweep.design.split} {noun}, 95% interval)"
    return Table(title, columns, rows, text_columns=len(axes))


def summary_table(sweep: SweepResult, problem: Problem) -> Table | None:
    rows = [
        [Entry(title), figure(sweep.summary, key)]
        for key, title in headline_summaries(sweep.summary).items()
    ]
    caption = ""
    if "mean_error" in sweep.summary:
        caption = (
            "A corruption's error is 1 − score, averaged over its severities; clean is left out. "
        )
        caption += (
            f"mCE is the mean of error / the baseline's error, against {sweep.design.baseline}."
            if sweep.design.baseline
            else "For mCE, name a run in sweep.baseline."
        )
    columns = ["Summary", SCORE_NAMES[problem.headline]]
    return Table(f"{sweep.name} in sum", columns, rows, caption) if rows else None


def corruption_table(sweep: SweepResult) -> Table | None:
    names = [key.removesuffix("/error") for key in sweep.summary if key.endswith("/error")]
    kinds = {"error": "Error (%)"} | ({"ce": "CE"} if "mce" in sweep.summary else {})
    rows = [[Entry(n), *(figure(sweep.summary, f"{n}/{kind}") for kind in kinds)] for n in names]
    return Table("By corruption", ["Corruption", *kinds.values()], rows) if rows else None
