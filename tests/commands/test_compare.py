import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from pcbench import Run, cli
from tests.helpers import rows_of


def compare(*runs):
    assert cli.run(["compare", f"runs=[{','.join(map(str, runs))}]", "output=out"]) == 0


def test_seeds_are_grouped_without_importing_torch(multirun, tmp_path):
    script = (
        "import sys; from pcbench import cli;"
        f"cli.run(['compare', 'runs={multirun}/*', 'output=out']); print('torch' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "Leaderboard" in printed.stdout and printed.stdout.endswith("False\n")

    board = {row["config"]: row for row in rows_of(tmp_path / "out/leaderboard.csv")}
    assert {label: row["seeds"] for label, row in board.items()} == {
        "transform=default": "3",
        "transform=so3": "3",
    }
    runs = [Run(multirun / job) for job in "345"]
    accuracies = [run.metrics["test/accuracy"] for run in runs]
    assert float(board["transform=so3"]["Accuracy"]) == pytest.approx(np.mean(accuracies))
    assert float(board["transform=so3"]["Accuracy sd"]) == pytest.approx(np.std(accuracies, ddof=1))
    matrix = {row["config"]: row for row in rows_of(tmp_path / "out/robustness.csv")}
    turned = np.mean([run.sweeps[0].rows[-1]["accuracy"] for run in runs])
    assert float(matrix["transform=so3"]["rotation=180"]) == pytest.approx(turned)

    gaps = rows_of(tmp_path / "out/significance.csv")
    assert [(gap["condition"], gap["varying"]) for gap in gaps] == [
        (c, "clouds and seeds") for c in ("clean", "rotation=180")
    ]
    assert list(rows_of(tmp_path / "out/differences.csv")[0]) == [
        "config",
        "transform.rotation.level",
        "transform.rotation.mode",
    ]
    assert r"\pm" in (tmp_path / "out/leaderboard.tex").read_text()
    assert (tmp_path / "out/leaderboard.md").read_text().count("\n") == 4
    assert (tmp_path / "out/figures/rotation.pdf").exists()


def test_two_single_runs_get_the_paired_test(multirun, tmp_path):
    compare(multirun / "0", multirun / "3")
    assert {gap["varying"] for gap in rows_of(tmp_path / "out/significance.csv")} == {"clouds"}


def test_other_data_is_flagged_and_not_tested(
    trained, trained_parts, oddly_named, tmp_path, capsys
):
    compare(trained, trained_parts, oddly_named)
    assert "3 different sets of clouds" in capsys.readouterr().out
    assert len({row["data"] for row in rows_of(tmp_path / "out/leaderboard.csv")}) == 3
    assert not (tmp_path / "out/significance.csv").exists()


def test_sweeps_of_another_protocol_stand_apart(multirun, tmp_path, no_figures):
    copy = shutil.copytree(multirun / "3", tmp_path / "copy", symlinks=True)
    assert (
        cli.run(
            ["eval", f"run={copy}", "logger=none", "sweep=rotation", "sweep.axes.rotation.mode=up"]
        )
        == 0
    )
    compare(multirun / "0", copy)
    matrix = {row["config"]: row for row in rows_of(tmp_path / "out/robustness.csv")}
    assert matrix["transform=default"]["rotation (mode=up)=180"] == ""
    assert matrix["transform=default"]["rotation (mode=so3)=180"] != ""


def test_repeated_unfinished_and_unreadable_runs_are_listed_not_counted(multirun, tmp_path):
    for name in "abcd":
        shutil.copytree(multirun / "0", tmp_path / "runs" / name, symlinks=True)
    record = tmp_path / "runs/c/run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"status": "running"}))
    (tmp_path / "runs/d/run.json").write_text("{")
    compare("runs")
    assert rows_of(tmp_path / "out/leaderboard.csv")[0]["seeds"] == "1"
    assert [row["status"] for row in rows_of(tmp_path / "out/excluded.csv")] == [
        "repeated",
        "interrupted",
        "unreadable",
    ]
    compare("runs/a")
    assert not (tmp_path / "out/excluded.csv").exists()  # none is left over from before


def test_corruptions_stand_beside_their_baseline_and_are_tested(multirun, tmp_path, no_figures):
    for job, more in (("0", []), ("3", ["sweep.baseline=0"])):
        shutil.copytree(multirun / job, tmp_path / job, symlinks=True)
        assert cli.run(["eval", f"run={job}", "logger=none", "sweep=corruptions", *more]) == 0
    compare("./0", "./3")
    assert all(row["jitter"] and row["scale"] for row in rows_of(tmp_path / "out/robustness.csv"))
    board = rows_of(tmp_path / "out/leaderboard.csv")
    errors = [float(row["corruptions error"]) for row in board]
    assert sum(bool(row["corruptions mCE"]) for row in board) == 1
    gap = rows_of(tmp_path / "out/significance.csv")[-1]
    assert (gap["condition"], float(gap["gap"])) == ("corruptions", pytest.approx(np.ptp(errors)))
    sweep = Run("3").sweeps[-1]
    pooled = sweep.outcomes({"cell": "pooled"})
    right = pooled.count[pooled.truth == pooled.prediction].sum()
    assert 1 - right / (35 * 15) == pytest.approx(sweep.summary["mean_error"])
