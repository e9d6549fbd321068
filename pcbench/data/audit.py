"""Reading every sample of a dataset to find what would stop or falsify a run."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pcbench.console import track
from pcbench.data.notes import collecting
from pcbench.data.placing import placed
from pcbench.data.source import DataSource, Sample
from pcbench.errors import InputError
from pcbench.io.points import Points
from pcbench.problem import Problem

SPLITS = ("train", "val", "test")
_FEW_POINTS = 16
_PREVIEW_POINTS, _PREVIEW_SCENE_POINTS, _PREVIEW_PIXELS = 2000, 30_000, 256
_BYTES_WORTH_WORKERS = 256 << 20


@dataclass(frozen=True)
class Summary:
    """What is kept of a sample."""

    name: str
    split: str
    label: int
    size: int
    """Points or pixels."""
    identity: str
    """Equal for two samples with the same points in any order, or the same mesh or pixels."""
    fields: tuple[str, ...] = ()
    class_points: np.ndarray | None = None
    """`(C,)`, for segmentation."""


@dataclass
class Findings:
    """Faults stop or falsify a run; warnings are worth a look."""

    summaries: list[Summary] = field(default_factory=list)
    previews: list[Sample] = field(default_factory=list)
    """Some samples, thinned out and placed as a model sees them."""
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Audit:
    problem: Problem
    findings: Findings

    def counts(self, split: str) -> np.ndarray:
        """The samples of each class `(C,)` in `split`; for segmentation, the points."""
        own = [summary for summary in self.findings.summaries if summary.split == split]
        total = np.zeros(len(self.problem.classes), np.int64)
        if self.problem.per_point:
            return sum((s.class_points for s in own if s.class_points is not None), total)
        return total + np.bincount([s.label for s in own] or total[:0], minlength=len(total))


def audit(source: DataSource, previews: int = 48) -> Audit:
    """Read all of `source`, past any bad file. Only a root that cannot be listed raises."""
    from joblib import Parallel, delayed

    with collecting() as notes:
        catalogue = source.catalogue()
    problem = catalogue.problem
    problem = problem.model_copy(update={"up_axis": source.up_axis or problem.up_axis})
    found, shown = Findings(warnings=notes), Counter[int]()
    each = max(previews // len(problem.categories or problem.classes), 1)
    stride = 1
    if problem.scenes:  # fewer and larger tiles, and neighbouring scans look alike
        each = previews // 4
        stride = max(len(catalogue.readers) // each, 1)
    large = sum(path.stat().st_size for path in catalogue.files) > _BYTES_WORTH_WORKERS
    jobs = (delayed(_examine)(reader, problem) for reader in catalogue.readers)
    results = Parallel(n_jobs=-1 if large else 1, return_as="generator")(jobs)
    for index, part in enumerate(track(results, f"Checking {source.name}", len(catalogue.readers))):
        found.summaries += part.summaries
        found.faults += part.faults
        found.warnings += part.warnings
        for sample in part.previews if index % stride == 0 else ():
            if shown[sample.label] < each and len(found.previews) < 2 * previews:
                shown[sample.label] += 1
                found.previews.append(sample)
    found.previews.sort(key=lambda sample: sample.label)
    result = Audit(problem, found)
    _check_duplicates(result, catalogue.scored)
    _check_classes(result, catalogue.scored)
    _check_inputs(result, source)
    return result


def _examine(reader: Callable[[], Sequence[Sample]], problem: Problem) -> Findings:
    found = Findings()
    with collecting() as found.warnings:
        try:
            samples = reader()
        except InputError as error:
            return Findings(faults=[str(error)])
    for sample in samples:
        if isinstance(sample.content, Points):
            _examine_cloud(sample, sample.content, problem, found)
        else:
            _examine_image(sample, sample.content, found)
    return found


def _examine_image(sample: Sample, pixels: np.ndarray, found: Findings) -> None:
    if pixels.min() == pixels.max():
        found.warnings.append(f"{sample.name}: is all one shade.")
    identity = f"{pixels.shape}{hashlib.sha256(pixels.tobytes()).hexdigest()}"
    found.summaries.append(Summary(sample.name, sample.split, sample.label, pixels.size, identity))
    step = max(max(pixels.shape) // _PREVIEW_PIXELS, 1)
    found.previews.append(replace(sample, content=pixels[::step, ::step].copy()))


def _examine_cloud(sample: Sample, points: Points, problem: Problem, found: Findings) -> None:
    name, counts = sample.name, None
    limit = _PREVIEW_SCENE_POINTS if problem.scenes else _PREVIEW_POINTS
    rows = np.random.default_rng(0).choice(len(points), min(limit, len(points)), replace=False)
    preview = placed(points[rows], problem)
    if (points.positions == points.positions[0]).all():
        found.faults.append(f"{name}: all its points lie in one place. Remove it.")
    elif len(points) < _FEW_POINTS:
        found.warnings.append(f"{name}: has only {len(points)} points.")
    else:
        spread = np.linalg.eigvalsh(np.cov(preview.positions.T))
        if (flat := int((spread <= 1e-10 * spread[-1]).sum())) > 0:
            found.warnings.append(
                f"{name}: its points lie {'in a plane' if flat == 1 else 'on a line'}."
            )
    if problem.per_point:
        labels = points.fields["labels"]
        counts = np.bincount(labels[labels >= 0], minlength=len(problem.classes))
        if not counts.any():
            found.warnings.append(f"{name}: none of its points is labelled.")
    identity = _identity(points.positions if points.drawn_from is None else points.drawn_from)
    found.summaries.append(
        Summary(name, sample.split, sample.label, len(points), identity, (*points.fields,), counts)
    )
    found.previews.append(replace(sample, content=preview))


def _identity(positions: np.ndarray) -> str:
    """A hash of each float32 row of `(n, 3)`, summed so that their order does not matter."""
    mixed = np.zeros(len(positions), np.uint64)
    for axis in positions.T:
        mixed += (axis.astype(np.float32) + np.float32(0)).view(np.uint32)  # -0 becomes 0
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return f"{len(positions)}:{mixed.sum()}"


def _check_duplicates(result: Audit, scored: str) -> None:
    alike = defaultdict(list)
    for summary in result.findings.summaries:
        alike[summary.identity].append(summary)
    for copies in (copies for copies in alike.values() if len(copies) > 1):
        splits = {copy.split for copy in copies}
        named = " and ".join(f"{copy.name} ({copy.split})" for copy in copies[:5])
        named += f" and {len(copies) - 5} more" if len(copies) > 5 else ""
        twice = ", under different classes" if len({copy.label for copy in copies}) > 1 else ""
        if scored in splits and len(splits) > 1:
            result.findings.faults.append(
                f"{named} are the same sample{twice}, which falsifies the score. Keep one."
            )
        else:
            result.findings.warnings.append(f"{named} are the same sample{twice}.")


def _check_classes(result: Audit, scored: str) -> None:
    problem, found = result.problem, result.findings
    splits = {summary.split for summary in found.summaries}
    for split in ("train", scored):
        if split not in splits:
            found.faults.append(f"data.root has no {split} {problem.sample_noun}. Add some.")
    if not {"train", scored} <= splits:
        return
    trained = {summary.label for summary in found.summaries if summary.split == "train"}
    for label, name in enumerate(() if problem.scenes else problem.categories or problem.classes):
        if label not in trained:
            found.faults.append(
                f"The class '{name}' has no training sample. "
                "Add some, or name the other classes in data.classes."
            )
    noun = "points" if problem.per_point else "samples"
    for split in ("train", scored) if problem.per_point else (scored,):
        if absent := [problem.classes[i] for i in np.flatnonzero(result.counts(split) == 0)]:
            everything = len(absent) == len(problem.classes)
            (found.faults if everything else found.warnings).append(
                f"The {split} split has no {noun} of: {', '.join(absent)}."
            )


def _check_inputs(result: Audit, source: DataSource) -> None:
    problem, found = result.problem, result.findings
    if problem.images or not found.summaries:
        return
    for feature in ("colors", "normals", "intensity"):
        lacking = [summary.name for summary in found.summaries if feature not in summary.fields]
        if not lacking:
            continue
        said = f"{len(lacking):,} {problem.sample_noun} have no {feature}, such as {lacking[0]}"
        if feature in (source.features or ()):
            found.faults.append(f"{said}. Take {feature} out of data.features.")
        elif problem.scenes and source.features is None and len(lacking) < len(found.summaries):
            found.warnings.append(f"{said}, so the model gets none.")
    if problem.scenes:
        return
    largest = max(summary.size for summary in found.summaries)
    wanted = source.num_points or min(1024, largest)
    if wanted > largest:
        found.faults.append(
            f"data.num_points={wanted}, but no cloud has more than {largest} points. Lower it."
        )
    elif short := [summary.name for summary in found.summaries if summary.size < wanted]:
        found.warnings.append(
            f"{len(short):,} clouds have fewer than {wanted} points, such as {short[0]}. "
            "They are not padded, and batches of unequal clouds train more slowly."
        )
