"""Running a subcommand's jobs under Hydra."""

import math
import os
import re
import secrets
import shlex
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pcbench.commands.overrides import CONFIGS, count_jobs, explain, tidy_arguments, typed_value
from pcbench.commands.relaunching import record_in, relaunched
from pcbench.errors import InputError, PcbenchError, as_message
from pcbench.runs.files import Row, read_json, write_json, write_text


def launch(command: str, arguments: list[str]) -> None:
    """Compose `configs/COMMAND.yaml` with `arguments`, and run `commands.COMMAND` on each job."""
    arguments = tidy_arguments(command, arguments)
    arguments = relaunched(arguments) if command == "train" else arguments
    launcher, launch_id = os.getpid(), secrets.token_hex(3)
    alone: list[Exception] = []
    # Hydra would report only the first failure of a multirun, so each job keeps its own. One in
    # another process, which may be on another node, leaves it in the working folder.
    failures: list[Row] = []
    mailbox = Path(f".pcbench-{launch_id}").resolve()

    def job(config: DictConfig) -> None:
        hydra = HydraConfig.get()
        for source in hydra.runtime.config_sources:
            if source.provider == "command-line" and source.path not in sys.path:
                sys.path.append(source.path)  # users' classes may lie beside their configs
        here = os.getpid() == launcher
        try:
            values = _resolved(config)
            with nullcontext() if here else _share(values, mailbox, count_jobs(arguments)):
                import_module(f"pcbench.commands.{command}").run_job(values)
        except Exception as error:
            if not is_multirun():
                alone.append(error)
            elif here:
                failures.append(_reported(error))
            else:
                write_json(mailbox / f"{hydra.job.num}.json", _reported(error))

    record = record_in(typed_value("hydra.sweep.dir", arguments))
    earlier = record.read_text("utf-8") if record else ""
    try:
        with _hydra_environment(arguments, launch_id):
            hydra.main(CONFIGS, command, version_base="1.3")(job)()
        failures += map(read_json, mailbox.glob("*.json"))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise explain(error, command, arguments) from None
    finally:
        shutil.rmtree(mailbox, ignore_errors=True)
    if record and any(failure["refused"] for failure in failures):
        write_text(record, earlier)  # Hydra has replaced it, but the folder's runs are not ours
    if alone or failures:
        raise alone[0] if alone else _failed_jobs(failures, command)


def _share(values: dict[str, Any], locks: Path, jobs: float) -> AbstractContextManager[None]:
    launcher = HydraConfig.get().launcher
    if "Slurm" in launcher._target_:  # the scheduler allots cores, but may not bind a job to them
        os.environ.setdefault("OMP_NUM_THREADS", str(launcher.cpus_per_task or 1))
        return nullcontext()
    from pcbench.commands.slots import own_share

    workers = launcher.get("n_jobs", -1)
    at_once, trainer = min(jobs, workers if workers > 0 else math.inf), values.get("trainer", {})
    return own_share(locks, at_once, trainer.get("devices", 1), trainer.get("accelerator", "cpu"))


def is_multirun() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def job_number() -> str:
    """Empty outside a multirun."""
    return str(HydraConfig.get().job.num) if is_multirun() else ""


@contextmanager
def _hydra_environment(arguments: list[str], launch_id: str) -> Iterator[None]:
    typed, sys.argv = sys.argv, ["pcbench", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, instead of being printed
    with TemporaryDirectory(prefix="pcbench-") as scratch:
        # Both are cached in the config, so every job of a multirun sees the same value.
        for name, value in (("launch_id", launch_id), ("scratch", scratch)):
            OmegaConf.register_new_resolver(name, partial(str, value), replace=True, use_cache=True)
        try:
            yield
        finally:
            sys.argv = typed
            for folder in Path("outputs").glob(f"*_{launch_id}"):
                if {path.name for path in folder.iterdir()} <= {"multirun.yaml"}:
                    shutil.rmtree(folder)  # Hydra made it for a launch that was then refused


def _resolved(config: DictConfig) -> dict[str, Any]:
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        key = error.full_key
        raise InputError(f"{key} is not set. Add {key}=... to the command.") from None
    except OmegaConfBaseException as error:
        raise InputError(re.sub(r"\s+", " ", str(error))) from None
    return values


def _reported(error: Exception) -> Row:
    """Print a job's failure, and describe it for the list at the end."""
    known, hydra = as_message(error), HydraConfig.get()
    print(f"Error: {known}" if known else traceback.format_exc(), file=sys.stderr)
    return {
        "job": int(hydra.job.num),
        "message": str(known or repr(error)),
        "refused": isinstance(known, InputError),
        "folder": str(hydra.sweep.dir),
    }


def _failed_jobs(failures: list[Row], command: str) -> PcbenchError:
    failures = sorted(failures, key=lambda failure: failure["job"])
    lines = [f"  job {failure['job']}: {failure['message']}" for failure in failures]
    if command == "train" and any(Path(failures[0]["folder"]).glob("*/run.json")):
        folder = shlex.quote(failures[0]["folder"])
        lines.append(f"To finish only what is missing: pcbench train resume={folder}")
    kind = InputError if all(failure["refused"] for failure in failures) else PcbenchError
    return kind("\n".join([f"{len(failures)} of the jobs failed:", *lines]))
