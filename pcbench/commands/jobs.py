"""What the `train` and `eval` jobs share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig

from pcbench.commands.launch import is_multirun
from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.evaluation.evaluator import Evaluator
from pcbench.evaluation.examples import collect_examples
from pcbench.evaluation.plans import Plan, plan_clean
from pcbench.evaluation.sweeping import run_plan
from pcbench.reporting.figures import write_figures
from pcbench.reporting.report import write_report
from pcbench.reporting.terminal import print_results
from pcbench.reporting.tracking import Tracker
from pcbench.runs.files import Row, write_json
from pcbench.runs.folder import Run
from pcbench.runs.provenance import provenance
from pcbench.runs.scores import absent_classes
from pcbench.training import hardware


def create_run(
    folder: Path, config: dict[str, Any], data: Dataset, device: torch.device, **info: Any
) -> Run:
    splits = (split for split in (data.train, data.val, data.test) if split is not None)
    return Run.create(
        folder,
        config,
        **identity(config, folder),
        problem=data.problem.model_dump(mode="json"),
        data_fingerprint=data.fingerprint,
        sampler=data.sampler,
        splits={split.name: len(split) for split in splits},
        device=hardware.describe(device),
        **info,
        **provenance(),
    )


def identity(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A run's name and group, and the options that it was launched with."""
    hydra = HydraConfig.get()
    group = folder.resolve().parent.name if is_multirun() else folder.name
    name = f"{group}/{folder.name}" if is_multirun() else group
    choices = {key: str(option) for key, option in hydra.runtime.choices.items() if option}
    return {
        "name": str(config.get("name") or name),
        "group": group,
        "choices": {key: option for key, option in choices.items() if "hydra/" not in key},
        "overrides": list(hydra.overrides.task),
    }


def score_test_set(run: Run, evaluator: Evaluator, data: Dataset, best_epoch: Row) -> None:
    """Write `metrics.json`, and the examples that the report shows."""
    clean = run_plan(evaluator, plan_clean(data.test), run)
    outcomes = clean.outcomes(clean.clean)
    metrics = {name: value for name, value in best_epoch.items() if name.startswith("val/")}
    if data.val is not None:
        metrics["val/n"] = len(data.val)
    metrics |= {f"{data.test.name}/{k}": value for k, value in clean.clean.items() if k != "cell"}
    collect_examples(evaluator, data, outcomes).save(run.path)
    absent = absent_classes(outcomes.confusion, data.problem)
    run.update(best_epoch=best_epoch.get("epoch"), absent_classes=absent)
    write_json(run.path / "metrics.json", metrics)


def sweep_and_report(
    run: Run, evaluator: Evaluator, plans: Sequence[Plan], tracker: Tracker
) -> None:
    sweeps = [run_plan(evaluator, plan, run) for plan in plans]
    write_figures(run, sweeps)
    tracker.log_results(run, sweeps)
    print_results(run, sweeps)


def finish(run: Run) -> None:
    say(f"Results: {run.path}")
    say(f"Report:  {write_report(run)}")
