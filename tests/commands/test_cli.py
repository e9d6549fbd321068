import os
import signal
import subprocess
import sys
import sysconfig
import time
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import yaml

from pcbench import Run, cli
from pcbench.training.fit import Training
from tests.helpers import TINY, TINY_SHAPES, rows_of, save_arrays


def test_a_run_folder_holds_what_the_docs_say(trained):
    run = Run(trained)
    assert (run.info["format"], run.info["status"]) == (1, "finished")
    assert {"data_fingerprint", "versions", "git_commit", "device", "sampler"} <= run.info.keys()
    assert run.problem.classes == ("chair", "vase", "lamp") and run.config["model"]["tnet"] is False
    assert {"epoch", "train/loss", "train/seconds", "val/accuracy"} <= run.history[0].keys()
    assert run.history[-1]["train/loss"] < run.history[0]["train/loss"]
    assert {"test/accuracy", "test/mean_class_accuracy", "test/miou", "val/n"} <= run.metrics.keys()
    for sweep in run.sweeps:
        rows = rows_of(trained / "sweeps" / sweep.name / "results.csv")
        assert {sweep.name, "accuracy_low", "miou_high", "calibration_error", "n"} <= rows[0].keys()
        for row in rows:
            confusion = np.load(trained / "sweeps" / sweep.name / f"cells/{row['cell']}.npz")[
                "confusion"
            ]
            assert (confusion.sum(), confusion.trace() / 15) == (15, float(row["accuracy"]))
    assert [sweep.name for sweep in run.sweeps] == ["rotation", "points"]
    assert rows_of(trained / "clean/samples.csv")[5] == {
        "sample": "5",
        "name": "vase/test/vase_0000",
        "label": "vase",
    }


def test_parts_have_their_own_scores(trained_parts):
    run = Run(trained_parts)
    assert {"test/instance_miou", "test/class_miou", "val/instance_miou"} <= run.metrics.keys()
    (grid,) = run.sweeps
    assert [grid.outcomes(row).confusion.sum() for row in grid.rows] == [15 * 16, 15 * 64] * 2


def test_the_terminal_ends_with_a_table_and_the_folder(train, capsys):
    folder = train("sweep=rotation_points", "sweep.axes.rotation.levels=[0,45]")
    printed = capsys.readouterr().out
    assert f"{100 * Run(folder).metrics['test/accuracy']:.1f}" in printed
    assert "rotation_points: Accuracy" in printed and str(folder / "report.html") in printed


def test_runs_get_folders_of_their_own_and_none_is_overwritten(
    trained, refusal, no_figures, tmp_path
):
    assert cli.run(["train", *TINY_SHAPES]) == cli.run(["train", *TINY_SHAPES]) == 0
    assert len(list(tmp_path.glob("outputs/*/metrics.json"))) == 2
    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*.*") if path.exists()}
    assert "none is overwritten" in refusal("train", *TINY_SHAPES, f"hydra.run.dir={trained}")
    assert before == {
        path: path.stat().st_mtime_ns for path in trained.rglob("*.*") if path.exists()
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train modle=pointnet", "Did you mean 'model'?"),
        ("train model=pointnett", "Did you mean 'pointnet'?"),
        ("train -m data=shapes,modlenet", "Did you mean 'modelnet'?"),
        ("train data.num_point=8", "Did you mean 'data.num_points'?"),
        ("train data=modelnet data.rot=x", "Did you mean 'data.root'?"),
        ("train +data.batchsize=8", "Did you mean 'data.batch_size'?"),
        ("train +trainer.max_epoch=8", "Did you mean 'trainer.max_epochs'?"),
        ("train +sed=8", "Did you mean 'seed'?"),
        ("train sweep.axes.rotation.level=[1]", "Did you mean 'sweep.axes.rotation.levels'?"),
        ("train sweep.axes.rotation.mode=s03", "Did you mean 'so3'?"),
        ("train +sweep.axes.jiter.levels=[1]", "Did you mean 'jitter'?"),
        ("train --multirn", "Did you mean '--multirun'?"),
        ("eval run=x swep=points", "Did you mean 'sweep'?"),
        ("train data.classes=[chiar]", "Did you mean 'chair'?"),
        ("train data.classes=[chair, vase]", "without spaces"),
        ("train data.batch_size=1", "data.batch_size=1 is not valid"),
        ("train trainer.max_epochs=ten", "trainer.max_epochs='ten' is not valid"),
        ("train +trainer.accumulate_grad_batches=2", "is not supported"),
        ("train sweep.axes.rotation.levels=[0,200]", "sweep.axes.rotation.levels: 200"),
        ("train data=modelnet data.root=nowhere", "there is no folder"),
        ("train data=arrays", "data.root is not set"),
        ("train data.root=somewhere", "data=modelnet"),
        ("train seed=1,2", "Add -m"),
        ("train -m seed=1,2 --cfg job", "Leave -m out"),
        ("train --config-dir nowhere", "not found"),
        ("train pointnet", "KEY=VALUE"),
        ("train +trainer.max_time=60", "trainer.max_time=60 is not valid"),
        ("train sweep.name=mine", "names one table"),
        ("eval", "run is not set"),
        ("eval run=nowhere", "has no run.json"),
        ("compare runs=nowhere", "no run at or below"),
    ],
)
def test_mistakes_get_one_message_and_leave_no_run(arguments, message, refusal, tmp_path):
    assert message in refusal(*arguments.split())
    assert not list(tmp_path.glob("outputs/*"))


