"""Choosing the samples that a report shows."""

import base64
import io

import numpy as np
from PIL import Image

from pcbench.batch import Batch, Clouds
from pcbench.data.dataset import Dataset, Split
from pcbench.evaluation.evaluator import Evaluator
from pcbench.problem import IGNORED, Problem
from pcbench.runs.examples import Example, Examples, Kind, Picture, pack
from pcbench.runs.outcomes import Outcomes
from pcbench.runs.scores import Tallies
from pcbench.transforms import Pipeline
from pcbench.transforms.density import Subsample
from pcbench.transforms.geometry import Rotation
from pcbench.transforms.images import Resolution

_POINT_BUDGET = 400_000  # for a report of under 10 MB
_MAX_PICTURES = 1500
_VIEWED_CLASSES = 9
_THUMBNAIL = 96, 96
_SEARCHED_SCENES = 200  # for a rare class's picture


def collect_examples(evaluator: Evaluator, data: Dataset, clean: Outcomes) -> Examples:
    """Pictures for every class, and some samples in three views. `clean` is of the test split."""
    problem = data.problem
    wanted: dict[tuple[Split, int, str], int] = {}

    def number(split: Split, sample: int, view: str = "clean") -> int:
        return wanted.setdefault((split, sample, view), len(wanted))

    most = 1 if problem.per_point else 3
    per_kind = min(most, _MAX_PICTURES // (4 * len(problem.classes)))
    by_class = []
    for label, trained in enumerate(_training_samples(data.train, per_kind)):
        pictures = [Picture(kind="train", example=number(data.train, row)) for row in trained]
        for kind, sample, other in _telling_samples(clean, label, per_kind):
            pictures.append(Picture(kind=kind, example=number(data.test, sample), other=other))
        by_class.append(pictures)
    pipelines = _views(data)
    views = {
        title: [number(data.test, sample, view) for view in pipelines]
        for title, sample in _viewed_samples(data, clean).items()
    }

    points = _POINT_BUDGET // len(wanted) // (2 if problem.per_point else 1)
    examples: dict[int, Example] = {}
    for split, view in dict.fromkeys((split, view) for split, _, view in wanted):
        samples = [sample for source, sample, seen in wanted if (source, seen) == (split, view)]
        for group in [[sample] for sample in samples] if problem.scenes else [samples]:
            batch = evaluator.perturb(split[group].to(evaluator.device), pipelines[view], seed=0)
            names = [split.names[sample] for sample in group]
            described = _describe(evaluator, batch, names, view, points, split is data.test)
            examples |= {wanted[split, s, view]: e for s, e in zip(group, described, strict=True)}
    return Examples(clouds=[examples[i] for i in sorted(examples)], by_class=by_class, views=views)


def _views(data: Dataset) -> dict[str, Pipeline]:
    """Named as the default sweep's axes are, so that these are the very clouds that it scored."""
    problem = data.problem
    views: dict[str, Pipeline] = {"clean": {}, "rotated": {"rotation": Rotation(level=180)}}
    if problem.images:
        return views | {"coarsened to 25%": {"resolution": Resolution(level=0.25)}}
    level = 0.1 if problem.scenes else min(50, max(problem.num_points // 2, 1))
    amount = f"{level:.0%}" if problem.scenes else level
    return views | {f"thinned to {amount}": {"points": Subsample(level=level)}}


def _training_samples(split: Split, count: int) -> list[list[int]]:
    """For each class, the first clouds that have it."""
    found: list[list[int]] = [[] for _ in split.problem.classes]
    stride = -(-len(split) // _SEARCHED_SCENES) if split.problem.scenes else 1
    for sample in range(0, len(split), max(stride, 1)):
        labels = split.store.labels[split.rows[sample : sample + 1]]
        if split.problem.per_point:
            labels = split[sample].fields["labels"].unique().numpy()
        for label in labels[labels != IGNORED]:
            found[label] += [sample] * (len(found[label]) < count)
        if all(len(samples) == count for samples in found):
            break
    return found


def _telling_samples(clean: Outcomes, label: int, count: int) -> list[tuple[Kind, int, int | None]]:
    """The surest hits and mistakes of a class, each mistake with the other class in it."""
    true, predicted = clean.truth == label, clean.prediction == label
    kinds: dict[Kind, tuple[np.ndarray, np.ndarray | None]] = {
        "true_positive": (true & predicted, None),
        "false_positive": (~true & predicted, clean.truth),
        "false_negative": (true & ~predicted, clean.prediction),
    }
    chosen = []
    for kind, (rows, others) in kinds.items():
        weights = rows * clean.count * clean.confidence
        per_sample = np.bincount(clean.sample, weights, minlength=1)
        for sample in np.argsort(-per_sample, kind="stable")[: min(count, (per_sample > 0).sum())]:
            own = weights * (clean.sample == sample)
            other = None if others is None else int(np.bincount(others, own).argmax())
            chosen.append((kind, int(sample), other))
    return chosen


def _viewed_samples(data: Dataset, clean: Outcomes) -> dict[str, int]:
    """The best, median and worst clouds; for classification, the first of some classes."""
    if data.problem.per_point:
        scores = Tallies.of(clean, data.problem).per_cloud()[data.problem.headline]
        ranked = np.argsort(scores, kind="stable")[: max((~np.isnan(scores)).sum(), 1)].tolist()
        return {"Best": ranked[-1], "Median": ranked[len(ranked) // 2], "Worst": ranked[0]}
    labels, firsts = np.unique(clean.labels, return_index=True)
    spread = np.linspace(0, len(labels) - 1, _VIEWED_CLASSES).round().astype(int)
    return {data.problem.classes[labels[index]]: int(firsts[index]) for index in spread}


def _describe(
    evaluator: Evaluator, batch: Batch, names: list[str], view: str, points: int, predict: bool
) -> list[Example]:
    problem = evaluator.problem
    answers = [values.cpu().numpy() for values in evaluator.predict(batch)] if predict else []
    batch = batch.to("cpu")
    offsets = np.cumsum([0, *batch.layout.sizes])
    examples = []
    for index, name in enumerate(names):
        rows = labelled = np.array([index])
        truths = batch.labels.numpy()
        if isinstance(batch, Clouds):
            rows = np.arange(offsets[index], offsets[index + 1])
            shown = rows[np.linspace(0, len(rows) - 1, min(points, len(rows))).astype(int)]
            picture = {"positions": _packed(batch.positions.numpy()[shown], problem)}
            if problem.per_point:
                labelled, truths = shown, batch.fields["labels"].numpy()
        else:
            picture = {"image": _thumbnail(batch.pixels[index].numpy())}
        example = Example(name=name, view=view, truth=pack(truths[labelled], "<i2"))
        if predict:
            prediction, confidence = answers
            score = confidence[index]
            if problem.per_point:
                scored = max((truths[rows] != IGNORED).sum(), 1)
                score = (prediction[rows] == truths[rows]).sum() / scored
            answer = {"prediction": pack(prediction[labelled], "<i2"), "score": float(score)}
            example = example.model_copy(update=answer)
        examples.append(example.model_copy(update=picture))
    return examples


def _packed(positions: np.ndarray, problem: Problem) -> str:
    positions = np.roll(positions, 2 - problem.up_index, 1)
    radii = np.linalg.norm(positions, axis=1)
    radius = max(radii.max(), 1.0)
    if problem.scenes:  # a few far returns would shrink a street to a dot, so they are drawn in
        positions = positions - np.median(positions, axis=0)
        radii = np.linalg.norm(positions, axis=1)
        radius = min(radii.max(), 1.5 * np.quantile(radii, 0.9)) or 1.0
    return pack(np.round(positions / np.maximum(radii, radius)[:, None] * 127), "i1")


def _thumbnail(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()
