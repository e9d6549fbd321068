import pytest
import torch
from torch.testing import assert_close

from pcbench import Clouds, InputError, Problem, Run, create_model
from pcbench.models import ARCHITECTURES
from pcbench.models.invariant import _likely_turns
from pcbench.transforms import Draws
from pcbench.transforms.geometry import Rotation, Translation
from tests.helpers import DEVICES, randomise

PROBLEMS = [
    Problem(classes=("a", "b"), features=("normals",)),
    Problem.of_parts({"x": ["a", "b"]}),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("problem", PROBLEMS, ids=["clouds", "parts"])
@pytest.mark.parametrize("name", [name for name, kind in ARCHITECTURES.items() if not kind.VOXELS])
def test_rotation_and_translation_change_no_score(name, problem, device):
    model = randomise(create_model(name, problem, invariant=True)).to(device).eval()
    normals = torch.nn.functional.normalize(torch.randn(3, 40, 3), dim=2)
    clouds = Clouds.from_dense(torch.rand(3, 40, 3) * torch.tensor([1, 0.6, 0.3]), normals=normals)
    clouds = Clouds.concatenate([clouds[:2], clouds[2:].gather(torch.arange(25)[None])]).to(device)
    moved = clouds
    for transform in (Rotation(level=180), Translation(level=0.5)):
        moved = transform(moved, Draws(clouds.ids), problem)
    with torch.no_grad():
        scores = model(clouds)
        assert_close(model(moved), scores, rtol=0, atol=1e-3 * scores.abs().max().item())
        assert model(clouds[:1].gather(clouds.ids.new_zeros(1, 1))).isfinite().all()


def test_training_turns_only_the_axes_that_are_in_doubt():
    corners = torch.cartesian_prod(*[torch.tensor([-1.0, 1])] * 3)
    turns = _likely_turns(
        Clouds.from_dense((corners * torch.tensor([0.2, 0.2, 1])).expand(2000, 8, 3))
    )
    assert turns[:, 2, 2].min() > 0.99
    assert (turns[:, 0, 0].abs() < turns[:, 0, 1].abs()).float().mean().item() == pytest.approx(
        0.5, abs=0.05
    )


def test_scenes_are_refused():
    with pytest.raises(InputError, match="is for objects"):
        create_model("pointnet", Problem(task="scene_segmentation", classes=("a",)), invariant=True)


def test_its_rotation_curve_is_flat(train):
    run = Run(
        train(
            "model.invariant=true",
            "transform=robust",
            "trainer.max_epochs=25",
            "trainer.check_val_every_n_epoch=25",
            "sweep=rotation",
        )
    )
    assert len({row["accuracy"] for row in run.sweeps[0].rows}) == 1
    assert run.metrics["test/accuracy"] > 0.5
