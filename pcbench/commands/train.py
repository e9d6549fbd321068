"""`pcbench train`: train, test, sweep, report."""

import gc
from pathlib import Path
from typing import Annotated, Any

from hydra.core.hydra_config import HydraConfig
from pydantic import Field

from pcbench.commands import jobs
from pcbench.commands.launch import is_multirun
from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.data.registry import parse_source
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.evaluation.plans import SweepSettings, plan_sweeps
from pcbench.models import parse_architecture
from pcbench.reporting.tracking import LoggerSettings, tracking
from pcbench.runs.folder import Run
from pcbench.runs.provenance import provenance
from pcbench.settings import Section, Settings
from pcbench.training import hardware
from pcbench.training.checkpoints import load
from pcbench.training.fit import TrainerSettings, Training
from pcbench.training.optimizers import Recipe
from pcbench.transforms import parse_transform


class TrainConfig(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    name: str | None
    data: Section
    model: Section
    recipe: Section
    transform: Section = {}
    trainer: Section
    evaluation: Section
    sweep: Section
    logger: Section


def run_job(values: dict[str, Any]) -> None:
    folder = Path(HydraConfig.get().runtime.output_dir)
    Run.require_free(folder)
    try:
        _train(values, folder)
    except Exception as error:
        # So that `compare` lists a job that failed before it began.
        if is_multirun() and not (folder / "run.json").exists():
            Run.create(folder, values, **_identity(values, folder)).record_failure(error)
        raise


def _train(values: dict[str, Any], folder: Path) -> None:
    config = TrainConfig.parse(values, "")
    source, architecture = parse_source(config.data), parse_architecture(config.model)
    recipe, trainer = (
        Recipe.parse(config.recipe, "recipe"),
        TrainerSettings.from_config(config.trainer),
    )
    evaluation = EvaluationSettings.parse(config.evaluation, "evaluation")
    sweep = SweepSettings.parse(config.sweep, "sweep")
    logger = LoggerSettings.parse(config.logger, "logger")
    device = trainer.device

    data = Dataset.load(source)
    plans = plan_sweeps(sweep, data.test)
    augmentation = {
        name: parse_transform(name, options, data.problem, f"transform.{name}")
        for name, options in config.transform.items()
        if options is not None
    }
    training = Training(architecture, augmentation, recipe, trainer, evaluation, config.seed)

    values = values | {"data": source.model_dump(mode="json")}  # with an absolute root
    values["model"] = {"name": architecture.name} | config.model
    architecture.build(data.problem)  # so that a model that cannot be built leaves no run behind
    run = Run.create(
        folder,
        values,
        **_identity(values, folder),
        problem=data.problem.model_dump(mode="json"),
        data_fingerprint=data.fingerprint,
        sampler=data.sampler,
        splits={s.name: len(s) for s in (data.train, data.val, data.test) if s is not None},
        device=hardware.describe(device),
        precision="bf16-mixed" if trainer.bfloat16 else "32-true",
        **provenance(),
    )
    counts = ", ".join(f"{count:,} {split}" for split, count in run.info["splits"].items())
    say(f"Training {architecture.name} on {source.name} ({counts}) with {run.info['device']}")
    hardware.keep_freed_memory()
    with run.recording_status(), tracking(logger, run, "train", values) as tracker:
        best_epoch = training.fit(data, run, tracker.log_epoch)
        run.update(trained=True)
        gc.collect()  # Lightning's cycles hold the training clouds and the graph on the device
        best = load(run.path, allow=getattr(architecture, "target", None))
        evaluator = Evaluator(best.to(device), data.problem, evaluation)
        jobs.score_test_set(run, evaluator, data, best_epoch)
        jobs.sweep_and_report(run, evaluator, plans, tracker)
    jobs.finish(run)


def _identity(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A run's name and group, and the options that it was launched with."""
    hydra = HydraConfig.get()
    group = Path(hydra.sweep.dir).resolve().name if is_multirun() else folder.name
    name = f"{group}/{folder.name}" if is_multirun() else group
    choices = {key: str(option) for key, option in hydra.runtime.choices.items() if option}
    return {
        "name": str(values.get("name") or name),
        "group": group,
        "choices": {key: option for key, option in choices.items() if "hydra/" not in key},
        "overrides": list(hydra.overrides.task),
    }
