"""The run folder: the record of one training, of which reports and W&B are views."""

import json
import shutil
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from pcbench.errors import InputError, PcbenchError
from pcbench.problem import Problem
from pcbench.runs.files import (
    Row,
    read_json,
    read_numbers_csv,
    replacing,
    write_csv,
    write_json,
    write_text,
)
from pcbench.runs.sweeps import Design, SweepResult, cell_path
from pcbench.settings import digest

FORMAT_VERSION = 1
CLEAN = "clean"  # the title and the folder of the evaluation that gives metrics.json
_CONFIG = "config.yaml"
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def require_known_format(version: object, source: Path) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{source}: has format {version}, and this pcbench reads format {FORMAT_VERSION}. "
            "Upgrade pcbench."
        )


class Run:
    """An open run folder. `info` is its `run.json`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        record = self.path / "run.json"
        if not record.is_file():
            jobs = sorted(self.path.glob("*/run.json"))
            hint = f"such as {jobs[0].parent}" if jobs else "one that `pcbench train` wrote"
            raise InputError(f"{self.path} has no run.json. Name a run folder, {hint}.")
        self.info: dict[str, Any] = read_json(record)
        require_known_format(self.info.get("format"), record)

    @classmethod
    def create(cls, path: Path, config: Mapping[str, Any], **info: Any) -> "Run":
        """Start a run in `path`, unless another has."""
        path.mkdir(parents=True, exist_ok=True)
        started = datetime.now(UTC).isoformat(timespec="seconds")
        record = {"format": FORMAT_VERSION, "status": "running", "started": started, **info}
        text, own = (
            yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True),
            path / _CONFIG,
        )
        with FileLock(path / ".lock"):
            # The same config alone is what a job leaves that is killed between the two files.
            if (path / "run.json").exists() or (own.exists() and own.read_bytes() != text.encode()):
                raise cls.taken(path)
            write_text(own, text)
            write_json(path / "run.json", record)
        return cls(path)

    @staticmethod
    def taken(path: Path) -> InputError:
        return InputError(
            f"{path} holds a run or a {_CONFIG} already, and none is overwritten. Choose another "
            "hydra.run.dir or hydra.sweep.dir, or carry a run on with resume=RUN."
        )

    def update(self, **info: Any) -> None:
        self.info |= info
        write_json(self.path / "run.json", self.info)

    @contextmanager
    def recording_status(self) -> Iterator[None]:
        """Mark the run as in training during the block, and write to `run.json` how it ends."""
        lock = FileLock(self.path / ".training.lock")
        try:
            lock.acquire(timeout=1)  # a reader of the status holds it for an instant
        except Timeout:
            raise self._busy() from None
        try:
            self._record("running")
            yield
        except BaseException as error:
            self.record_failure(error)
            raise
        else:
            self.record_finish()
        finally:
            lock.release()

    @property
    def status(self) -> str:
        """As in `run.json`, except that a process that was killed could not say so there."""
        if self.info["status"] != "running":
            return self.info["status"]
        try:
            with FileLock(self.path / ".training.lock", blocking=False):
                return "interrupted"
        except OSError:  # it is held, or the folder is another user's
            return "running"

    def require_idle(self) -> None:
        if self.status == "running":
            raise self._busy()

    def _busy(self) -> InputError:
        return InputError(f"{self.path} is still training. Wait until it ends.")

    def _record(self, status: str, **info: Any) -> None:
        self.info = {k: v for k, v in self.info.items() if k not in ("error", "traceback")}
        self.update(status=status, **info)

    def record_finish(self) -> None:
        self._record("finished", ended=datetime.now(UTC).isoformat(timespec="seconds"))

    def record_failure(self, error: BaseException) -> None:
        with suppress(OSError):  # on a full disk, the error itself matters more
            if isinstance(error, Exception):
                message = str(error) if isinstance(error, PcbenchError) else repr(error)
                trace = "".join(traceback.format_exception(error))
                self._record("failed", error=message, traceback=trace)
            else:
                self._record("interrupted")

    @property
    def name(self) -> str:
        return self.info.get("name", self.path.name)

    @cached_property
    def config(self) -> dict[str, Any]:
        return yaml.load((self.path / _CONFIG).read_bytes(), _YAML_LOADER)

    @cached_property
    def problem(self) -> Problem:
        return Problem(**self.info["problem"])

    @property
    def history(self) -> list[Row]:
        path = self.path / "history.csv"
        return read_numbers_csv(path) if path.exists() else []

    @property
    def metrics(self) -> Row:
        path = self.path / "metrics.json"
        return read_json(path) if path.exists() else {}

    def checkpoint(self, which: str = "best") -> Path:
        return self.path / "checkpoints" / f"{which}.ckpt"

    @property
    def clean(self) -> SweepResult | None:
        """The evaluation that gave `metrics.json`: a sweep of one cell."""
        folder = self.path / CLEAN
        return SweepResult.load(folder) if (folder / "results.json").exists() else None

    @property
    def sweeps(self) -> list[SweepResult]:
        """The finished sweeps, oldest first."""
        folders = [path.parent for path in self.path.glob("sweeps/*/results.json")]
        folders.sort(key=lambda folder: ((folder / "design.json").stat().st_mtime, folder.name))
        return [SweepResult.load(folder) for folder in folders]

    def sweep_folder(self, design: Design, names: Sequence[str], labels: Sequence[str]) -> Path:
        """The folder of this design: the plain title, or where another has it, a suffixed one.

        `names` and `labels` describe the clouds, in the order that outcomes refer to them.
        """
        content = json.loads(design.model_dump_json())
        folder = self.path / (CLEAN if design.title == CLEAN else f"sweeps/{design.title}")
        with FileLock(self.path / ".lock"):
            if (folder / "design.json").exists():
                for known in (folder, *self.path.glob(f"sweeps/{design.title}-*")):
                    taken = known / "design.json"
                    if taken.exists() and Design(**read_json(taken)) == Design(**content):
                        return known
                folder = self._suffixed_folder(content)
            if not (folder / "design.json").exists():
                samples = enumerate(zip(names, labels, strict=True))
                rows = [{"sample": i, "name": name, "label": label} for i, (name, label) in samples]
                write_csv(folder / "samples.csv", rows)
                write_json(folder / "design.json", content)
        return folder

    def retire_results(self) -> None:
        """Make way for the results of other weights. Sweeps stay, under their suffixed names."""
        for name in ("metrics.json", "examples.json", "report.html"):
            (self.path / name).unlink(missing_ok=True)
        for record in list(self.path.glob("sweeps/*/design.json")):
            record.parent.rename(self._suffixed_folder(read_json(record)))
        for name in ("figures", CLEAN):
            shutil.rmtree(self.path / name, ignore_errors=True)

    def _suffixed_folder(self, design: Row) -> Path:
        return self.path / "sweeps" / f"{Path(design['title']).name}-{digest(design)[:8]}"

    def adopt_cell(self, folder: Path, key: str) -> bool:
        """Whether `folder` has this cell, copying it from any other sweep of the run that does."""
        target = cell_path(folder, key)
        if target.exists():
            return True
        for other in (self.path / CLEAN, *self.path.glob("sweeps/*")):
            if cell_path(other, key).exists():
                with replacing(target) as partial:
                    shutil.copyfile(cell_path(other, key), partial)
                return True
        return False
