"""What every model must do, on every task."""

import pytest
import torch
from torch.testing import assert_close

import pcbench
from pcbench import Clouds, Problem
from pcbench.models import ARCHITECTURES
from pcbench.training.optimizers import Recipe
from pcbench.training.step import TrainingStep
from tests.helpers import DEVICES, randomise

PROBLEMS = [
    Problem(classes=("a", "b")),
    Problem(classes=("a", "b"), features=("normals",)),
    Problem(
        task="part_segmentation", classes=("a", "b"), categories=("x", "y"), part_owners=(0, 1)
    ),
    Problem(task="scene_segmentation", classes=("a", "b"), features=("normals",)),
]
CASES = [
    pytest.param(name, problem, id=f"{name}-{problem.task}{''.join(problem.features)}")
    for name, kind in ARCHITECTURES.items()
    for problem in PROBLEMS
    if problem.per_point or not kind.VOXELS
]
pytestmark = [
    pytest.mark.parametrize(("name", "problem"), CASES),
    pytest.mark.parametrize("device", DEVICES),
]


def create_model(name, problem, **wanted):
    """Voxel networks narrow, and on a grid that these small clouds fill."""
    kind = ARCHITECTURES[name]
    wanted |= {"width": 0.25, "voxel_size": 0.1} if kind.VOXELS else {}
    settings = {key: value for key, value in wanted.items() if key in kind.model_fields}
    return pcbench.create_model(name, problem, **settings)


def clouds_of(count, size):
    """Class 0 is long in x and class 1 in y; a point's class is the sign of its height."""
    labels = torch.arange(count) % 2
    positions = torch.randn(count, size, 3) * (0.1 + 0.4 * torch.eye(3)[labels][:, None])
    fields = {"normals": torch.randn(count, size, 3), "labels": (positions[..., 2] > 0).long()}
    return Clouds.from_dense(positions, labels, **fields)


def test_scores_are_finite_from_one_point_up(name, problem, device):
    model = create_model(name, problem).to(device).eval()
    for size in (1, 2, 50, 100):
        scores = model(clouds_of(2, size).to(device))
        assert scores.shape == (2 * size if problem.per_point else 2, 2)
        assert scores.isfinite().all()


def test_scores_do_not_depend_on_batch_mates(name, problem, device):
    model = randomise(create_model(name, problem)).to(device).eval()
    own = clouds_of(1, 40).to(device)
    alone = model(own)
    for mate in (own, clouds_of(1, 40).to(device), clouds_of(2, 7).to(device)):
        together = model(Clouds.concatenate([mate, own]))[-len(alone) :]
        assert_close(together, alone, rtol=1e-5, atol=1e-5 * alone.abs().max().item())


def test_survives_save_and_load(name, problem, device, tmp_path):
    model, clouds = randomise(create_model(name, problem)).to(device).eval(), clouds_of(2, 20)
    pcbench.save(model, tmp_path / "saved.ckpt")
    loaded = pcbench.load(tmp_path / "saved.ckpt").to(device)
    assert loaded(clouds.to(device)).equal(model(clouds.to(device)))


def test_trains_every_weight_on_ragged_clouds_in_bfloat16(name, problem, device):
    model = randomise(create_model(name, problem)).to(device)
    clouds = Clouds.concatenate([clouds_of(2, 1), clouds_of(2, 40)]).to(device)
    with torch.autocast(device, torch.bfloat16):
        model(clouds).square().mean().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_learns(name, problem, device):
    model, clouds = create_model(name, problem, dropout=0).to(device), clouds_of(8, 32).to(device)
    step = TrainingStep(model, clouds, {}, Recipe(lr=3e-3), batch_size=8)
    for number in range(30):
        step(torch.arange(8), number, 30)
    truth = clouds.fields["labels"] if problem.per_point else clouds.labels
    assert (model(clouds).argmax(dim=1) == truth).float().mean() > 0.85
