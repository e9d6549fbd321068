"""Running a subcommand's jobs under Hydra."""

import os
import re
import secrets
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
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

from pcbench.commands.overrides import CONFIGS, explain, tidy_arguments
from pcbench.errors import InputError, PcbenchError


def launch(command: str, arguments: list[str]) -> None:
    """Compose `configs/COMMAND.yaml` with `arguments`, and run `commands.COMMAND` on each job."""
    arguments = tidy_arguments(arguments)
    launcher = os.getpid()
    failures: dict[int | None, Exception] = {}  # by job number; a single job has none

    def job(config: DictConfig) -> None:
        for source in HydraConfig.get().runtime.config_sources:
            if source.provider == "command-line" and source.path not in sys.path:
                sys.path.append(source.path)  # users' classes may lie beside their configs
        try:
            import_module(f"pcbench.commands.{command}").run_job(_resolved(config))
        except Exception as error:
            if os.getpid() != launcher:
                raise
            # Hydra would report only the first failure of a multirun.
            number = HydraConfig.get().job.num if is_multirun() else None
            failures[number] = error
            if number is not None:
                expected = isinstance(error, PcbenchError)
                print(f"Error: {error}" if expected else traceback.format_exc(), file=sys.stderr)

    try:
        with _hydra_environment(arguments):
            hydra.main(CONFIGS, command, version_base="1.3")(job)()
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise explain(error, command, arguments) from None
    if failures:
        raise failures.get(None) or _failed_jobs(failures)


def is_multirun() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


@contextmanager
def _hydra_environment(arguments: list[str]) -> Iterator[None]:
    typed, sys.argv = sys.argv, ["pcbench", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us, instead of being printed
    launch_id = secrets.token_hex(3)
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


def _failed_jobs(failures: dict[int | None, Exception]) -> PcbenchError:
    lines = [
        f"  job {number}: {error if isinstance(error, PcbenchError) else repr(error)}"
        for number, error in failures.items()
    ]
    kind = InputError if all(isinstance(e, InputError) for e in failures.values()) else PcbenchError
    return kind("\n".join([f"{len(failures)} of the jobs failed:", *lines]))
