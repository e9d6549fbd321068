"""`pcbench train`: train, test, sweep, report."""

import gc
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from hydra.core.hydra_config import HydraConfig
from pydantic import Field

from pcbench.classical import ClassicalArchitecture
from pcbench.commands import jobs
from pcbench.commands.launch import is_multirun
from pcbench.commands.resuming import earlier_try, resumed_config
from pcbench.console import say
from pcbench.data.dataset import Dataset
from pcbench.data.registry import parse_source
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.evaluation.plans import Plan, SweepSettings, plan_sweeps
from pcbench.models import parse_architecture
from pcbench.reporting.tracking import LoggerSettings, tracking
from pcbench.runs.files import remove_partial_files
from pcbench.runs.folder import Run
from pcbench.settings import Section, Settings
from pcbench.training import hardware
from pcbench.training.checkpoints import best_epoch, load
from pcbench.training.finetuning import transferred
from pcbench.training.fit import Training
from pcbench.training.optimizers import Recipe
from pcbench.training.ranks import Rank
from pcbench.training.trainer_settings import TrainerSettings
from pcbench.transforms import parse_transform


class TrainConfig(Settings):
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    name: str | None
    resume: str | None = None
    pretrained: str | None = None
    allow: str | list[str] | None = None
    data: Section
    model: Section
    recipe: Section
    transform: Section = {}
    trainer: Section
    evaluation: Section
    sweep: Section
    logger: Section


def run_job(values: dict[str, Any]) -> None:
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    if values["resume"] is not None:
        run = Run(str(values["resume"]))
        if is_multirun():
            raise InputError("resume carries one run on, or a multirun's folder. Leave -m out.")
        _train(resumed_config(run, values, hydra.overrides.task), run.path, run)
    elif not is_multirun():
        _train(values, folder, None)
    else:
        try:
            _train(values, folder, earlier_try(folder, values))
        except Exception as error:
            with suppress(InputError, OSError):  # so that `compare` lists a job that never began
                Run.create(folder, values, **jobs.identity(values, folder)).record_failure(error)
            raise


def _train(values: dict[str, Any], folder: Path, run: Run | None) -> None:
    """Start a run in `folder`, or carry `run` on."""
    if run and run.status == "finished":
        say(f"{run.path} is finished already.")
        return
    config = TrainConfig.parse(values, "")
    logger = LoggerSettings.parse(config.logger, "logger")
    trainer = TrainerSettings.from_config(config.trainer)
    keeps_run = Rank.first_on_node(trainer).node == 0
    if keeps_run and run:
        run.require_idle()
    elif keeps_run and (folder / "run.json").exists():
        raise Run.taken(folder)
    training, data, plans = _prepare(config, trainer, run)
    hardware.keep_freed_memory()
    if not keeps_run:
        if not (run and run.info.get("trained")):
            training.fit(data, None)
        return

    name = training.architecture.name
    if run is None:
        values = values | {"model": {"name": name} | config.model}
        values["data"] = parse_source(config.data).model_dump(mode="json")  # with an absolute root
        precision = "bf16-mixed" if trainer.bfloat16 else "32-true"
        run = jobs.create_run(folder, values, data, trainer.device, precision=precision)
    counts = ", ".join(f"{count:,} {split}" for split, count in run.info["splits"].items())
    where = hardware.describe(trainer.device) + f" × {trainer.processes}" * (trainer.processes > 1)
    verb = "Resuming" if run.checkpoint("last").exists() else "Training"
    say(f"{verb} {name} on {data.source.name} ({counts}) with {where}")
    with run.recording_status():
        remove_partial_files(run.path)
        with tracking(logger, run, "train", values) as tracker:
            if not run.info.get("trained"):
                run.retire_results()  # which `eval` gave the unfinished weights
                training.fit(data, run, tracker.log_epoch)
                run.update(trained=True)
                gc.collect()  # Lightning's cycles hold the clouds and the graph on the device
            target, backend = (
                getattr(training.architecture, "target", None),
                getattr(training.architecture, "backend", None),
            )
            best = load(run.path, allow=target, backend=backend).to(trainer.device)
            evaluator = Evaluator(best, data.problem, training.evaluation)
            jobs.score_test_set(run, evaluator, data, best_epoch(run))
            jobs.sweep_and_report(run, evaluator, plans, tracker)
    jobs.finish(run)


def _prepare(
    config: TrainConfig, trainer: TrainerSettings, run: Run | None
) -> tuple[Training, Dataset, list[Plan]]:
    """All that can be wrong with a config is refused here, the quickest checks first."""
    source, architecture = parse_source(config.data), parse_architecture(config.model)
    recipe = Recipe.parse(config.recipe, "recipe")
    evaluation = EvaluationSettings.parse(config.evaluation, "evaluation")
    sweep = SweepSettings.parse(config.sweep, "sweep")
    if isinstance(architecture, ClassicalArchitecture):  # it cross-validates, then fits on all
        source = source.model_copy(update={"val_fraction": 0.0})

    data = Dataset.load(source)
    if run and data.fingerprint != run.info["data_fingerprint"]:
        raise InputError(f"The data has changed since {run.path} began. Restore it to resume.")
    architecture.build(data.problem)
    augmentation = {
        name: parse_transform(name, options, data.problem, f"transform.{name}")
        for name, options in config.transform.items()
        if options is not None
    }
    training = Training(architecture, augmentation, recipe, trainer, evaluation, config.seed)
    if config.pretrained and not (run and run.checkpoint("last").exists()):
        pretrained = load(config.pretrained, allow=config.allow)
        training = replace(training, weights=transferred(pretrained, architecture, data.problem))
    training.check(data)
    return training, data, plan_sweeps(sweep, data.test)
