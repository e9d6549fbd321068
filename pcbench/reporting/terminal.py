"""The tables that close a job."""

from collections.abc import Sequence

from pcbench.console import say
from pcbench.reporting.charts import Heatmap, sweep_charts
from pcbench.reporting.sweep_tables import cell_table, summary_table
from pcbench.reporting.tables import Entry, Table
from pcbench.reporting.wording import written
from pcbench.runs.folder import Run
from pcbench.runs.sweeps import SweepResult


def print_results(run: Run, sweeps: Sequence[SweepResult]) -> None:
    problem, clean = run.problem, run.clean
    shown = {sweep.name: sweep for sweep in (clean, *sweeps) if sweep}
    for sweep in shown.values():
        grids = [chart for chart in sweep_charts(sweep, problem) if isinstance(chart, Heatmap)]
        for grid in grids:
            _grid_table(sweep, grid).print()
        if not grids:
            cell_table(sweep, problem, all_intervals=False).print()
        if summary := summary_table(sweep, problem):
            summary.print()
    say("")
    if absent := run.info.get("absent_classes"):
        say(f"Not in the test set, and left out of the means: {', '.join(absent)}")


def _grid_table(sweep: SweepResult, grid: Heatmap) -> Table:
    rows = [
        [Entry(name), *(Entry(written("score", value)) for value in values)]
        for name, values in zip(grid.rows, grid.values, strict=True)
    ]
    title = f"{sweep.name}: {grid.title}; columns: {grid.x_label}"
    return Table(title, [grid.y_label, *grid.columns], rows)
