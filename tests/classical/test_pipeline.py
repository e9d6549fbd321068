import io
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files

import pytest
import torch
import yaml
from scipy.spatial.transform import Rotation

from pcbench.batch import Clouds, Images
from pcbench.classical import CLASSICAL
from pcbench.errors import DivergedError, InputError
from pcbench.problem import Problem

CLOUDS = Problem(classes=("a", "b"))
IMAGES = Problem(classes=("a", "b"), images=True)


def extremes(images):
    """A ragged batch of the smallest, the blankest and the most lopsided samples."""
    if images:
        shapes = [(1, 1), (1, 900), (17, 2), (700, 20)]
        pixels = [torch.randint(256, shape, dtype=torch.uint8) for shape in shapes]
        ids = torch.arange(5)
        return Images((*pixels, torch.zeros(20, 20, dtype=torch.uint8)), ids, ids)
    line = torch.arange(20.0)[:, None] * torch.ones(3)
    clouds = [torch.randn(1, 3), torch.randn(2, 3), torch.randn(3, 3), torch.ones(70, 3), line]
    return Clouds.concatenate([Clouds.from_dense(cloud[None]) for cloud in clouds])


@pytest.mark.parametrize("images", [True, False], ids=["images", "clouds"])
@pytest.mark.parametrize("name", CLASSICAL)
def test_every_model_learns_and_keeps_the_contract(name, images, toys, small):
    data = toys(images)
    model, test = small(name, data.problem), data.test[:]
    curve = model.fit(data.train, seed=0)
    assert sum(row["chosen"] for row in curve) == name.endswith("svm")
    logits = model(test)
    assert (logits.argmax(dim=1) == test.labels).float().mean() > 0.85
    assert logits.softmax(dim=1).max(dim=1).values.mean() > 0.7

    for batch in (test, extremes(images)):
        together = model(batch)
        assert together.shape == (len(batch), 3) and together.isfinite().all()
        alone = torch.cat([model(batch[i : i + 1]) for i in range(len(batch))])
        torch.testing.assert_close(alone, together, rtol=0, atol=1e-6)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(model(test), logits)

    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    fresh = small(name, data.problem)
    fresh.load_state_dict(torch.load(file, weights_only=True))
    assert torch.equal(fresh(test[1:]), logits[1:])


@pytest.mark.parametrize(("name", "settings"), [("bow_svm", {"pyramid": 2}), ("fisher_svm", {})])
def test_local_features_of_clouds_ignore_pose_and_size(name, settings, toys, small):
    data = toys(images=False)
    model, test = small(name, data.problem, **settings), data.test[:]
    model.fit(data.train, seed=0)
    turn = torch.from_numpy(Rotation.random(random_state=0).as_matrix()).float()
    moved = replace(test, positions=3 * test.positions @ turn + 1)
    torch.testing.assert_close(model(moved), model(test), rtol=0, atol=0.05)


@pytest.mark.gpu
def test_logits_come_back_on_the_batchs_device(toys, small):
    data = toys(images=False)
    model, test = small("bow_svm", data.problem), data.test[:]
    model.fit(data.train, seed=0)
    expected = model(test).cuda()
    assert torch.equal(model.cuda()(test.to("cuda")), expected)


@pytest.mark.parametrize("name", CLASSICAL)
def test_the_config_states_every_default(name):
    text = files("pcbench.configs").joinpath(f"model/{name}.yaml").read_text()
    defaults = CLASSICAL[name]().model_dump(mode="json", exclude={"invariant", "voxel_size"})
    assert yaml.safe_load(text)["model"] == defaults


def test_refusals(toys, small):
    with pytest.raises(InputError, match=r"bow_svm only classifies.*part segmentation"):
        small("bow_svm", Problem.of_parts({"chair": ["leg", "seat"]}))
    with pytest.raises(InputError, match=r"model\.invariant is for networks"):
        small("tiny_knn", CLOUDS, invariant=True)
    with pytest.raises(InputError, match="not fitted"):
        small("tiny_knn", CLOUDS)(extremes(images=False))
    data = toys(images=False)
    with pytest.raises(InputError, match=r"model\.words needs 50 descriptors or more, but 18"):
        small("bow_knn", data.problem, words=50, descriptors=18).fit(data.train, seed=0)
    model = small("tiny_knn", data.problem)
    model.fit(data.train, seed=0)
    with pytest.raises(DivergedError, match="NaN"):
        model(Clouds.from_dense(torch.full((1, 4, 3), torch.nan)))


def test_only_sift_needs_opencv(toys, small, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r"pip install 'pcbench\[images\]'"):
        small("bow_svm", IMAGES)
    for name, data in (("tiny_knn", toys(images=True)), ("bow_knn", toys(images=False))):
        model = small(name, data.problem)
        model.fit(data.train, seed=0)
        assert model(data.test[:]).shape == (9, 3)


def test_importing_leaves_the_heavy_libraries_alone():
    check = "import sys, pcbench.classical; print(*{'sklearn', 'cv2'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", check]).strip()
