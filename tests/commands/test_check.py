from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from pcbench import cli
from pcbench.ops import selftest
from tests.helpers import DEVICES, TINY_SHAPES

FOLDER = ["data=folder", "data.root=mine", "kernels=false"]


def save(name, points=None):
    path = Path("mine", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    points = np.random.default_rng([*name.encode()]).random((50, 3)) if points is None else points
    np.save(path, points)
    return points


@pytest.fixture
def check(capsys):
    def run(*arguments, code=0):
        assert cli.run(["check", *arguments]) == code
        printed = capsys.readouterr()
        return [" ".join(line.split()) for line in (printed.out + printed.err).splitlines()]

    return run


def test_takes_the_command_line_of_train(check):
    lines = check(*TINY_SHAPES, "kernels=false")
    assert {"train 36 128 128 128", "vase 1 12 5", "No faults."} <= set(lines)
    assert lines[0].startswith("Device: ")
    sheet = np.array(Image.open("outputs/check/shapes/contact_sheet.png").convert("L"))
    assert 0.02 < (sheet < 200).mean() < 0.6


def test_names_every_fault_and_warning_with_its_file(check):
    cloud = save("train/chair/a.npy")
    save("test/chair/copy.npy", cloud[::-1])
    save("train/chair/gaps.npy", np.vstack([cloud + 1, np.full((3, 3), np.nan)]))
    save("train/chair/flat.npy", cloud * [1, 1, 0])
    save("train/chair/dot.npy", np.ones((50, 3)))
    save("train/$vase_é$/few.npy", cloud[:5])
    save("train/$vase_é$/empty.npy", cloud[:0])
    save("test/lamp/a.npy")
    Path("mine/test/lamp/cut.off").write_text("OFF\n3 1 0\n0 0 0\n")
    lines = check(*FOLDER, "output=audit", code=2)
    findings = Path("audit/findings.txt").read_text("utf-8").splitlines()
    assert (
        set(findings) <= set(lines) and lines[-1] == "Error: The data has 5 faults, listed above."
    )
    for kind, words in [
        ("Fault", "copy.npy (test) and train/chair/a.npy (train) are the same"),
        ("Fault", "dot.npy: all its points lie in one place"),
        ("Fault", "empty.npy: holds no points"),
        ("Fault", "cut.off: is cut short"),
        ("Fault", "'lamp' has no training sample"),
        ("Warning", "gaps.npy: left out 3 of 53"),
        ("Warning", "flat.npy: its points lie in a plane"),
        ("Warning", "few.npy: has only 5 points"),
    ]:
        assert any(line.startswith(kind) and words in line for line in findings), words
    assert Path("audit/contact_sheet.png").exists()


def test_counts_the_points_of_scenes(check):
    for name, ids in (("train/a", [10, 40]), ("train/b", [10, 99]), ("test/c", [10, 0])):
        save(f"{name}.npy")
        np.savetxt(f"mine/{name}.labels", ids * 25)
    names = ["data.class_names={10:car,40:road}", "data.ignore_labels=[0]"]
    lines = check(*FOLDER, *names, "data.task=scene_segmentation", "data.features=[colors]", code=2)
    assert {"car 10 25 25", "road 40 25 0"} <= set(lines)
    for words in ("b.labels: the label 99 of point 2", "no points of: road", "have no colors"):
        assert any(words in line for line in lines), words


def test_finds_an_image_in_train_and_test(check):
    for seed, name in ((0, "train/p/a"), (1, "train/q/b"), (0, "test/q/c")):
        Path("mine", name).parent.mkdir(parents=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (20, 30), np.uint8)
        Image.fromarray(pixels).save(f"mine/{name}.png")
    lines = check("data=scene15", *FOLDER[1:], code=2)
    assert any("are the same sample, under different classes" in line for line in lines)


@pytest.mark.parametrize("device", DEVICES)
def test_the_kernels_agree(device):
    results = list(selftest.compare_kernels(torch.device(device)))
    assert len(results) == 5 and [result for result in results if not result.agrees] == []


def test_a_wrong_or_crashing_kernel_fails_the_check(check, monkeypatch):
    pooled = selftest.pooled_linear
    monkeypatch.setattr(selftest, "pooled_linear", lambda *inputs: 1.02 * pooled(*inputs))
    monkeypatch.setattr(selftest, "knn", lambda *_: 1 / 0)
    monkeypatch.setattr("pcbench.commands.check.write_contact_sheet", lambda *_: None)
    lines = check(*TINY_SHAPES, code=1)
    assert "wrong on this machine: pooling, neighbours." in lines[-1]
    assert "neighbours failed with ZeroDivisionError: division by zero" in lines
