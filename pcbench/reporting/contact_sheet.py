"""Some samples of a dataset on one picture, to see at a glance that they were read upright."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pcbench.io.points import Points
from pcbench.problem import Problem
from pcbench.runs.files import replacing

if TYPE_CHECKING:
    from pcbench.data.source import Sample

_AZIMUTH = math.radians(30)
_UNLABELLED = (0.8, 0.8, 0.8, 1.0)
_MAX_NAMED_CLASSES = 60


def write_contact_sheet(path: Path, samples: Sequence["Sample"], problem: Problem) -> None:
    """A PNG with a tile for each sample. Points are coloured by class, or else by height."""
    columns = min(len(samples), 4 if problem.scenes else 8)
    rows, side = math.ceil(len(samples) / columns), 3.2 if problem.scenes else 1.6
    named = (
        problem.classes if problem.per_point and len(problem.classes) <= _MAX_NAMED_CLASSES else ()
    )
    legend_height = 0.1 + 0.18 * math.ceil(len(named) / 6)
    height = rows * (side + 0.35) + legend_height
    style = {"font.size": 7, "text.parse_math": False, "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((max(columns * side, 6.4), height), dpi=120)
        figure.subplots_adjust(
            0.01, legend_height / height, 0.99, 1 - 0.35 / height, 0.05, 0.35 / side
        )
        for index, sample in enumerate(samples, 1):
            axes = figure.add_subplot(rows, columns, index)
            axes.set_axis_off()
            kind = "" if problem.scenes else (problem.categories or problem.classes)[sample.label]
            room = int(17 * side)
            name = sample.name if len(sample.name) <= room else f"…{sample.name[1 - room :]}"
            axes.set_title(f"{kind[:room]}\n{name}", fontsize=7, pad=2)
            if isinstance(sample.content, Points):
                _draw_cloud(axes, sample.content, problem)
            else:
                axes.imshow(sample.content, cmap="gray", vmin=0, vmax=255)
        if named:
            patches = [Patch(color=color) for color in _colors(np.arange(len(named)))]
            figure.legend(patches, named, loc="lower center", ncols=6, frameon=False)
        with replacing(path) as partial:
            figure.savefig(partial, format="png")


def _draw_cloud(axes: Axes, points: Points, problem: Problem) -> None:
    """Seen from the side and above, with the data's up axis up."""
    if problem.scenes and "ceiling" in problem.classes:  # it would hide the room
        below = points.fields["labels"] != problem.classes.index("ceiling")
        points = points[below] if below.any() else points
    x, y, up = np.roll(points.positions, 2 - "xyz".index(problem.up_axis), axis=1).T
    tilt = math.radians(50 if problem.scenes else 20)
    across = x * math.cos(_AZIMUTH) - y * math.sin(_AZIMUTH)
    away = x * math.sin(_AZIMUTH) + y * math.cos(_AZIMUTH)
    order = np.argsort(up * math.sin(tilt) - away * math.cos(tilt))  # the farthest first
    colors = _colors(points.fields["labels"]) if problem.per_point else up
    rise = up * math.cos(tilt) + away * math.sin(tilt)
    size = np.clip(4000 / len(points), 0.5, 8)
    axes.scatter(across[order], rise[order], s=size, c=colors[order], linewidths=0)
    axes.set_aspect("equal", "datalim")


def _colors(labels: np.ndarray) -> np.ndarray:
    """RGBA `(n, 4)`. The palette's ten strong colours come before its ten pale ones."""
    colors = matplotlib.colormaps["tab20"](labels % 10 * 2 + labels // 10 % 2)
    return np.where(labels[:, None] < 0, _UNLABELLED, colors)
