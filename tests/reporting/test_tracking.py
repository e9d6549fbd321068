import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import wandb

from pcbench import Run, cli
from pcbench.reporting.tracking import LoggerSettings, tracking
from tests.helpers import ODD_NAMES, OfflineRun


def test_the_run_has_history_curves_and_a_flat_summary(trained):
    run, (remote,) = Run(trained), OfflineRun.all_in(trained)
    assert (remote.run.job_type, remote.run.project, remote.exit_code) == ("train", "pcbench", 0)
    assert remote.config["model"] == run.config["model"]
    losses = [row["train/loss"] for row in remote.history if "train/loss" in row]
    assert losses == [row["train/loss"] for row in run.history]
    assert remote.axes["train/*"] == "epoch"
    assert remote.summary["test/accuracy"] == run.metrics["test/accuracy"]
    assert remote.summary["val/accuracy"] == run.metrics["val/accuracy"]
    for sweep in run.sweeps:
        name = sweep.name
        assert remote.axes[f"{name}/miou"] == f"{name}/{name}"
        curve = [
            (r[f"{name}/{name}"], r[f"{name}/miou"]) for r in remote.history if f"{name}/miou" in r
        ]
        assert curve == [(row[name], row["miou"]) for row in sweep.rows]
        assert remote.summary[f"{name}/auc"] == sweep.summary[f"{name}/auc"]
    assert remote.summary["rotation/accuracy@rotation=180"] == run.sweeps[0].rows[-1]["accuracy"]


def test_every_cell_has_a_row_and_a_confusion_chart_but_no_points(trained):
    run, (remote,) = Run(trained), OfflineRun.all_in(trained)
    cells = remote.table("cells")
    assert [cell["sweep"] for cell in cells] == ["clean"] + ["rotation"] * 8 + ["points"] * 5
    rotation = run.sweeps[0]
    assert (cells[8]["level"], cells[8]["accuracy"]) == (180, rotation.rows[-1]["accuracy"])
    confusion, classes = rotation.outcomes(rotation.rows[-1]).confusion, run.problem.classes
    counts = remote.table("confusion_rotation/rotation=180_table")
    assert sum(row["nPredictions"] for row in counts) == 15
    for row in counts:
        assert (
            row["nPredictions"]
            == confusion[classes.index(row["Actual"]), classes.index(row["Predicted"])]
        )
    assert {path.name for path in (remote.folder / "files/media").iterdir()} == {"table"}


def test_a_multirun_is_one_group_with_a_run_per_job(multirun):
    remotes = [remote for job in range(6) for remote in OfflineRun.all_in(multirun / str(job))]
    assert [remote.config["seed"] for remote in remotes] == [1, 2, 3] * 2
    assert {remote.run.run_group for remote in remotes} == {"study"}
    assert len({remote.run.run_id for remote in remotes}) == 6


def test_eval_joins_its_trainings_group_and_uploads_samples_on_request(
    multirun, tmp_path, no_figures, capsys
):
    copy = shutil.copytree(multirun / "0", tmp_path / "my run", symlinks=True)
    assert cli.run(["eval", f"run={copy}", "sweep=corruptions", "logger.samples=true"]) == 0
    _, remote = OfflineRun.all_in(copy)
    assert (remote.run.job_type, remote.run.run_group, remote.config["run"]) == (
        "eval",
        "study",
        "study/0",
    )
    assert remote.axes["corruptions/accuracy@jitter"] == "corruptions/severity"
    assert len(list((remote.folder / "files/media/object3D").iterdir())) == 9
    assert f"wandb sync '{remote.folder}'" in capsys.readouterr().out


def test_names_stay_text(oddly_named):
    (remote,) = OfflineRun.all_in(oddly_named)
    assert remote.run.display_name == "</script><b>x</b>"
    assert {row["Actual"] for row in remote.table("confusion_clean/clean_table")} == set(ODD_NAMES)


@pytest.mark.parametrize(
    ("own_mode", "setting", "logged_in", "reachable", "tried"),
    [
        ("online", "auto", True, True, ["online"]),
        ("online", "auto", True, False, ["online", "offline"]),
        ("online", "auto", False, True, ["offline"]),
        ("online", "offline", True, True, ["offline"]),
        ("offline", "auto", True, True, ["offline"]),
        ("disabled", "auto", True, True, []),
    ],
)
def test_it_goes_online_only_when_it_can_and_never_prompts(
    trained, monkeypatch, own_mode, setting, logged_in, reachable, tried
):
    modes = []

    def init(mode, settings, **_):
        modes.append(mode)
        assert 0 < settings.init_timeout < 60 and settings.finish_timeout > 0
        if mode == "online" and not reachable:
            raise wandb.errors.CommError("timed out")
        return MagicMock(dir="files", offline=mode == "offline")

    own = SimpleNamespace(settings=SimpleNamespace(mode=own_mode, project=None))
    monkeypatch.setattr(wandb, "setup", lambda: own)
    monkeypatch.setattr(wandb, "login", lambda prompt, verify: logged_in and not (prompt or verify))
    monkeypatch.setattr(wandb, "init", init)
    with tracking(LoggerSettings(mode=setting), Run(trained), "eval", {}):
        assert modes == tried
