import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch

import pcbench
from pcbench import InputError, Run
from pcbench.training.step import TrainingStep
from tests.helpers import TINY, save_arrays


def epoch_of(path):
    return torch.load(path, weights_only=True)["epoch"]


def test_the_best_epoch_is_chosen_on_validation_and_the_last_is_kept(train, monkeypatch):
    scripted = Mock(side_effect=[{"accuracy": score} for score in (0.5, 0.9, 0.2, 0.3)])
    monkeypatch.setattr("pcbench.Evaluator.metrics", scripted)
    run = Run(train("trainer.max_epochs=4"))
    assert (epoch_of(run.checkpoint("best")), epoch_of(run.checkpoint("last"))) == (1, 3)
    assert (run.info["best_epoch"], run.metrics["val/accuracy"]) == (1, 0.9)


def test_without_validation_the_last_epoch_is_kept(train):
    run = Run(train("data.val_fraction=0"))
    assert epoch_of(run.checkpoint("best")) == 1 and run.info["splits"]["train"] == 36
    assert not [key for key in [*run.metrics, *run.history[0]] if key.startswith("val/")]


def test_a_seed_decides_the_weights(train):
    first, again, other = (
        pcbench.load(train(f"seed={seed}", folder=name)).head[1].weight
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert first.equal(again) and not first.equal(other)


@pytest.mark.parametrize(("clouds", "batch_size"), [(1, 2), (2, 2), (3, 2), (9, 8), (5, 64)])
def test_any_size_trains_at_any_batch_size(train, tmp_path, clouds, batch_size):
    root = save_arrays(tmp_path / "data", [index % 2 for index in range(clouds)], [0])
    run = Run(
        train(
            "data=arrays",
            f"data.root={root}",
            f"data.batch_size={batch_size}",
            "model.tnet=true",
            base=TINY,
        )
    )
    assert (run.info["status"], run.metrics["test/n"]) == ("finished", 1)


def test_lightnings_limits_hold(train):
    limits = ["trainer.max_epochs=9", "trainer.limit_train_batches=2", "trainer.max_steps=5"]
    run = Run(train(*limits, "trainer.check_val_every_n_epoch=2", "recipe.optimizer=muon"))
    assert ["val/accuracy" in row for row in run.history] == [False, True, True]
    assert torch.load(run.checkpoint("last"))["global_step"] == 5


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(train, monkeypatch, capsys):
    step = TrainingStep.__call__

    def spoiling(self, indices, number, total):
        if number == 11:  # in the third epoch, of five steps each
            self.clouds.positions.fill_(torch.nan)
        step(self, indices, number, total)

    monkeypatch.setattr(TrainingStep, "__call__", spoiling)
    run = Run(train("trainer.max_epochs=5", code=1))
    assert "NaN or infinite in epoch 2" in capsys.readouterr().err
    assert (run.info["status"], len(run.history), epoch_of(run.checkpoint("last"))) == (
        "failed",
        2,
        1,
    )
    assert all(t.isfinite().all() for t in pcbench.load(run.path, "last").state_dict().values())
    assert pcbench.cli.run(["eval", f"run={run.path}", "sweep=none", "logger=none"]) == 0
    assert run.metrics["test/n"] == 15


def test_a_checkpoint_alone_predicts_in_a_fresh_process_without_hydra(trained, tmp_path):
    (tmp_path / "alone.ckpt").write_bytes((trained / "checkpoints/last.ckpt").read_bytes())
    script = (
        "import sys, torch, pcbench; torch.load('alone.ckpt', weights_only=True);"
        "model = pcbench.load('alone.ckpt'); assert 'hydra' not in sys.modules;"
        "print(model.problem.classes, model(pcbench.Clouds.from_dense(torch.rand(1, 9, 3))).shape)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert printed.stdout == "('chair', 'vase', 'lamp') torch.Size([1, 3])\n"


def test_a_broken_or_newer_checkpoint_is_refused(trained, tmp_path):
    path = tmp_path / "model.ckpt"
    path.write_bytes((trained / "checkpoints/best.ckpt").read_bytes()[:999])
    with pytest.raises(InputError, match="not a whole pcbench checkpoint"):
        pcbench.load(path)
    torch.save({"pcbench": {"format": 99}}, path)
    with pytest.raises(InputError, match="has format 99"):
        pcbench.load(path)


@pytest.mark.gpu
def test_a_run_made_on_a_gpu_scores_alike_on_the_cpu(train):
    run = Run(train("trainer.accelerator=cuda", "trainer.precision=auto", "model.tnet=true"))
    on_cpu = pcbench.sweep(pcbench.load(run.path), pcbench.load_data(**run.config["data"]))
    assert on_cpu.clean["accuracy"] == run.metrics["test/accuracy"]
