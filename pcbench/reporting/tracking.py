"""Weights & Biases, as a view of the run folder. It never prompts, and never fails a job."""

import os
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pcbench.console import say
from pcbench.reporting.charts import PALETTE
from pcbench.reporting.wording import scores_in
from pcbench.runs.examples import Examples, unpack
from pcbench.runs.files import Row
from pcbench.runs.folder import Run
from pcbench.runs.sweeps import SweepResult
from pcbench.settings import Settings

_CONNECT_SECONDS, _UPLOAD_SECONDS = 20, 120


class LoggerSettings(Settings):
    name: Literal["wandb", "none"] = "wandb"
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]{1,128}$")] | None = None
    entity: str | None = None
    group: str | None = None
    """By default the multirun, or the training run."""
    tags: tuple[Annotated[str, Field(min_length=1, max_length=64)], ...] = ()
    mode: Literal["auto", "offline"] = "auto"
    """`auto` is online for a user who is logged in, unless W&B's own settings say otherwise."""
    samples: bool = False
    """Whether to upload example clouds."""


class Tracker:
    """Logs nothing."""

    def log_epoch(self, row: Row) -> None:
        pass

    def log_results(self, run: Run, sweeps: Sequence[SweepResult]) -> None:
        pass


@contextmanager
def tracking(
    settings: LoggerSettings, run: Run, job_type: str, config: Mapping[str, Any]
) -> Iterator[Tracker]:
    """One W&B run for the length of a job, however the job ends."""
    remote = None if settings.name == "none" else _start(settings, run, job_type, config)
    if remote is None:
        yield Tracker()
        return
    offline, folder, exit_code = remote.offline, Path(remote.dir).parent, 1
    address = None if offline else remote.url
    try:
        tracker = _WandbTracker(remote, settings.samples)
        if job_type == "train":
            run.update(wandb={"id": remote.id, "project": remote.project, "group": remote.group})
            for row in run.history[remote.step :]:  # offline, a resumed run starts from nothing
                tracker.log_epoch(row)
        yield tracker
        exit_code = 0
    finally:
        remote.finish(exit_code)
        sync = f"W&B ran offline. To upload: wandb sync {shlex.quote(str(folder))}"
        say(sync if offline else f"W&B: {address}")


def _start(settings: LoggerSettings, run: Run, job_type: str, config: Mapping[str, Any]) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    own = wandb.setup().settings  # from the environment and W&B's files
    if own.mode == "disabled":
        return None
    trained = run.info.get("wandb", {})
    arguments: dict[str, Any] = {
        "dir": run.path,
        "project": settings.project or trained.get("project") or own.project or "pcbench",
        "entity": settings.entity,
        "group": settings.group or trained.get("group") or run.info["group"],
        "name": run.name if job_type == "train" else f"{run.name} ({job_type})",
        "job_type": job_type,
        "tags": settings.tags,
        "config": {**config, "choices": run.info["choices"], "run": run.name},
        "reinit": "create_new",
    }

    def start(mode: Literal["online", "offline"]) -> Any:
        # Neither the terminal's text nor a description of the machine is uploaded.
        options = wandb.Settings(
            console="off",
            x_disable_meta=True,
            x_disable_stats=mode == "offline",
            x_save_requirements=False,
            init_timeout=_CONNECT_SECONDS,
            finish_timeout=_UPLOAD_SECONDS,
        )
        # An id of its own, since a WANDB_RUN_ID would merge the jobs of a multirun.
        own_id = (job_type == "train" and trained.get("id")) or secrets.token_hex(5)
        resume: Any = "allow" if mode == "online" else None
        return wandb.init(id=own_id, resume=resume, mode=mode, settings=options, **arguments)

    try:
        wanted = settings.mode == "auto" and own.mode not in ("offline", "dryrun")
        if wanted and wandb.login(prompt=False, verify=False):
            return start("online")
    except wandb.Error as error:
        say(f"W&B cannot be reached ({str(error).splitlines()[0]}), so this job logs offline.")
    return start("offline")


