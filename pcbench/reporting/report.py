"""`report.html`: one run on one offline page."""

from pathlib import Path
from typing import Any

import numpy as np

from pcbench.reporting.charts import sweep_charts, training_charts
from pcbench.reporting.pages import write_page
from pcbench.reporting.sweep_tables import cell_table, corruption_table, figure, summary_table
from pcbench.reporting.tables import Entry, Table
from pcbench.reporting.wording import SCORE_NAMES, scores_in, written
from pcbench.runs.examples import Examples
from pcbench.runs.files import flatten
from pcbench.runs.folder import Run
from pcbench.runs.scores import ratio
from pcbench.runs.sweeps import SweepResult

_CONFUSION_BUDGET = 200_000  # non-zero counts on the page, for a report of under 10 MB


def write_report(run: Run) -> Path:
    problem, clean, sweeps = run.problem, run.clean, run.sweeps
    examples = Examples.load(run.path)
    sections = [
        {
            "name": sweep.name,
            "protocol": _protocol(sweep, clean, problem.sample_noun),
            "charts": sweep_charts(sweep, problem),
            "tables": [t for t in (summary_table(sweep, problem), corruption_table(sweep)) if t],
            "cells": cell_table(sweep, problem),
        }
        for sweep in sweeps
    ]
    tiles = {}
    if clean:
        scores = dict.fromkeys([problem.headline, *scores_in(clean.clean), "majority_accuracy"])
        tiles = {SCORE_NAMES.get(s, "Majority-class floor"): figure(clean.clean, s) for s in scores}
    picker, matrices = _confusions([sweep for sweep in (clean, *sweeps) if sweep])
    clouds = [example.model_dump(exclude={"image"}) for example in examples.clouds]
    data = {"classes": problem.classes, "matrices": matrices, "clouds": clouds}
    return write_page(
        run.path / "report.html",
        "report.html",
        data,
        run=run,
        problem=problem,
        clean=clean,
        tiles=tiles,
        sections=sections,
        training=training_charts(run),
        picker=picker,
        classes=_class_scores(clean) if clean else [],
        examples=examples,
        facts=_facts(run),
    )


def _protocol(sweep: SweepResult, clean: SweepResult | None, noun: str) -> str:
    design = sweep.design
    notes = [f"{sweep.clean['n']:,} {design.split} {noun}", f"seed {design.seed}", design.precision]
    if design.repeats > 1:
        notes.append(f"{design.repeats} repeats")
    if design.votes > 1:
        notes.append(f"{design.votes} votes")
    notes += [f"{name} {value:,}" for name, value in design.inference.items()]
    if clean and design.clouds != clean.design.clouds:
        notes.append(f"other {noun} than the run's test set")
    if clean and design.weights != clean.design.weights:
        notes.append("another checkpoint than the best")
    return " · ".join(notes)


def _confusions(sweeps: list[SweepResult]) -> tuple[dict[str, dict], dict[str, list[int]]]:
    """The picker's options per sweep, and per cell key its counts as (index, count) pairs."""
    picker: dict[str, dict] = {sweep.name: {} for sweep in sweeps}
    matrices: dict[str, list[int]] = {}
    left = _CONFUSION_BUDGET
    for sweep in sweeps[:1] + sweeps[:0:-1]:  # the clean cell, then the newest sweeps
        for row in sweep.rows:
            key = row["cell"]
            if key not in matrices and left > 0:
                counts = sweep.outcomes(row).confusion.ravel()
                found = np.flatnonzero(counts)
                matrices[key] = np.stack([found, counts[found]], axis=1).ravel().tolist()
                left -= len(found)
            picker[sweep.name][sweep.describe(row)] = key if key in matrices else None
    return picker, matrices


def _class_scores(clean: SweepResult) -> list[dict[str, Any]]:
    confusion = clean.outcomes(clean.clean).confusion
    hits, true = confusion.diagonal(), confusion.sum(axis=1)
    accuracies, ious = ratio(hits, true), ratio(hits, true + confusion.sum(axis=0) - hits)
    return [
        {
            "accuracy": written("accuracy", accuracy if count else None),
            "iou": written("iou", None if np.isnan(iou) else iou),
            "share": float(accuracy) if count else 0,
            "count": int(count),
        }
        for accuracy, iou, count in zip(accuracies, ious, true, strict=True)
    ]


def _facts(run: Run) -> list[Table]:
    told = ["status", "started", "device", "precision", "parameters", "best_epoch", "splits"]
    told += ["sampler", "data_fingerprint", "git_commit", "versions"]
    info = {key: run.info[key] for key in told if key in run.info}
    return [
        Table(
            title,
            ["Key", "Value"],
            [[Entry(k), Entry(str(v))] for k, v in flatten(values).items()],
            text_columns=2,
        )
        for title, values in (("Run", info), ("Config", run.config))
    ]
