"""Scoring a plan's cells on one loaded model."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pcbench.console import track
from pcbench.data.dataset import Dataset
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator, Scorer
from pcbench.evaluation.plans import Plan, SweepSettings, plan_clean, plan_sweeps
from pcbench.runs.folder import Run
from pcbench.runs.outcomes import Outcomes
from pcbench.runs.statistics import Scored
from pcbench.runs.summaries import summarise_corruptions, summarise_curves
from pcbench.runs.sweeps import POOLED, SweepResult, cell_path


def run_plan(evaluator: Evaluator, plan: Plan, run: Run | None = None) -> SweepResult:
    """Score every cell. With a `run`, keep each as it finishes, and compute none that it has."""
    problem, source = evaluator.problem, plan.clean.source
    scoring = evaluator.settings.model_dump(include={"precision", "votes"})
    if problem.scenes:
        inferers = {"fragments", "tile_points"}
        scoring["inference"] = evaluator.settings.model_dump(
            include=inferers, exclude_defaults=True
        )
    design = plan.design.model_copy(update={"weights": evaluator.fingerprint(), **scoring})
    kinds = problem.categories or problem.classes
    labels = ["" if problem.scenes else kinds[label] for label in source.labels]
    folder = run and run.sweep_folder(design, source.names, labels)

    # Cells that start from the same points follow each other, and share them on the device.
    load = lru_cache(maxsize=1)(lambda source, count: source.held(evaluator.device, count))
    cells = {cell.key(design): cell for cell in (plan.clean, *plan.cells)}
    order = sorted(cells, key=lambda key: cells[key].num_points)
    outcomes: dict[str, Outcomes] = {}
    for key in track(order, f"Scoring {design.title}", len(order)):
        if run and folder and run.adopt_cell(folder, key):
            outcomes[key] = Outcomes.load(cell_path(folder, key))
            continue
        clouds, pipeline = load(cells[key].source, cells[key].num_points), cells[key].pipeline
        outcomes[key] = evaluator.evaluate(clouds, pipeline, design.seed, design.repeats)
        if folder:
            outcomes[key].save(cell_path(folder, key))

    scored = {key: Scored.of(found, problem) for key, found in outcomes.items()}
    keys = [cell.key(design) for cell in (plan.clean, *plan.cells)]
    clean, *rows = (
        {**cell.levels, **scored[key].row, "cell": key}
        for cell, key in zip((plan.clean, *plan.cells), keys, strict=True)
    )
    score = problem.headline
    values = np.array([[scored[k].row[score], *scored[k].resampled[score]] for k in keys], float)
    if "corruption" in rows[0]:
        summary = summarise_corruptions(rows, values[1:], values[0], plan.baseline)
        if folder:  # so that comparing runs reads one file of each, not all its cells
            Outcomes.pooled([outcomes[key] for key in keys[1:]]).save(cell_path(folder, POOLED))
    else:
        summary = summarise_curves(design.axes, rows, values[1:], values[0])
    name = folder.name if folder else design.title
    result = SweepResult(name, design, rows, clean, summary, outcomes.__getitem__)
    if folder:
        result.save(folder)
    return result


def sweep(
    model: Scorer,
    data: Dataset,
    axes: Mapping[str, Sequence[float] | Mapping[str, Any] | None] | None = None,
    *,
    precision: str = "float32",
    votes: int = 1,
    fragments: int = 1,
    **settings: Any,
) -> SweepResult:
    """Score `model` on the test split of `data`, in every cell of the grid of `axes`.

    An axis is given as its levels, as its config, or as None for its default levels. `settings`
    are the other `sweep.*` keys. With no axes, the one cell is the clean test set.
    """
    configs = {name: {} if axis is None else axis for name, axis in (axes or {}).items()}
    plans = plan_sweeps(SweepSettings.parse({"axes": configs, **settings}, "sweep"), data.test)
    if len(plans) > 1:
        raise InputError("These settings make several tables. Call sweep once for each.")
    getattr(model, "problem", data.problem).require_same_as(data.problem)
    scoring = {"precision": precision, "votes": votes, "fragments": fragments}
    evaluator = Evaluator(model, data.problem, EvaluationSettings.parse(scoring, "evaluation"))
    return run_plan(evaluator, plans[0] if plans else plan_clean(data.test))
