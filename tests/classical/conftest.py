import numpy as np
import pytest

from pcbench.data.dataset import Dataset
from pcbench.data.source import Catalogue, DataSource, Sample
from pcbench.io.points import Points
from pcbench.problem import Problem


def stripes(label, random):
    """Level, upright or slanted."""
    rows, columns = np.indices(random.integers(30, 44, 2))
    wave = np.sin((rows, columns, rows + columns)[label] / 4 + 0.3 * random.random())
    return (128 + 80 * wave + random.normal(0, 8, wave.shape)).astype(np.uint8)


def solid(label, random):
    """A sphere, a cube or a rod."""
    points = random.normal(size=(128, 3))
    if label < 2:
        points /= np.linalg.norm(points, (2, np.inf)[label], axis=1, keepdims=True)
    else:
        points = random.uniform(-1, 1, (128, 3)) * (1, 0.1, 0.1)
    return Points(points + random.normal(0, 0.002, points.shape), {})


class Toys(DataSource):
    name: str = "toys"
    images: bool

    def catalogue(self):
        random, make = np.random.default_rng(self.seed), stripes if self.images else solid
        samples = [
            Sample(f"{split}/{index}", split, index % 3, make(index % 3, random))
            for split, count in (("train", 18), ("test", 9))
            for index in range(count)
        ]
        return Catalogue(Problem(classes=("a", "b", "c"), images=self.images), [lambda: samples])


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PCBENCH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def toys():
    """Makes three easy classes of images or clouds."""

    def load(images, seed=0):
        return Dataset.load(Toys(images=images, seed=seed, num_points=None, val_fraction=0))

    return load


@pytest.fixture
def small():
    """Builds a classical model with a small vocabulary."""
    from pcbench.classical import CLASSICAL

    def build(name, problem, **settings):
        sizes = {"words": 12, "gaussians": 4, "components": 6, "neighbours": 3, "grid_side": 3}
        own = {key: value for key, value in sizes.items() if key in CLASSICAL[name].model_fields}
        return CLASSICAL[name].parse(own | settings, "model").build(problem)

    return build
