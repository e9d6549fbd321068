"""Stopping, by any means, loses at most an epoch; the run then ends as an unbroken one."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch.testing import assert_close

import pcbench
from pcbench import Run, cli
from pcbench.commands.relaunching import relaunched
from pcbench.training.step import TrainingStep
from tests.helpers import TINY, TINY_ROOMS, TINY_SHAPES, OfflineRun, rows_of, save_arrays

LONGER = ["trainer.max_epochs=4", "recipe.optimizer=muon", "model.pooled_widths=[64,64]"]


def assert_same_run(first, second):
    for which in ("best", "last"):
        weights = (pcbench.load(run, which).state_dict() for run in (first, second))
        assert_close(*weights, rtol=0, atol=0)
    untimed = [[row | {"train/seconds": 0} for row in Run(r).history] for r in (first, second)]
    assert untimed[0] == untimed[1] and Run(first).metrics == Run(second).metrics
    assert Run(second).status == "finished"


@pytest.fixture
def interrupted(train, monkeypatch):
    """Trains until Ctrl-C comes at a step."""

    def run(at, *overrides, **options):
        step = TrainingStep.__call__

        def stopping(self, batch, number, total):
            if number == at:
                raise KeyboardInterrupt
            step(self, batch, number, total)

        with monkeypatch.context() as patch:
            patch.setattr(TrainingStep, "__call__", stopping)
            return train(*overrides, code=130, **options)

    return run


@pytest.mark.parametrize(
    ("base", "at"),
    [
        ([*TINY_SHAPES, *LONGER], 2),
        ([*TINY_SHAPES, *LONGER], 12),
        ([*TINY_SHAPES, *LONGER, "trainer.limit_train_batches=3", "trainer.max_steps=8"], 7),
        ([*TINY_ROOMS, "trainer.max_epochs=3", "transform=indoor", "recipe.lovasz=1"], 3),
    ],
    ids=["first-epoch", "third-epoch", "limits", "scenes"],
)
def test_a_resumed_run_ends_as_an_unbroken_one(train, interrupted, base, at):
    broken = interrupted(at, base=base)
    assert Run(broken).status == "interrupted"
    assert cli.run(["train", f"resume={broken}", "data.workers=2"]) == 0
    assert_same_run(train(base=base, folder="unbroken"), broken)
    assert cli.run(["train", *base, f"resume={broken}"]) == 0


def test_scores_of_the_unfinished_weights_make_way(train, interrupted):
    sweep = ["sweep=rotation", "logger=none"]
    folder = interrupted(7, *sweep, "trainer.max_epochs=6", "data.val_fraction=0")
    assert cli.run(["eval", f"run={folder}", *sweep]) == 0
    early = Run(folder).clean.design.weights
    assert cli.run(["train", f"resume={folder}"]) == 0
    run = Run(folder)
    final = {sweep.name: sweep.design.weights for sweep in run.sweeps}
    assert final.pop("rotation") == run.clean.design.weights != early and [*final.values()] == [
        early
    ]


def test_a_multirun_keeps_its_launcher_and_its_data_and_runs_no_strangers_code(no_figures, refusal):
    for name, labels in (("shallow", [0, 1]), ("other", [1, 0])):
        save_arrays(Path(name), [0, 1] * 2, labels)
    command = ["train", "-m", *TINY, "data=arrays", "hydra.sweep.dir=study", "hydra/launcher=basic"]
    assert cli.run([*command, "data.root=shallow"]) == 0
    assert cli.run([*command, "data.root=other"]) == 2
    assert {"hydra/launcher=basic", "data.root=shallow"} <= set(relaunched(["resume=study"]))
    record = Path("study/multirun.yaml")
    record.write_text(record.read_text().replace("- data=arrays", "- +model._target_=evil.Net"))
    assert "could run code" in refusal("train", "resume=study")


def test_it_goes_on_in_the_same_wandb_run(interrupted):
    folder = interrupted(7, "logger=wandb")
    time.sleep(1)  # W&B names its folders by the second
    assert cli.run(["train", f"resume={folder}"]) == 0
    before, after = OfflineRun.all_in(folder)
    assert before.run.run_id == after.run.run_id
    assert [row["epoch"] for row in after.history if "epoch" in row] == [0, 1]


def test_it_takes_no_other_config_and_runs_no_strangers_code(interrupted, refusal):
    folder = interrupted(7)
    for override in ("trainer.max_epochs=9", "model=dgcnn", "~transform.scale"):
        assert "resumes with its own config" in refusal("train", f"resume={folder}", override)
    config = Run(folder).config | {"allow": "evil.Net", "model": {"_target_": "evil.Net"}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert "add allow=[evil.Net]" in refusal("train", f"resume={folder}")


def test_a_multirun_launched_again_does_only_what_is_missing(
    tmp_path, monkeypatch, capsys, no_figures
):
    step, steps = TrainingStep.__call__, []

    def counting(self, batch, number, total, failing=False):
        if failing and (self.seed, number) == (2, 7):
            raise MemoryError
        steps.append((self.seed, number))
        step(self, batch, number, total)

    command = ["train", "-m", "seed=1,2,3", *TINY_SHAPES, "hydra.sweep.dir=my study"]
    monkeypatch.setattr(TrainingStep, "__call__", lambda *a: counting(*a, failing=True))
    assert cli.run(command) == 1
    assert "pcbench train resume='my study'" in capsys.readouterr().err
    steps.clear()
    monkeypatch.setattr(TrainingStep, "__call__", counting)
    assert cli.run(["train", "resume=my study"]) == cli.run(command) == 0
    assert steps == [(2, number) for number in range(5, 10)]
    assert cli.run([*command, "recipe.lr=0.1"]) == 2
    assert cli.run(["train", "resume=my study"]) == 0
    assert [Run(f"my study/{job}").status for job in "012"] == ["finished"] * 3


def assert_whole(folder):
    readers = {
        ".json": lambda path: json.loads(path.read_bytes()),
        ".yaml": lambda path: yaml.safe_load(path.read_bytes())["logger"],
        ".csv": rows_of,
        ".npz": lambda path: dict(np.load(path)),
        ".ckpt": partial(torch.load, weights_only=True),
    }
    for path in folder.rglob("*"):
        assert path.suffix not in readers or readers[path.suffix](path), path


def run_with_cache(arguments, cache):
    os.environ["PCBENCH_CACHE"] = str(cache)
    sys.modules["pcbench.commands.jobs"].write_figures = lambda *_: None
    sys.exit(cli.run(arguments))


@pytest.fixture(scope="module")
def start():
    """Runs a command in a process whose imports are done, so that no moment is spent on them."""
    context = get_context("forkserver")
    modules = ["pcbench.commands.train", "pcbench.training.trainer", "torch._dynamo"]
    context.set_forkserver_preload(modules)

    def started(arguments, cache):
        process = context.Process(target=run_with_cache, args=(arguments, cache))
        process.start()
        return process

    return started


def test_kill_9_at_twenty_moments(start, tmp_path):
    command = ["train", *TINY_SHAPES, *LONGER, "sweep=default"]
    # From the first file of each phase, a kill comes after a random part of a short while.
    phases = ["cache/prepared/*/partial", "run/config.yaml", "run/checkpoints/*", "run/sweeps/*"]
    unbroken = start([*command, f"hydra.run.dir={tmp_path}/unbroken"], tmp_path / "cache")
    unbroken.join()
    delays, killed = random.Random(0), 0
    for trial in range(20):
        home = tmp_path / str(trial)
        folder, afresh = home / "run", [*command, f"hydra.run.dir={home}/run"]
        process = start(afresh, home / "cache")
        while process.is_alive() and not any(home.glob(phases[trial % 4])):
            time.sleep(0.001)
        time.sleep(delays.uniform(0, 0.08))
        process.kill()
        process.join()
        killed += process.exitcode == -signal.SIGKILL

        assert_whole(folder)
        if began := (folder / "run.json").exists():
            run = Run(folder)
            assert run.status == "interrupted" or len(run.sweeps) == 2
            if run.history:
                assert torch.load(run.checkpoint("last"))["epoch"] >= len(run.history) - 1
        process = start(["train", f"resume={folder}"] if began else afresh, home / "cache")
        process.join()
        assert process.exitcode == 0 and not list(folder.rglob("*.partial"))
        assert_same_run(tmp_path / "unbroken", folder)
        assert [s.rows for s in Run(folder).sweeps] == [s.rows for s in Run("unbroken").sweeps]
    assert killed >= 10


def test_two_jobs_fill_one_cache(start, tmp_path):
    command = ["train", *TINY_SHAPES, "data.train_per_class=60"]
    jobs = [start([*command, f"hydra.run.dir={tmp_path / n}"], tmp_path / "cache") for n in "ab"]
    for job in jobs:
        job.join()
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert len(list(tmp_path.glob("cache/prepared/*/*"))) == 1


def test_a_full_disk_is_named_and_the_run_resumes(train, tmp_path):
    unbroken = train(folder="unbroken")
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    command = [sys.executable, "-m", "pcbench", "train", *TINY_SHAPES, "hydra.run.dir=run"]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert done.returncode == 1 and "Free some space" in done.stderr
    assert "Traceback" not in done.stderr and Run("run").status == "failed"
    assert_whole(tmp_path / "run")
    assert cli.run(["train", "resume=run"]) == 0
    assert_same_run(unbroken, tmp_path / "run")
