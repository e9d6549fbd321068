"""PointNet's training speed and memory: pcbench, the textbook form and torch-pointcloud.

    python -m scripts.bench_training [--points 1024 10000]

Every side trains the same network (the trunk 64, 128, 1024, with both T-Nets) with fused AdamW,
on the same clouds held on the device, in batches of 32. Only pcbench augments them.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn import functional

import pcbench
from pcbench.data.dataset import Dataset
from pcbench.training import hardware
from pcbench.training.optimizers import Recipe
from pcbench.training.step import TrainingStep
from pcbench.transforms import parse_transform
from scripts.harness import DEVICE, PRECISIONS, autocast, run_python, seconds_of, show
from tests import textbook

BATCH, EPOCHS = 32, 3  # the first epoch warms up, and is not counted
CLASSES = 8
Step = Callable[[torch.Tensor], None]


def steps_per_epoch(points: int) -> int:
    return max(1, 8192 // points) * (50 if DEVICE.type == "cuda" else 1)


def train_arguments(points: int, precision: str, folder: Path) -> list[str]:
    return [
        f"data.num_points={points}",
        f"data.mesh_points={points}",
        f"data.train_per_class={steps_per_epoch(points) * BATCH // CLASSES}",
        "data.test_per_class=1",
        "data.val_fraction=0",
        "model.point_widths=[64]",
        "model.pooled_widths=[128,1024]",
        f"trainer.precision={'bf16-mixed' if precision == 'bfloat16' else '32-true'}",
        f"trainer.max_epochs={2 * EPOCHS}",
        "sweep=none",
        "logger.mode=offline",
        f"hydra.run.dir={folder}",
    ]


def bare_step(run: pcbench.Run, data: Dataset, precision: str) -> Step:
    augmentation = {
        name: parse_transform(name, values, data.problem, name)
        for name, values in run.config["transform"].items()
    }
    step = TrainingStep(
        pcbench.create_model(problem=data.problem, **run.config["model"]).to(DEVICE),
        data.train.clouds().to(DEVICE),
        augmentation,
        Recipe(),
        batch_size=BATCH,
        bfloat16=precision == "bfloat16",
    )
    return lambda indices: step(indices, 0, 100)


def baseline_step(side: str, data: Dataset, precision: str) -> Step:
    clouds = data.train.clouds().to(DEVICE)
    if side == "textbook":
        model = textbook.PointNet(CLASSES, before=(64,), after=(128, 1024)).to(DEVICE)
        forward = torch.compile(model, mode="reduce-overhead") if DEVICE.type == "cuda" else model
    else:
        from torch_pointcloud.models.pointnet import PointNetClassification

        model = PointNetClassification(in_channels=0, num_classes=CLASSES, dropout=0.3).to(DEVICE)
        cloud_of_point = torch.arange(BATCH, device=DEVICE).repeat_interleave(clouds.size)

        def forward(positions: torch.Tensor) -> tuple[torch.Tensor, float]:
            return model(None, positions.flatten(0, 1), cloud_of_point), 0.0

    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(indices: torch.Tensor) -> None:
        with autocast(precision):
            scores, penalty = forward(clouds.dense[indices])
            loss = functional.cross_entropy(scores, clouds.labels[indices], label_smoothing=0.2)
        (loss + penalty).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_side(side: str, precision: str, allocator: str, folder: str) -> None:
    """Print the seconds of an epoch on the data of the run in `folder`, and the GPU's peak."""
    if allocator == "kept":
        hardware.keep_freed_memory()
    run = pcbench.Run(folder)
    data = pcbench.load_data(**run.config["data"])
    bare = side == "bare steps"
    step = bare_step(run, data, precision) if bare else baseline_step(side, data, precision)
    batches = torch.arange(len(data.train), device=DEVICE).view(-1, BATCH)
    count = 2 * EPOCHS if bare else EPOCHS
    epochs = [seconds_of(lambda: [step(batch) for batch in batches]) for _ in range(count)]
    peak = torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else None
    print(json.dumps([statistics.median(epochs[1:]), peak]))


def measure(side: str, precision: str, allocator: str, folder: Path) -> tuple[float, float]:
    try:
        done = run_python("-m", __spec__.name, "--side", side, precision, allocator, folder)
    except subprocess.CalledProcessError:  # out of memory, say; its own message is on stderr
        return float("inf"), float("nan")
    seconds, device_peak = json.loads(done.output.splitlines()[-1])
    return seconds, device_peak or done.peak_bytes


def compare(points: int, scratch: Path, precisions: dict[str, tuple[str, ...]]) -> None:
    """One table. Each baseline's slower precision is then dropped from `precisions`."""
    results = {}
    for precision in PRECISIONS:
        folder = scratch / f"{points}-{precision}"
        done = run_python("-m", "pcbench", "train", *train_arguments(points, precision, folder))
        epochs = [row["train/seconds"] for row in pcbench.Run(folder).history]
        results["pcbench train", precision, "kept"] = statistics.median(epochs[1:]), done.peak_bytes
    jobs = [("bare steps", PRECISIONS[0], "kept")]
    jobs += [(side, precision, "stock") for side, own in precisions.items() for precision in own]
    results |= {job: measure(*job, folder) for job in jobs}
    for side, own in precisions.items():
        fastest = min(own, key=lambda precision: results[side, precision, "stock"][0])
        precisions[side] = (fastest,)
        if DEVICE.type == "cpu":  # how much of the gap is pcbench's allocator setting alone
            results[side, fastest, "kept"] = measure(side, fastest, "kept", folder)
    ours, steps = results["pcbench train", PRECISIONS[0], "kept"][0], steps_per_epoch(points)
    rows = [
        [*job, f"{1000 * seconds / steps:,.1f}", f"{seconds / ours:.2f}", f"{peak / 1e9:.2f}"]
        for job, (seconds, peak) in results.items()
    ]
    columns = ["side", "precision", "freed memory", "ms per step", "× pcbench", "peak GB"]
    show(f"{BATCH} clouds of {points:,} points, {steps} steps an epoch", columns, rows, names=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="+", default=[1024, 10_000])
    parser.add_argument("--side", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        time_side(*options.side)
        return
    precisions = dict.fromkeys(("textbook", "torch-pointcloud"), PRECISIONS)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PCBENCH_CACHE"] = scratch
        for points in options.points:
            compare(points, Path(scratch), precisions)


if __name__ == "__main__":
    main()
