"""Charts and confusion matrices as PNG and PDF files. Needs no display."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator

from pcbench.reporting.charts import PALETTE, Chart, Curves, Heatmap, sweep_charts, training_charts
from pcbench.runs.files import replacing
from pcbench.runs.folder import Run
from pcbench.runs.scores import ratio
from pcbench.runs.sweeps import SweepResult

# Whichever of these is installed draws the names that matplotlib's own font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS",
)  # fmt: skip
_MAX_NAMED_CLASSES = 64


def write_figures(run: Run, sweeps: Sequence[SweepResult]) -> None:
    """Draw `sweeps` into the run's `figures/`, and its training and test set if not yet there."""
    folder, problem = run.path / "figures", run.problem
    charts = [chart for sweep in sweeps for chart in sweep_charts(sweep, problem)]
    if (clean := run.clean) and not (folder / "confusion.png").exists():
        charts += training_charts(run)
        _draw_confusion(folder / "confusion", clean, clean.clean, problem.classes)
    for chart in charts:
        draw(chart, folder)
    for sweep in sweeps:
        if sweep.design.axes:
            worst = min(sweep.rows, key=lambda row: row[problem.headline] or 0)
            _draw_confusion(folder / f"{sweep.name}_confusion_worst", sweep, worst, problem.classes)
            _draw_all_confusions(folder / f"{sweep.name}_confusions", sweep)


def draw(chart: Chart, folder: Path) -> None:
    if isinstance(chart, Curves):
        with _figure(folder / chart.stem, (5.2, 3.6)) as axes:
            _draw_curves(axes, chart)
    else:
        names = max(map(len, chart.rows)) * 0.07
        size = (1.4 + names + 0.6 * max(len(chart.columns), 3), 1.8 + 0.36 * len(chart.rows))
        with _figure(folder / chart.stem, size) as axes:
            _draw_heatmap(axes, chart)


@contextmanager
def _figure(stem: Path, size: tuple[float, float]) -> Iterator[Axes]:
    installed = set(fontManager.get_font_names())
    style = {
        "font.family": ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in installed)],
        "font.size": 9,
        "text.parse_math": False,
        "text.usetex": False,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        figure = Figure(size, dpi=150, layout="constrained")
        yield figure.add_subplot()
        for kind in ("png", "pdf"):
            with replacing(stem.with_name(f"{stem.name}.{kind}")) as partial:
                figure.savefig(partial, format=kind)
            figure.set_layout_engine("none")  # laying out takes as long as drawing


def _draw_curves(axes: Axes, chart: Curves) -> None:
    unit = 100 if chart.percent else 1
    handles, names = [], [series.name for series in chart.series]
    for series, color in zip(chart.series, PALETTE, strict=False):
        y, low, high = (unit * np.array(v, float) for v in (series.y, series.low, series.high))
        marker = "o" if len(y) <= 20 else ""
        handles += axes.plot(series.x, y, color=color, marker=marker, markersize=3.5)
        if len(low):
            axes.fill_between(series.x, low, high, color=color, alpha=0.15, linewidth=0)
    if chart.floor is not None:
        handles.append(axes.axhline(unit * chart.floor, color="grey", linestyle=":"))
        names.append("Majority class")
    if chart.logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if chart.levels:
        axes.set_xticks(chart.levels, [f"{level:g}" for level in chart.levels])
        axes.set_ylim(0, 101)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    axes.grid(alpha=0.25)
    axes.legend(handles, names, frameon=False, fontsize=8)


def _draw_heatmap(axes: Axes, chart: Heatmap) -> None:
    values = np.array(chart.values, float)
    axes.pcolormesh(
        *(np.arange(n + 1) - 0.5 for n in values.shape[::-1]),
        values,
        cmap="viridis",
        vmin=0,
        vmax=1,
    )
    axes.invert_yaxis()
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            color = "black" if value > 0.6 else "white"
            axes.text(
                column,
                row,
                f"{100 * value:.1f}",
                ha="center",
                va="center",
                color=color,
                in_layout=False,
            )
    slanted = max(map(len, chart.columns)) > 6
    slant: dict[str, Any] = (
        {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    axes.set_xticks(range(len(chart.columns)), chart.columns, **slant)
    axes.set_yticks(range(len(chart.rows)), chart.rows)
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    axes.spines[:].set_visible(False)


def _shares(confusion: np.ndarray) -> np.ndarray:
    return np.nan_to_num(ratio(confusion, confusion.sum(axis=1, keepdims=True)))


def _draw_confusion(stem: Path, sweep: SweepResult, row: dict, classes: Sequence[str]) -> None:
    confusion, count = sweep.outcomes(row).confusion, len(classes)
    side = min(max(4.5, 2 + 0.17 * count), 13)
    with _figure(stem, (side + 0.8, side)) as axes:
        shares = _shares(confusion)
        image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        axes.figure.colorbar(image, shrink=0.7, label="% of the true class")
        if count <= _MAX_NAMED_CLASSES:
            axes.set_xticks(range(count), classes, rotation=90, fontsize=8)
            axes.set_yticks(range(count), classes, fontsize=8)
        for truth, said in np.argwhere(confusion) if count <= 12 else ():
            color = "white" if shares[truth, said] > 0.5 else "black"
            text = str(confusion[truth, said])
            axes.text(said, truth, text, ha="center", va="center", color=color, fontsize=7)
        axes.set(title=f"Confusion: {sweep.describe(row)}", xlabel="predicted", ylabel="true")


def _draw_all_confusions(stem: Path, sweep: SweepResult) -> None:
    """Every cell's matrix, small, as tiles of one image: separate axes would take seconds."""
    matrices = [_shares(sweep.outcomes(row).confusion) for row in sweep.rows]
    classes = len(matrices[0])
    across = len(sweep.design.axes[-1].levels) if len(sweep.design.axes) > 1 else 4
    across = min(across, len(matrices))
    down, pitch = math.ceil(len(matrices) / across), classes + math.ceil(classes / 4)
    sheet = np.full((down * pitch, across * pitch), np.nan)
    with _figure(stem, (1.6 * across, 1.6 * down)) as axes:
        for index, (row, matrix) in enumerate(zip(sweep.rows, matrices, strict=True)):
            top, left = index // across * pitch + pitch - classes, index % across * pitch
            sheet[top : top + classes, left : left + classes] = matrix
            name = sweep.describe(row).replace(", ", "\n")
            axes.text(left - 0.5, top - 0.6, name, fontsize=7, va="bottom")
        axes.imshow(sheet, cmap="Blues", vmin=-0.05, vmax=1, interpolation="none")
        axes.set_axis_off()
