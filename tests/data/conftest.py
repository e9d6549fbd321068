import numpy as np
import pytest

TETRAHEDRON = "OFF4 4 0\n0 0 0\n{} 0 0\n0 1 0\n0 0 1\n3 0 2 1\n3 0 1 3\n3 0 3 2\n3 1 2 3\n"


@pytest.fixture
def per_shape(tmp_path):
    """Writes CLASS/SPLIT/NAME.SUFFIX for three classes, with four and two shapes each."""

    def write(suffix):
        root, random = tmp_path / "ModelNet40", np.random.default_rng(0)
        for category in ("chair", "night_stand", "vase"):
            for split, count in (("train", 4), ("test", 2)):
                (root / category / split).mkdir(parents=True)
                for index in range(count):
                    path = root / category / split / f"{category}_{index:04d}{suffix}"
                    if suffix == ".npy":
                        np.save(path, random.normal(size=(32, 3)))
                    else:
                        path.write_text(TETRAHEDRON.format(index + 1))
        return root

    return write
