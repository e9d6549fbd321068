import copy

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from pcbench import Clouds, Problem, create_model
from pcbench.training.losses import classification_loss
from pcbench.training.module import epoch_batches
from pcbench.training.optimizers import Muon, Recipe
from pcbench.training.step import TrainingStep
from pcbench.transforms import TRANSFORMS
from pcbench.transforms.geometry import Jitter

CLASSES = Problem(classes=("a", "b"), features=("normals", "colors"))
PARTS = Problem(
    task="part_segmentation", classes=("a", "b"), categories=("x", "y"), part_owners=(0, 1)
)


def make_step(problem=CLASSES, augmentation=None, device="cpu", optimizer="adamw", **options):
    torch.manual_seed(0)
    positions = torch.randn(1, 32, 3).expand(4, -1, -1)
    fields = {"normals": positions, "colors": positions, "labels": torch.zeros(4, 32).long()}
    clouds = Clouds.from_dense(positions, torch.arange(4) % 2, **fields).to(device)
    model = create_model("pointnet", problem, dropout=0).to(device)
    augmentation = augmentation or {"jitter": Jitter(level=0.3)}
    return TrainingStep(
        model, clouds, augmentation, Recipe(optimizer=optimizer), batch_size=4, **options
    )


class HostTraffic(TorchDispatchMode):
    """Records the operations that would make a GPU wait for the host, or the host for it."""

    WAITING = ("_local_scalar_dense", "nonzero", "lift_fresh", "masked_select", "_unique2", "equal")

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        masks = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
        self.found += [name] * (name in self.WAITING or masks)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(("problem", "optimizer"), [(CLASSES, "adamw"), (PARTS, "muon")])
def test_the_step_never_reads_a_value_on_the_host(problem, optimizer):
    levels = {"scale": 1.2, "points": 24}
    kinds = {n: k for n, k in TRANSFORMS.items() if k.CAPTURABLE}
    augmentation = {name: kind(level=levels.get(name, 0.1)) for name, kind in kinds.items()}
    step = make_step(problem, augmentation, optimizer=optimizer, max_gradient_norm=1.0)
    step(torch.arange(4), 0, 10)
    with HostTraffic() as traffic:
        step.compute()
    assert traffic.found == []


@pytest.mark.gpu
@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
@pytest.mark.parametrize("bfloat16", [False, True])
def test_the_captured_step_equals_the_eager_one(optimizer, bfloat16):
    captured, eager = (
        make_step(device="cuda", optimizer=optimizer, bfloat16=bfloat16) for _ in "ab"
    )
    eager._stream = None
    for number in range(8):
        for step in (captured, eager):
            step(torch.arange(4).roll(number), number, 8)
    assert captured._graph is not None
    assert_close(captured.model.state_dict(), eager.model.state_dict(), rtol=1e-3, atol=1e-3)


def test_augmentations_never_repeat_but_a_rerun_repeats_them():
    def batches(seed):
        step, seen = make_step(seed=seed), []
        for number in range(2):
            step(torch.arange(4), number, 2)
            seen.append(step.batch().dense)
        return torch.cat(seen)

    first = batches(0)
    assert len(torch.cat([first, batches(1)]).unique(dim=0)) == 16
    assert first.equal(batches(0))


def test_a_batch_of_ignored_points_has_loss_zero():
    scores = torch.randn(5, 3, requires_grad=True)
    loss = classification_loss(scores, torch.full((5,), -1), 0.2)
    loss.backward()
    assert loss == 0 and not scores.grad.any()


@pytest.mark.parametrize(("clouds", "size"), [(1, 2), (5, 2), (33, 32), (64, 32)])
def test_an_epoch_has_every_cloud_in_full_batches(clouds, size):
    batches = epoch_batches(clouds, size)
    assert batches.shape == (-(-clouds // size), size)
    assert batches.unique().tolist() == list(range(clouds))


def test_the_rate_warms_up_and_falls_to_zero():
    rates = [Recipe(lr=1, warmup=0.1).rate(step, 100) for step in (0, 4, 50, 100)]
    assert rates == pytest.approx([0.1, 0.5, 0.5, 0])


@pytest.mark.parametrize("shape", [(64, 128), (128, 64)])
def test_muon_agrees_with_torchs(shape):
    ours = torch.nn.Parameter(0.1 * torch.randn(shape))
    start, theirs = ours.detach().clone(), copy.deepcopy(ours)
    optimizers = [
        Muon([ours], torch.tensor(0.01), 0.1),
        torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - start).norm()


def test_mixed_clouds_are_trained_on_mixed_labels(monkeypatch):
    step, seen = make_step(augmentation={"mix": TRANSFORMS["mix"](level=1)}), []
    spy = lambda scores, truth, _: seen.append(truth) or scores.sum()  # noqa: E731
    monkeypatch.setattr("pcbench.training.step.classification_loss", spy)
    step(torch.arange(4), 0, 1)
    own = seen[0][torch.arange(4), torch.arange(4) % 2]
    assert own.min() >= 0.5 and own.min() < 1 and seen[0].sum(dim=1) == pytest.approx(1)