def test_flags_may_stand_anywhere_and_values_need_no_quotes(capsys):
    typed = ["data=arrays", "--cfg", "job", "data.root=josé's scans (2)", "data.classes=[椅子,b]"]
    assert cli.run(["train", *typed]) == 0
    data = yaml.safe_load(capsys.readouterr().out)["data"]
    assert (data["root"], data["classes"]) == ("josé's scans (2)", ["椅子", "b"])


def test_eval_finds_relative_data_from_elsewhere_and_notices_changes(
    train, tmp_path, monkeypatch, refusal
):
    root = save_arrays(tmp_path / "007", [0, 1] * 4, [0, 1])
    run = train("data=arrays", "data.root=007", base=TINY)
    monkeypatch.chdir(run)
    command = ["eval", "run=.", "sweep=none", "logger=none"]
    assert cli.run(command) == 0
    metrics = Run(run).metrics
    save_arrays(root, [0, 1] * 4, [0, 1, 1])
    assert "data has changed" in refusal(*command)
    assert cli.run([*command, f"data.root={root}"]) == 0
    assert Run(run).sweeps[-1].clean["n"] == 3 and Run(run).metrics == metrics


def test_a_multirun_lists_every_failed_job(tmp_path, monkeypatch, capsys, no_figures):
    from tests.helpers import OfflineRun

    fit = Training.fit
    monkeypatch.setattr(
        Training, "fit", lambda self, *a: fit(self, *a) if self.seed == 2 else 1 / 0
    )
    fixed = [item for item in TINY_SHAPES if item != "logger=none"]
    assert cli.run(["train", "seed=1,2,3", "-m", *fixed, "hydra.sweep.dir=study"]) == 1
    errors = capsys.readouterr().err
    assert errors.count("Traceback") == 2 and "job 0: Zero" in errors and "job 2: Zero" in errors
    remotes = [remote for job in "012" for remote in OfflineRun.all_in(tmp_path / "study" / job)]
    assert [(r.config["seed"], r.exit_code) for r in remotes] == [(1, 1), (2, 0), (3, 1)]
    assert len({remote.run.run_id for remote in remotes}) == 3
    assert cli.run(["compare", "runs=study"]) == 0
    assert rows_of(tmp_path / "study/comparison/leaderboard.csv")[0]["seeds"] == "1"
    assert [row["status"] for row in rows_of(tmp_path / "study/comparison/excluded.csv")] == [
        "failed"
    ] * 2


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_stopped_training_is_no_success_and_eval_waits_for_it(tmp_path, refusal, sent, code):
    command = [sys.executable, "-m", "pcbench", "train", *TINY_SHAPES, "trainer.max_epochs=9999"]
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job is not
    with subprocess.Popen(
        [*command, "hydra.run.dir=run"], stdout=subprocess.DEVNULL, preexec_fn=listening
    ) as process:
        try:
            while not (tmp_path / "run/history.csv").exists() and process.poll() is None:
                time.sleep(0.05)
            assert "is still training" in refusal("eval", "run=run")
        finally:
            process.send_signal(sent)
    assert (process.returncode, Run(tmp_path / "run").info["status"]) == (code, "interrupted")


def test_eval_completes_a_run_whose_sweep_was_cut_short(train, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pcbench.commands.jobs.run_plan", Mock(side_effect=KeyboardInterrupt))
        folder = train(code=130)
    assert cli.run(["eval", f"run={folder}", "logger=none", "evaluation.votes=2"]) == 0
    run = Run(folder)
    assert (run.info["status"], run.clean.design.votes, run.metrics["test/n"]) == (
        "finished",
        1,
        15,
    )


def test_a_file_in_place_of_a_folder_is_named(trained, refusal, tmp_path):
    (tmp_path / "taken").touch()
    assert "taken" in refusal("compare", f"runs={trained}", "output=taken")


@pytest.mark.parametrize(
    "command", [["--help"], ["train", "--help"], ["eval", "-h"], ["compare", "-h"]]
)
def test_help_loads_nothing_heavy(command):
    script = (
        f"import sys; from pcbench import cli; cli.run({command});"
        "print(set(sys.modules) & {'torch', 'numpy'})"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "Usage: pcbench" in printed.stdout and printed.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pcbench tr", "train"),
        ("pcbench train model=dg", "model=dgcnn"),
        ("pcbench eval check", "checkpoint="),
    ],
)
def test_tab_completion_in_bash(line, expected):
    script = (
        f'eval "$(pcbench -sc install=bash)"; COMP_LINE="{line}"; COMP_CWORD={line.count(" ")};'
        'hydra_bash_completion; echo "${COMPREPLY[@]}"'
    )
    environment = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    printed = subprocess.run(
        ["bash", "-c", script], env=environment, capture_output=True, text=True
    )
    assert printed.stdout.split() == [expected]
