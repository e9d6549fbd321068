"""`pcbench eval`: sweep a trained run, or pretrained weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pcbench.commands import jobs
from pcbench.commands.launch import job_number
from pcbench.commands.scoring import ScoringConfig, given
from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.data.folder import Folder
from pcbench.data.folder_layout import is_drawn
from pcbench.data.registry import parse_source
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.evaluation.plans import SweepSettings, plan_clean, plan_sweeps
from pcbench.models import Network
from pcbench.reporting.tracking import LoggerSettings, tracking
from pcbench.runs.folder import Run
from pcbench.settings import Section
from pcbench.training import hardware
from pcbench.training.checkpoints import best_epoch, describe_model, save_as_only_epoch
from pcbench.training.hub import is_run
from pcbench.training.published import dataset_of


class EvalConfig(ScoringConfig):
    output: Path
    data: Section
    sweep: Section
    logger: Section


def run_job(values: dict[str, Any]) -> None:
    config = EvalConfig.parse(values, "")
    sweep = SweepSettings.parse(config.sweep, "sweep")
    logger = LoggerSettings.parse(config.logger, "logger")
    run = Run(config.run) if is_run(config.run) else None
    if run:
        run.require_idle()
    model = config.load()

    # What the command leaves null stays as it was in training.
    own = run.config if run else {"data": _usual_data(model, config), "evaluation": {}}
    used = {name: own[name] | given(values[name]) for name in ("data", "evaluation")}
    if used["data"]["name"] != own["data"]["name"]:
        used["data"] = _usual_data(model, config) | given(config.data)
    data = Dataset.load(parse_source(used["data"]), for_training=False)
    model.problem.require_same_as(data.problem)
    settings = EvaluationSettings.parse(used["evaluation"], "evaluation")
    evaluator = Evaluator(model, data.problem, settings)
    plans = plan_sweeps(sweep, data.test) or [plan_clean(data.test, "unperturbed")]

    adopted = run is None
    drawn = isinstance(data.source, Folder) and is_drawn(data.test.names[0])
    if adopted and drawn and "test_fraction" not in config.data:
        raise InputError(
            f"data.root has no test folder, and {config.run} does not say which files it was "
            "trained on. If on none, add +data.test_fraction=1; else give that and +data.seed "
            "as in training."
        )
    run = run or _adopt(model, data, evaluator, config)
    same_data = data.fingerprint == run.info["data_fingerprint"]
    if not same_data and not given(config.data).keys() & {"root", "name"}:
        raise InputError(
            f"The data has changed since {run.path} was trained. Restore it, or name it with "
            "data.root=... to score the model on it all the same."
        )
    if not same_data:
        say("This is other data than the run's own: metrics.json does not describe these sweeps.")
        if drawn and len(data.train):
            say(
                f"Only {len(data.test):,} drawn files are scored; +data.test_fraction=1 scores all."
            )

    hardware.keep_freed_memory()
    logged = run.config | used | {"sweep": values["sweep"], "checkpoint": config.checkpoint}
    best = adopted or config.checkpoint == "best"
    with tracking(logger, run, "eval", logged) as tracker:
        if same_data and best and data.problem == run.problem and not run.metrics:
            as_then = EvaluationSettings.parse(run.config["evaluation"], "evaluation")
            jobs.score_test_set(run, replace(evaluator, settings=as_then), data, best_epoch(run))
        jobs.sweep_and_report(run, evaluator, plans, tracker)
    if run.info.get("trained") and run.metrics and run.status != "finished":
        run.record_finish()  # only its test or sweep was missing
    jobs.finish(run)


def _usual_data(model: Network, config: EvalConfig) -> Section:
    """The `data` keys that give a model what it was trained on."""
    problem = model.problem
    name = config.data["name"] or dataset_of(problem)
    if name is None:
        raise InputError(f"{config.run} does not say what data to score. Add data=NAME.")
    sizes = {} if problem.scenes or problem.images else {"num_points": problem.num_points}
    told = problem.model_dump(include={"task", "origin"}) if name == "folder" else {}
    return {"name": name, "features": problem.features, **sizes, **told}


def _adopt(model: Network, data: Dataset, evaluator: Evaluator, config: EvalConfig) -> Run:
    """A run folder for weights that came without one."""
    described = {
        "seed": 0,
        "name": None,
        "pretrained": config.run,
        "data": data.source.model_dump(mode="json"),
        "model": describe_model(model)["model"],
        "evaluation": evaluator.settings.model_dump(mode="json"),
    }
    folder = config.output.expanduser() / job_number()
    if (folder / "run.json").exists():
        raise InputError(
            f"output={folder} holds a run already. Give it as run=, or choose another."
        )
    run = jobs.create_run(folder, described, data, evaluator.device)
    save_as_only_epoch(model, run, {})
    run.update(trained=True)
    return run
