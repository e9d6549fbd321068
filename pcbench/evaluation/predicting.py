"""Labelling files: each is prepared as the training data was, and its answer mapped back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from pcbench.batch import Clouds, Images, Layout
from pcbench.data.placing import placed
from pcbench.errors import InputError
from pcbench.evaluation.evaluator import Evaluator
from pcbench.io.points import Points
from pcbench.io.scans import Scan
from pcbench.problem import IGNORED
from pcbench.settings import UpAxis

_MESH_POINTS = 10_000  # as the datasets sample by default
_MOST_PASSES = 32  # over an object with parts; its other points follow their nearest


@dataclass(frozen=True)
class Predictor:
    evaluator: Evaluator
    up_axis: UpAxis | None = None
    """Of the files, if it is not the model's."""
    category: int | None = None
    """For parts. None leaves it to the model."""

    def cloud(self, scan: Scan) -> Clouds:
        """What a classifier sees of a file."""
        points = self._placed(self._shuffled(scan), scan)
        count = min(len(points), self.evaluator.problem.num_points)
        return self._packed(points, np.arange(count)[None])

    def classify(self, samples: Sequence[Clouds] | Sequence[np.ndarray]) -> np.ndarray:
        """The probabilities `(B, classes)` of clouds or of grey images."""
        clouds = [sample for sample in samples if isinstance(sample, Clouds)]
        nothing = torch.zeros(len(samples), dtype=torch.int64)
        batch = (
            Clouds.concatenate(clouds)
            if clouds
            else Images(tuple(map(torch.from_numpy, samples)), nothing, nothing)
        )
        return self.evaluator.logits(batch).softmax(dim=1).cpu().numpy()

    def segment(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The data's own label id and its confidence for all n rows; -1 and 0 without a return."""
        problem = self.evaluator.problem
        classes, sureness = self._scene(scan) if problem.scenes else self._parts(scan)
        labels = np.full(len(scan.points), IGNORED, np.int64)
        confidence = np.zeros(len(scan.points), np.float32)
        labels[scan.valid] = np.array(problem.file_ids)[classes]
        confidence[scan.valid] = sureness
        return labels, confidence

    def _scene(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        return self._answers(self._packed(self._placed(scan.vertices(), scan)))

    def _parts(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The object is scored in random subsets, each as dense as the training clouds."""
        from scipy.spatial import KDTree

        points, problem = self._shuffled(scan), self.evaluator.problem
        size = min(len(points), problem.num_points)
        passes = min(-(-len(points) // size), _MOST_PASSES)
        subsets = np.arange(passes * size).reshape(passes, size) % len(points)
        clouds = self._packed(self._placed(points, scan), subsets)
        category = self._likeliest_category(clouds[:1]) if self.category is None else self.category
        answers = self._answers(replace(clouds, labels=clouds.labels + category))
        scored = points.positions[: passes * size]
        nearest = KDTree(scored).query(scan.vertices().positions, workers=-1)[1]
        return answers[0][nearest], answers[1][nearest]

    def _likeliest_category(self, cloud: Clouds) -> int:
        """The one whose own parts the model is surest of, when it is told that category."""
        problem = self.evaluator.problem
        if len(problem.categories) < 2:
            return 0
        kinds = torch.arange(len(problem.categories))
        told = replace(cloud[torch.zeros_like(kinds)], labels=kinds)
        unmasked = replace(self.evaluator, problem=problem.model_copy(update={"categories": ()}))
        shares = unmasked.logits(told).softmax(dim=1).cpu().unflatten(0, (len(kinds), -1))
        own = torch.tensor(problem.part_owners) == kinds[:, None]
        return int((shares * own[:, None]).amax(dim=2).mean(dim=1).argmax())

    def _answers(self, clouds: Clouds) -> tuple[np.ndarray, np.ndarray]:
        classes, confidence = self.evaluator.predict(clouds.to(self.evaluator.device))
        return classes.cpu().numpy(), confidence.cpu().numpy()

    def _shuffled(self, scan: Scan) -> Points:
        """By one seed for every file, so that its name plays no part."""
        random = np.random.default_rng(0)
        points = scan.surface(max(_MESH_POINTS, self.evaluator.problem.num_points), random)
        return points[random.permutation(len(points))]

    def _placed(self, points: Points, scan: Scan) -> Points:
        """Upright and placed, with the fields that the model takes, as far as the file has them."""
        problem = self.evaluator.problem
        if missing := set(problem.features) - {"normals", *points.fields}:
            raise InputError(
                f"{scan.path}: has no {' or '.join(sorted(missing))}, which the model takes. "
                "Export them too, or name a table's columns with columns=[x,y,z,...]."
            )
        positions = points.positions
        taken: set[str] = set(problem.features)
        fields = {name: own for name, own in points.fields.items() if name in taken}
        if turn := problem.up_index - "xyz".index(self.up_axis or problem.up_axis):
            positions = np.roll(positions, turn, axis=1)
            fields |= (
                {"normals": np.roll(fields["normals"], turn, 1)} if "normals" in fields else {}
            )
        points = placed(Points(positions, fields), problem)
        if "normals" in problem.features and "normals" not in fields:
            from pcbench.ops.normals import estimate_normals

            outward = estimate_normals(torch.from_numpy(points.positions), Layout((len(points),)))
            points.fields["normals"] = (-outward if problem.scenes else outward).numpy()
        return points

    @staticmethod
    def _packed(points: Points, subsets: np.ndarray | None = None) -> Clouds:
        """One cloud, or a cloud for each of the rows `(B, n)`."""
        fields = {name: torch.from_numpy(values[subsets]) for name, values in points.fields.items()}
        clouds = Clouds.from_dense(torch.from_numpy(points.positions[subsets]), **fields)
        return replace(clouds, ids=torch.zeros_like(clouds.ids))
