"""`pcbench predict`: label files with a trained model."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt

from pcbench.commands.launch import job_number
from pcbench.commands.scoring import ScoringConfig, given
from pcbench.console import say, track
from pcbench.data.folder_layout import sample_files
from pcbench.errors import InputError, unknown_name
from pcbench.evaluation.evaluator import EvaluationSettings, Evaluator
from pcbench.evaluation.predicting import Predictor
from pcbench.io.images import read_image
from pcbench.io.scans import Scan, read_scan
from pcbench.io.submissions import kitti_submission, write_scannet
from pcbench.io.writers import LABELLED_SUFFIXES, write_labelled
from pcbench.problem import Problem
from pcbench.runs.files import Row, write_csv
from pcbench.runs.folder import Run
from pcbench.settings import UpAxis
from pcbench.training import hardware
from pcbench.training.hub import is_run
from pcbench.training.published import dataset_of

_FILES_AT_ONCE = 256
_HEADER = b"file,prediction,confidence"
_SUBMITTED = {"scannet": "**/*_vh_clean_2.ply", "semantickitti": "**/velodyne/*.bin"}


class PredictConfig(ScoringConfig):
    input: Path
    output: Path | None
    format: Literal["ply", "las", "laz", "npy", "scannet", "semantickitti"] | None
    category: str | None
    columns: tuple[str, ...] | None
    up_axis: UpAxis | None
    runners_up: NonNegativeInt


def run_job(values: dict[str, Any]) -> None:
    config = PredictConfig.parse(values, "")
    source = config.input.expanduser()
    if not source.exists():
        raise InputError(f"input: there is no file or folder {source}. Check its name.")
    model = config.load()
    problem, trained = model.problem, Run(config.run).config if is_run(config.run) else {}
    scoring = trained.get("evaluation", {}) | given(config.evaluation)
    evaluator = Evaluator(model, problem, EvaluationSettings.parse(scoring, "evaluation"))
    predictor = Predictor(evaluator, config.up_axis, _category(config.category, problem))
    if not problem.scenes:  # scenes' buffers differ in size, and would only pile up
        hardware.keep_freed_memory()

    job = _Job(config, predictor, source, trained.get("data", {}).get("columns"))
    output = job.segment() if problem.per_point else job.classify()
    if done := len(job.files) - job.failures:
        say(f"Labelled {done:,} {'file' if done == 1 else 'files'}: {output}")
    if job.failures:
        raise InputError(f"{job.failures:,} of {len(job.files):,} files failed, as listed above.")


def _category(name: str | None, problem: Problem) -> int | None:
    if name is None:
        return None
    if not problem.categories:
        raise InputError("category is for models of parts. Leave it out.")
    if name not in problem.categories:
        raise unknown_name("category", name, problem.categories)
    return problem.categories.index(name)


class _Job:
    def __init__(
        self, config: PredictConfig, predictor: Predictor, source: Path, columns: Any
    ) -> None:
        self.config, self.predictor, self.source = config, predictor, source
        self.problem, self.columns = predictor.evaluator.problem, config.columns
        self.trained_columns, self.failures = columns, 0
        self.home = source if source.is_dir() else source.parent
        self.files = self._inputs() if source.is_dir() else [source]

    def classify(self) -> Path:
        output = self._output("predictions.csv")
        output = output / "predictions.csv" if output.is_dir() or not output.suffix else output
        if self.config.format or output.suffix.lower() != ".csv":
            raise InputError(
                "This model classifies whole files. Name a .csv output, and no format."
            )
        self._require_no_input([output])
        rows: list[Row] = []
        samples: dict[Path, Any] = {}
        for path in self._tracked():
            with self._reporting():
                samples[path] = (
                    read_image(path)
                    if self.problem.images
                    else self.predictor.cloud(self._read(path))
                )
            if samples and (len(samples) == _FILES_AT_ONCE or path == self.files[-1]):
                rows += map(self._row, samples, self.predictor.classify(list(samples.values())))
                samples = {}
        if rows:
            write_csv(output, rows)
        return output

    def segment(self) -> Path:
        form, missing = self.config.format, 0
        if form in _SUBMITTED and dataset_of(self.problem) != form:
            raise InputError(
                f"format={form} needs a model of that benchmark's classes, all of them."
            )
        usual = "predictions.zip" if form == "semantickitti" else "predictions"
        output = self._output(usual)
        targets = self._targets(output)
        self._require_no_input(targets)
        with ExitStack() as stack:
            archive = form == "semantickitti" and stack.enter_context(kitti_submission(output))
            for path, target in zip(self._tracked(), targets, strict=True):
                with self._reporting():
                    scan = self._read(path)
                    labels, confidence = self.predictor.segment(scan)
                    if archive:
                        archive.add(path.resolve().parents[1].name, path.stem, labels)
                    elif form == "scannet":
                        write_scannet(target, labels)
                    else:
                        write_labelled(scan, target, labels, confidence)
                    missing += int((~scan.valid).sum())
        if missing:
            say(f"{missing:,} points have no return, and so the label -1.")
        named = zip(self.problem.file_ids, self.problem.classes, strict=True)
        say(f"Labels: {', '.join(f'{key} {name}' for key, name in named)}")
        return output

    def _output(self, usual: str) -> Path:
        output = (self.config.output or Path(usual)).expanduser()
        number = job_number()
        return output.absolute().with_stem(f"{output.stem}_{number}") if number else output

    def _inputs(self) -> list[Path]:
        if pattern := _SUBMITTED.get(self.config.format or ""):
            found = sorted(self.source.glob(pattern))
        else:
            found = sample_files(self.source, self.problem.images)
        files = [path for path in found if not _is_table_of_predictions(path)]
        if not files:
            wanted = pattern or ("images" if self.problem.images else "point clouds or meshes")
            raise InputError(f"input: {self.source} holds no {wanted}. Name another folder.")
        return files

    def _targets(self, output: Path) -> list[Path]:
        """Where each input's answer goes."""
        form = self.config.format
        if form == "semantickitti":
            if output.suffix.lower() != ".zip":
                raise InputError("format=semantickitti writes one archive. Name a .zip output.")
            return [output] * len(self.files)
        if form == "scannet":
            return [output / f"{path.stem.removesuffix('_vh_clean_2')}.txt" for path in self.files]
        if output.suffix and not output.is_dir():
            suffix = output.suffix.lower()
            if self.source.is_file() and suffix in LABELLED_SUFFIXES and form in (None, suffix[1:]):
                return [output]
            if self.source.is_file() or suffix in LABELLED_SUFFIXES:
                raise InputError(
                    f"output={output} is not valid. Name a folder, or for one file a "
                    f"{f'.{form}' if form else ', '.join(LABELLED_SUFFIXES)} file."
                )
        stems = Counter(str(path.with_suffix("")).lower() for path in self.files)
        targets = []
        for path in self.files:
            own = path.suffix.lower() if path.suffix.lower() in LABELLED_SUFFIXES else ".ply"
            name = path.name if stems[str(path.with_suffix("")).lower()] > 1 else path.stem
            folder = output / path.parent.relative_to(self.home)
            targets.append(folder / (name + (f".{form}" if form else own)))
        return targets

    def _require_no_input(self, targets: Sequence[Path]) -> None:
        def identity(path: Path) -> tuple[int, int]:
            return (stat := path.stat()).st_dev, stat.st_ino

        tables = Path(self.config.run).expanduser().rglob("*.csv")  # the run's own record
        kept = [*self.files, *(path for path in tables if not _is_table_of_predictions(path))]
        inputs = {identity(path) for path in kept if path.exists()}
        for target in targets:
            if target.exists() and identity(target) in inputs:
                raise InputError(
                    f"{target}: is an input, and none is overwritten. Choose another output."
                )

    def _read(self, path: Path) -> Scan:
        """A table may be like those of the training data, with or without their labels."""
        named = () if self.columns else self.trained_columns or ()
        for columns in (named, [name for name in named if name != "label"]) if named else ():
            with suppress(InputError):
                return read_scan(path, columns)
        return read_scan(path, self.columns)

    def _row(self, path: Path, probabilities: np.ndarray) -> Row:
        row: Row = {"file": path.relative_to(self.home).as_posix()}
        ranked = np.argsort(-probabilities, kind="stable")[: 1 + self.config.runners_up]
        for rank, label in enumerate(ranked, 1):
            ending = f"_{rank}" if rank > 1 else ""
            row[f"prediction{ending}"] = self.problem.classes[label]
            row[f"confidence{ending}"] = round(float(probabilities[label]), 6)
        return row

    def _tracked(self) -> Iterator[Path]:
        return track(self.files, "Labelling", len(self.files))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """One bad file in a folder does not stop the others."""
        try:
            yield
        except InputError as error:
            if self.source.is_file():
                raise
            self.failures += 1
            print(f"Error: {error}", file=sys.stderr)


def _is_table_of_predictions(path: Path) -> bool:
    if path.suffix != ".csv":
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER
