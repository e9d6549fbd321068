"""`pcbench eval`: sweep a trained run."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pcbench.commands import jobs
from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.data.registry import parse_source
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.evaluation.plans import SweepSettings, plan_clean, plan_sweeps
from pcbench.reporting.tracking import LoggerSettings, tracking
from pcbench.runs.folder import Run
from pcbench.settings import Section, Settings
from pcbench.training import hardware
from pcbench.training.checkpoints import load, read_checkpoint


class EvalConfig(Settings):
    run: Path
    checkpoint: Literal["best", "last"]
    allow: str | None
    data: Section
    trainer: dict[Literal["accelerator"], str]
    evaluation: Section
    sweep: Section
    logger: Section


def run_job(values: dict[str, Any]) -> None:
    config = EvalConfig.parse(values, "")
    sweep = SweepSettings.parse(config.sweep, "sweep")
    logger = LoggerSettings.parse(config.logger, "logger")
    device = hardware.choose_device(config.trainer["accelerator"])
    run = Run(config.run)
    run.require_idle()
    model = load(run.path, config.checkpoint, allow=config.allow).to(device)

    # What the command leaves null stays as it was in training.
    own = {section: run.config[section] for section in ("data", "evaluation")}
    used = {
        name: own[name] | {k: v for k, v in values[name].items() if v is not None} for name in own
    }
    data = Dataset.load(parse_source(used["data"]))
    model.problem.require_same_as(data.problem)
    same_data = data.fingerprint == run.info["data_fingerprint"]
    if not same_data and config.data.get("root") is None:
        raise InputError(
            f"The data has changed since {run.path} was trained. Restore it, or name it with "
            "data.root=... to score the model on it all the same."
        )
    if not same_data:
        say("This is other data than the run's own: metrics.json does not describe these sweeps.")
    evaluator = Evaluator(
        model, data.problem, EvaluationSettings.parse(used["evaluation"], "evaluation")
    )
    plans = plan_sweeps(sweep, data.test) or [plan_clean(data.test, "unperturbed")]

    hardware.keep_freed_memory()
    logged = run.config | used | {"sweep": values["sweep"], "checkpoint": config.checkpoint}
    as_trained = same_data and config.checkpoint == "best" and data.problem == run.problem
    with tracking(logger, run, "eval", logged) as tracker:
        if as_trained and not run.metrics:  # the training was cut short
            best_epoch = read_checkpoint(run.checkpoint("best"))["pcbench"]["history"][-1]
            as_then = EvaluationSettings.parse(own["evaluation"], "evaluation")
            jobs.score_test_set(run, replace(evaluator, settings=as_then), data, best_epoch)
        jobs.sweep_and_report(run, evaluator, plans, tracker)
    if run.info.get("trained") and run.metrics and run.info["status"] != "finished":
        run.record_finish()  # only its test or sweep was cut short
    jobs.finish(run)
