"""The neighbourhood models' step, inference and memory, against their textbook forms.

    python -m scripts.bench_models [--models dgcnn ...] [--points 1024] [--batch 32]

Both sides classify the same generated shapes; a step is forward, backward and fused AdamW.
"""

import argparse
import json
import statistics

import torch
from torch.nn import functional

import pcbench
from pcbench.training import hardware
from pcbench.training.optimizers import Recipe
from pcbench.training.step import TrainingStep
from scripts.harness import DEVICE, PRECISIONS, autocast, run_python, seconds_of, show
from tests import textbook

WARMUP, REPEATS = (10, 30) if DEVICE.type == "cuda" else (1, 2)


def time_side(side: str, name: str, precision: str, points: str, batch: str) -> None:
    """Print the seconds of a step and of an inference, and the GPU's peak."""
    sizes = {"num_points": int(points), "mesh_points": int(points), "test_per_class": 1}
    data = pcbench.load_data("shapes", train_per_class=int(batch), **sizes)
    indices = torch.arange(int(batch), device=DEVICE)
    clouds = data.train.clouds().to(DEVICE)[indices * 7]
    if side != "textbook":
        hardware.keep_freed_memory()
    if side == "pcbench":
        model = pcbench.create_model(name, data.problem).to(DEVICE)
        half = precision == "bfloat16"
        ours = TrainingStep(model, clouds, {}, Recipe(), batch_size=len(clouds), bfloat16=half)
        forward, step = lambda: model(clouds), lambda: ours(indices, 0, 100)
    else:
        model = textbook.CLASSIFIERS[name](len(data.problem.classes)).to(DEVICE)
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)

        def forward() -> torch.Tensor:
            return model(clouds.dense)[0]

        def step() -> None:
            with autocast(precision):
                loss = functional.cross_entropy(forward(), clouds.labels, label_smoothing=0.2)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    times = []
    for work in (step, torch.no_grad()(autocast(precision)(forward))):
        times.append(
            statistics.median([seconds_of(work) for _ in range(WARMUP + REPEATS)][WARMUP:])
        )
        model.eval()
    print(
        json.dumps([*times, torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else None])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["dgcnn", "pointnet2", "pointnext"])
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--side", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        time_side(*options.side, options.points, options.batch)
        return
    sides = [(side, precision) for side in ("pcbench", "textbook") for precision in PRECISIONS]
    if DEVICE.type == "cpu":  # how much of the gap is pcbench's allocator setting alone
        sides.append(("textbook, memory kept", PRECISIONS[0]))
    size, rows = ["--points", options.points, "--batch", options.batch], []
    for name in options.models:
        for side, precision in sides:
            done = run_python("-m", __spec__.name, "--side", side, name, precision, *size)
            *times, peak = json.loads(done.output.splitlines()[-1])
            if (side, precision) == sides[0]:
                ours = times
            pairs = [
                (f"{1000 * t:,.0f}", f"{t / own:.1f}") for t, own in zip(times, ours, strict=True)
            ]
            gigabytes = f"{(peak or done.peak_bytes) / 1e9:.1f}"
            rows.append([name, side, precision, *pairs[0], *pairs[1], gigabytes])
    columns = ["model", "side", "precision", "step ms", "×", "inference ms", "×", "peak GB"]
    show(f"{options.batch} clouds of {options.points:,} points", columns, rows, names=3)


if __name__ == "__main__":
    main()
