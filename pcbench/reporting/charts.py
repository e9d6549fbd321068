"""Charts, described once and drawn as files and on pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from pcbench.problem import Problem
from pcbench.reporting.wording import SCORE_NAMES, scores_in
from pcbench.runs.files import Row
from pcbench.runs.folder import Run
from pcbench.runs.sweeps import SweepResult

PALETTE = (
    "#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777",
    "#0891b2", "#a16207", "#64748b", "#65a30d", "#dc2626",
    "#93c5fd", "#fdba74", "#6ee7b7", "#d8b4fe", "#f9a8d4",
    "#164e63", "#facc15", "#1e1b4b", "#365314", "#7f1d1d",
)  # fmt: skip


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()


@dataclass(frozen=True)
class Curves:
    stem: str
    """Of its file name."""
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    levels: Sequence[float] = ()
    """Where the ticks stand, if not evenly."""
    logarithmic: bool = False
    floor: float | None = None
    """The majority-class accuracy."""
    percent: bool = True
    kind: str = "curves"


@dataclass(frozen=True)
class Heatmap:
    """Fractions `values[row][column]`."""

    stem: str
    title: str
    x_label: str
    y_label: str
    columns: list[str]
    rows: list[str]
    values: Sequence[Sequence[float | None]]
    cells: Sequence[Sequence[str]] = ()
    """The name of the sweep cell behind each value."""
    kind: str = "heatmap"


Chart = Curves | Heatmap


def training_charts(run: Run) -> list[Chart]:
    history, problem = run.history, run.problem
    if tried := run.info.get("selection"):
        return [_regularisation_curve(tried)]

    def series(name: str, key: str) -> Series:
        rows = [row for row in history if key in row]
        return Series(name, [row["epoch"] for row in rows], [row[key] for row in rows])

    loss = [series("Training loss", "train/loss")]
    charts: list[Chart] = [Curves("loss", "Training loss", "epoch", "loss", loss, percent=False)]
    scores = dict.fromkeys([problem.headline, "accuracy", "mean_class_accuracy", "miou"])
    validation = [series(SCORE_NAMES[score], f"val/{score}") for score in scores]
    if validation[0].x:
        charts.append(Curves("validation", "Validation", "epoch", "%", validation))
    return charts if loss[0].x else []


def _regularisation_curve(tried: Sequence[Row]) -> Curves:
    costs = [row["regularisation"] for row in tried]
    chosen = next(row["regularisation"] for row in tried if row["chosen"])
    title = f"Cross-validation on the training data chose C = {chosen:g}"
    series = Series(SCORE_NAMES["mean_class_accuracy"], costs, [row["accuracy"] for row in tried])
    return Curves("regularisation", title, "C", "%", [series], costs, logarithmic=True)


def sweep_charts(sweep: SweepResult, problem: Problem) -> list[Chart]:
    """A curve for one axis; for more, a heat map of the first two at each level of the rest."""
    if len(sweep.design.axes) < 2:
        return [_curves(sweep, problem)] if sweep.design.axes else []
    down, across, *others = sweep.design.axes
    by_levels = {tuple(row[axis.name] for axis in sweep.design.axes): row for row in sweep.rows}
    charts: list[Chart] = []
    for rest in product(*(axis.levels for axis in others)):
        grid = [[by_levels[y, x, *rest] for x in across.levels] for y in down.levels]
        fixed = [f"{axis.name}={level}" for axis, level in zip(others, rest, strict=True)]
        charts.append(
            Heatmap(
                "_".join([sweep.name, *fixed]).replace("=", "_"),
                ", ".join([f"{SCORE_NAMES[problem.headline]} (%)", *fixed]),
                across.label,
                down.label,
                list(map(str, across.levels)),
                list(map(str, down.levels)),
                [[row[problem.headline] for row in line] for line in grid],
                [[f"{sweep.name}: {sweep.describe(row)}" for row in line] for line in grid],
            )
        )
    return charts


def _curves(sweep: SweepResult, problem: Problem) -> Curves:
    (axis,) = sweep.design.axes
    rows = sorted(sweep.rows, key=lambda row: row[axis.name])
    levels = [row[axis.name] for row in rows]
    scores = dict.fromkeys([problem.headline, *scores_in(rows[0])])
    series = [
        Series(
            SCORE_NAMES[s], levels, *([r[s + end] for r in rows] for end in ("", "_low", "_high"))
        )
        for s in scores
        if s not in ("calibration_error", "class_miou")
    ]
    floor = sweep.clean["majority_accuracy"]
    title = f"Scores against {axis.name}"
    return Curves(sweep.name, title, axis.label, "%", series, levels, axis.logarithmic, floor)