class _WandbTracker(Tracker):
    def __init__(self, remote: Any, upload_samples: bool) -> None:
        self.remote, self.upload_samples = remote, upload_samples
        for pattern in ("train/*", "val/*"):
            remote.define_metric(pattern, step_metric="epoch")

    def log_epoch(self, row: Row) -> None:
        self.remote.log(row)

    def log_results(self, run: Run, sweeps: Sequence[SweepResult]) -> None:
        import wandb

        summary = run.metrics  # its val/ keys, of the best epoch, replace those of the last
        cells, media = [], {}
        for sweep in {sweep.name: sweep for sweep in (run.clean, *sweeps) if sweep}.values():
            title, score = sweep.design.title, run.problem.headline
            tidy = [_tidy(run, sweep, row) for row in sweep.rows]
            cells += tidy
            if sweep.design.axes:
                self._log_curves(sweep, tidy, score)
            for key, value in sweep.summary.items():
                summary[f"{title}/{key.removeprefix(f'{title}/')}"] = value
            for row in sweep.rows:
                cell = sweep.describe(row).replace(", ", ",")
                if sweep.design.axes:
                    summary[f"{title}/{score}@{cell}"] = row[score]
                media[f"confusion_{title}/{cell}"] = _confusion_chart(run, sweep, row)
        columns: list[Any] = list(dict.fromkeys(column for cell in cells for column in cell))
        media["cells"] = wandb.Table(columns, [[cell.get(c) for c in columns] for cell in cells])
        if self.upload_samples and not run.problem.images:
            media["samples"] = _sample_clouds(run)
        self.remote.log(media)
        self.remote.summary.update({k: v for k, v in summary.items() if v is not None})

    def _log_curves(self, sweep: SweepResult, cells: list[Row], headline: str) -> None:
        """Each curve against its own axis, under keys that are the same in every run."""
        title, single = sweep.design.title, len(sweep.design.axes) == 1
        defined: set[str] = set()
        for cell in sorted(cells, key=lambda cell: (cell["axis"], cell["fixed"], cell["level"])):
            step = f"{title}/{'severity' if 'corruption' in sweep.rows[0] else cell['axis']}"
            line = "" if single else f"@{cell['fixed'] or cell['axis']}"
            scores = scores_in(cell) if single else [headline]
            values = {f"{title}/{score}{line}": cell[score] for score in scores}
            for key in {step, *values} - defined:
                axis = {"hidden": True} if key == step else {"step_metric": step}
                # No automatic summary: the last level's value would pass for the result.
                self.remote.define_metric(key, summary="none", **axis)
                defined.add(key)
            self.remote.log({step: cell["level"], **values})


def _tidy(run: Run, sweep: SweepResult, row: Row) -> Row:
    """A cell in columns that are the same for every sweep, so that runs' tables stack."""
    levels = {axis.name: row[axis.name] for axis in sweep.design.axes}
    if "corruption" in levels:
        levels = {row["corruption"]: row["severity"]}
    (axis, level), *fixed = levels.items() or [("clean", 0)]
    choices = run.info["choices"]
    return {
        "run": run.name,
        **{group: choices.get(group, "") for group in ("data", "model", "transform")},
        "seed": run.config["seed"],
        "sweep": sweep.design.title,
        "axis": axis,
        "level": level,
        "fixed": ",".join(f"{name}={value}" for name, value in fixed),
        **{key: row[key] for key in sweep.clean if key != "cell"},
    }


def _confusion_chart(run: Run, sweep: SweepResult, row: Row) -> Any:
    import wandb

    confusion, classes = sweep.outcomes(row).confusion, run.problem.classes
    columns: list[Any] = ["Actual", "Predicted", "nPredictions"]
    counts = [[classes[i], classes[j], int(confusion[i, j])] for i, j in np.argwhere(confusion)]
    return wandb.plot_table(
        "wandb/confusion_matrix/v1",
        wandb.Table(columns, counts),
        {column: column for column in columns},
        {"title": f"Confusion: {sweep.describe(row)}"},
    )


def _sample_clouds(run: Run) -> list[Any]:
    """The report's clean, rotated and thinned samples, coloured by their predicted class."""
    import wandb

    examples, classes = Examples.load(run.path), run.problem.classes
    colors = np.array([list(bytes.fromhex(color[1:])) for color in PALETTE])
    clouds = []
    for title, numbers in examples.views.items():
        for example in (examples.clouds[number] for number in numbers):
            positions = (unpack(example.positions, "i1").reshape(-1, 3) / 127).round(3)
            prediction = unpack(example.prediction, "<i2")
            rgb = np.broadcast_to(colors[prediction % len(colors)], positions.shape)
            said = f"{example.score:.0%} right" if run.problem.per_point else classes[prediction[0]]
            caption = f"{title}, {example.view}: {said}"
            clouds.append(wandb.Object3D(np.hstack([positions, rgb]), caption=caption))
    return clouds
