"""Scenes from the loader to the run folder."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import pcbench
from pcbench import Run, cli
from pcbench.models import parse_architecture
from pcbench.training.losses import lovasz_loss
from pcbench.training.scenes import SceneBatches
from pcbench.transforms.geometry import Rotation
from tests.helpers import TINY_ROOMS


def test_every_original_point_is_scored_in_every_cell(trained_rooms):
    run = Run(trained_rooms)
    rotation, points = run.sweeps
    assert [rotation.outcomes(row).confusion.sum() for row in rotation.rows] == [3000, 3000]
    assert points.outcomes(points.rows[0]).confusion.sum() == 1500
    assert rotation.rows[0]["miou"] == run.metrics["test/miou"]


@pytest.mark.parametrize("model", ["pointnet", "pointnext"])
def test_point_networks_train_on_crops_and_score_in_tiles(train, model, capsys):
    base = [item for item in TINY_ROOMS if not item.startswith("model")]
    run = Run(train(f"model={model}", "data.num_points=256", "transform=indoor", base=base))
    assert run.clean.outcomes(run.clean.clean).confusion.sum() == 3000
    more = ["evaluation.fragments=2", "evaluation.tile_points=900", "evaluation.votes=2"]
    assert cli.run(["eval", f"run={run.path}", "sweep=none", "logger=none", *more]) == 0
    assert run.sweeps[0].design.inference == {"fragments": 2, "tile_points": 900}


def test_a_voxel_network_refuses_to_classify(refusal):
    assert "labels points" in refusal("train", "model=spunet", "data.train_per_class=2")


def test_a_batch_depends_on_its_step_and_not_on_the_workers():
    data = pcbench.load_data("rooms", train_rooms=3, test_rooms=1, room_points=900, num_points=200)
    arguments = data.train, {"turn": Rotation(level=180)}, parse_architecture({"name": "spvcnn"}), 0
    order = torch.tensor([[0, 1], [0, 1]])
    here, there = (list(SceneBatches(*arguments, workers).epoch(order, 5)) for workers in (0, 2))
    assert here[0].layout.sizes == (200, 200) and not here[0].positions.equal(here[1].positions)
    assert all(a.positions.equal(b.positions) for a, b in zip(here, there, strict=True))


def test_lovasz_is_one_minus_iou_for_sure_answers_and_ignores_the_unlabelled():
    truth, said = torch.randint(-1, 3, (200,)), torch.randint(4, (200,))
    counted = truth >= 0
    ious = [
        ((truth == c) & (said == c)).sum() / (((truth == c) | (said == c)) & counted).sum()
        for c in range(3)
    ]
    assert lovasz_loss(50.0 * functional.one_hot(said), truth).item() == pytest.approx(
        1 - sum(ious).item() / 3, abs=1e-6
    )
    scores = torch.randn(200, 4, requires_grad=True)
    lovasz_loss(scores, truth).backward()
    assert not scores.grad[~counted].any() and scores.grad[counted].any()
    assert lovasz_loss(scores, torch.full((200,), -1)) == 0


def test_weights_alone_bring_their_origin_and_meet_no_training_file_unasked(train, refusal):
    Path("scans").mkdir()
    for number in range(5):
        points = np.random.default_rng(number).random((99, 3)) * 4 + 20
        np.save(f"scans/{number}.npy", np.c_[points, points[:, 2] > 22])
    data = ["data=folder", "data.root=scans", "logger=none", "sweep=none"]
    run = Run(
        train("data.origin=sensor", "data.columns=[x,y,z,label]", "trainer.max_epochs=1", base=data)
    )
    command = [
        "eval",
        f"run={run.checkpoint()}",
        *data,
        "+data.columns=[x,y,z,label]",
        "output=alone",
    ]
    assert "+data.test_fraction=1" in refusal(*command)
    assert cli.run([*command, "+data.test_fraction=0.2"]) == 0
    assert Run("alone").clean.design.clouds == run.clean.design.clouds
    assert "Give it as run=" in refusal(*command, "+data.test_fraction=1")
    assert "only scored" in refusal("train", "resume=alone")
    assert cli.run([*command, "+data.test_fraction=1", "output=all"]) == 0
    assert Run("all").metrics["test/n"] == 5
