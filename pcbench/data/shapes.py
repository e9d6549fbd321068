"""Generated furniture: a dataset that needs no download."""

from functools import partial

from pydantic import PositiveInt

from pcbench.data.furniture import KINDS, make_furniture
from pcbench.data.source import Catalogue, DataSource, Sample, sample_random
from pcbench.problem import Problem


class Shapes(DataSource):
    name: str = "shapes"
    train_per_class: PositiveInt = 160
    test_per_class: PositiveInt = 50
    mesh_points: PositiveInt = 2048
    """How many points are sampled from each shape."""

    def catalogue(self) -> Catalogue:
        kinds = self.chosen(list(KINDS))
        problem = self._problem(kinds)
        readers = [
            partial(self._generate, problem, label, kind, split, count)
            for label, kind in enumerate(kinds)
            for split, count in (("train", self.train_per_class), ("test", self.test_per_class))
        ]
        return Catalogue(problem, readers, shuffle=False)

    def _problem(self, kinds: tuple[str, ...]) -> Problem:
        return Problem(classes=kinds)

    def _generate(
        self, problem: Problem, label: int, kind: str, split: str, count: int
    ) -> list[Sample]:
        samples = []
        for index in range(count):
            name = f"{kind}/{split}/{kind}_{index:04d}"
            random = sample_random(self.seed, name)
            points = make_furniture(kind, random).sample(self.mesh_points, random)
            if problem.per_point:
                points.fields["labels"] += problem.part_owners.index(label)
            else:
                del points.fields["labels"]
            samples.append(Sample(name, split, label, points))
        return samples


class ShapeParts(Shapes):
    """The same shapes, with a part label on every point."""

    name: str = "shape_parts"
    train_per_class: PositiveInt = 60
    test_per_class: PositiveInt = 20

    def _problem(self, kinds: tuple[str, ...]) -> Problem:
        return Problem.of_parts({kind: KINDS[kind][1] for kind in kinds})
