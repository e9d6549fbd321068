"""Several processes on one training, and several jobs at once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.testing import assert_close

import pcbench
from pcbench import Clouds, Problem, Run, cli
from pcbench.ops.normalisation import synchronise_batch_norms
from pcbench.training.ranks import Rank, _free_port, other_ranks
from tests.helpers import TINY_ROOMS, TINY_SHAPES, OfflineRun, randomise

EXACT = [*TINY_SHAPES, "model.dropout=0", "data.val_fraction=0.25", "recipe.lr=1e-4"]
PCBENCH = [sys.executable, "-m", "pcbench"]


def assert_alike(first, second):
    for ours, theirs in zip(Run(first).history, Run(second).history, strict=True):
        assert ours["train/loss"] == pytest.approx(theirs["train/loss"], abs=1e-3)
        assert ours["val/accuracy"] == theirs["val/accuracy"]
    assert Run(first).metrics["test/accuracy"] == Run(second).metrics["test/accuracy"]
    assert Run(second).metrics["test/n"] == 15


def test_two_processes_score_as_one_under_multirun(no_figures):
    fixed = [item for item in EXACT if item != "logger=none"]
    assert cli.run(["train", "-m", *fixed, "trainer.devices=2,1", "hydra.sweep.dir=study"]) == 0
    assert_alike("study/1", "study/0")
    assert Run("study/0").metrics["val/n"] == 9  # which two processes cannot share evenly
    assert len(OfflineRun.all_in(Path("study/0"))) == 1 and not Path("outputs").exists()


def test_two_nodes_score_as_one(train):
    group = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(_free_port())}
    command = [*PCBENCH, "train", *EXACT, "trainer.num_nodes=2"]
    nodes = [subprocess.Popen(command, env=group | {"NODE_RANK": rank}) for rank in "01"]
    assert [node.wait() for node in nodes] == [0, 0]
    (folder,) = Path("outputs").iterdir()
    assert_alike(train(base=EXACT), folder)


def test_scenes_train_on_two_processes_and_resume(train, monkeypatch):
    def stop_after_first(row, score):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("pcbench.training.fit._epoch_line", stop_after_first)
        folder = train("trainer.devices=2", base=TINY_ROOMS, code=130)
    assert cli.run(["train", f"resume={folder}"]) == 0
    assert [row["epoch"] for row in Run(folder).history] == [0, 1]


def compare_with_whole_batch(rank):
    address = f"tcp://{rank.address}:{rank.port}"
    distributed.init_process_group("gloo", address, rank=rank.local, world_size=2)
    problem = Problem(task="scene_segmentation", classes=("a", "b"))
    for name in ("pointnet", "dgcnn", "pointnet2", "pointnext", "spvcnn"):
        torch.manual_seed(0)
        small = {"width": 0.125, "voxel_size": 0.2} if name == "spvcnn" else {}
        whole = randomise(pcbench.create_model(name, problem, dropout=0, **small)).double()
        shared = pcbench.create_model(name, problem, dropout=0, **small).double()
        shared.load_state_dict(whole.state_dict())
        synchronise_batch_norms(shared)
        assert nn.BatchNorm1d not in map(type, shared.modules())
        clouds = Clouds.from_dense(torch.rand(5, 40, 3, dtype=torch.float64))
        own = clouds[3:] if rank.local else clouds[:3]
        for model, batch in ((whole, clouds), (shared, own)):
            model(batch).square().sum().backward()
        for ours, theirs in zip(shared.parameters(), whole.parameters(), strict=True):
            distributed.all_reduce(ours.grad)
            assert_close(ours.grad, theirs.grad, rtol=1e-6, atol=1e-6)
        assert_close(shared.state_dict(), whole.state_dict())
    distributed.barrier()


def test_fused_layers_honour_synchronised_batch_norm():
    first = Rank(port=_free_port())
    with other_ranks(compare_with_whole_batch, first, 2):
        compare_with_whole_batch(first)


def test_what_cannot_be_shared_is_refused(refusal):
    assert "multiple of 3" in refusal("train", *TINY_SHAPES, "trainer.devices=3")
    assert "NODE_RANK" in refusal("train", *TINY_SHAPES, "trainer.num_nodes=2")


@pytest.mark.parametrize("launcher", ["launcher=parallel", "hydra/launcher=submitit_local"])
def test_parallel_jobs_share_the_cores_and_every_failure_is_listed(launcher):
    from joblib import cpu_count

    jobs = ["data.batch_size=8,1", "seed=1,2", "hydra.sweep.dir=study", "trainer.accelerator=cpu"]
    fixed = [item for item in TINY_SHAPES if "batch_size" not in item]
    done = subprocess.run([*PCBENCH, "train", "-m", launcher, *fixed, *jobs], capture_output=True)
    errors = done.stderr.decode()
    assert done.returncode == 2 and "job 2: data.batch" in errors and "job 3: data.batch" in errors
    for job in "01":
        run = Run(f"study/{job}")
        assert run.status == "finished"
        assert f" {max(cpu_count() // 4, 1)} threads" in run.info["device"]
    assert not list(Path().glob(".pcbench-*"))


@pytest.mark.gpu
def test_two_gpus_score_as_one(train):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert_alike(train(base=EXACT, folder="one"), train("trainer.devices=2", base=EXACT))
