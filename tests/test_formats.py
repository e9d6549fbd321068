"""Run folders and checkpoints of every released format must keep opening, with the same results.

Never regenerate a released fixture to make these pass: add a format, and a migration.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

import pcbench
from pcbench import Clouds, Problem, Run, cli
from pcbench.batch import Images
from pcbench.models import parse_architecture
from pcbench.reporting.report import write_report

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = json.loads((FIXTURES / "format1_models.json").read_text())


def stored_values(name, shape):
    """Numbers that depend on a name alone, from a generator that numpy has frozen."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    return torch.tensor(values, dtype=torch.float64)


def logits_of(model):
    """With weights set by their names, so that a renamed or reshaped tensor shows."""
    for name, tensor in model.double().eval().state_dict().items():
        values = stored_values(name, tensor.shape)
        if tensor.ndim == 2:
            tensor.copy_(values * (3 / tensor.shape[1]) ** 0.5)
        elif tensor.ndim == 3:
            tensor.copy_(values * (6 / tensor.shape[:2].numel()) ** 0.5)
        elif tensor.ndim == 1:
            tensor.copy_(0.2 * values + name.endswith(("norm.weight", "running_var")))
    clouds = Clouds.from_dense(0.4 * stored_values("cloud", (2, 80, 3)), torch.arange(2))
    return model(clouds)[[0, -1]].flatten().tolist()


@pytest.mark.parametrize(
    "stored", MODELS, ids=lambda s: f"{s['model']['name']}-{s['problem']['task']}"
)
def test_every_architecture_still_means_the_same(stored):
    model = parse_architecture(stored["model"]).build(Problem(**stored["problem"]))
    assert logits_of(model) == pytest.approx(stored["logits"], abs=1e-6)


def test_a_format_1_run_opens_and_reproduces_its_scores(tmp_path):
    run = Run(shutil.copytree(FIXTURES / "format1", tmp_path / "run"))
    (stored,) = run.sweeps
    data = pcbench.load_data(**run.config["data"])
    again = pcbench.sweep(pcbench.load(run.path), data, {"rotation": [0, 180], "points": [16, 64]})
    for old, new in zip(stored.rows, again.rows, strict=True):
        before, now = stored.outcomes(old), again.outcomes(new)
        assert now.prediction.tolist() == before.prediction.tolist()
        assert now.confidence == pytest.approx(before.confidence, abs=1e-5)
    assert again.clean["accuracy"] == run.metrics["test/accuracy"]
    assert cli.run(["compare", f"runs={run.path}"]) == 0
    assert "rotation_points" in write_report(run).read_text("utf-8")


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format1_classical/*.ckpt")), ids=lambda p: p.stem
)
def test_a_fitted_pipeline_still_means_the_same(path):
    model, stored = pcbench.load(path), json.loads(path.with_name("logits.json").read_text())
    assert classical_logits(model) == pytest.approx(stored[path.stem], abs=0.02)


def classical_logits(model):
    ids, pixels = torch.arange(1), (127 + 127 * stored_values("image", (40, 30))).byte()
    clouds = Clouds.from_dense(stored_values("cloud", (1, 99, 3)).float())
    return model(Images((pixels,), ids, ids) if model.problem.images else clouds)[0].tolist()


def test_a_format_1_run_predicts_and_resumes(tmp_path, no_figures):
    run = Run(shutil.copytree(FIXTURES / "format1", tmp_path / "run"))
    np.save("cloud.npy", stored_values("cloud", (99, 3)).numpy())
    assert cli.run(["predict", f"run={run.path}", "input=cloud.npy"]) == 0
    accuracy = run.metrics["test/accuracy"]
    run.update(status="interrupted")
    assert cli.run(["train", f"resume={run.path}", "logger=none"]) == 0
    assert (Run(run.path).status, run.metrics["test/accuracy"]) == ("finished", accuracy)
