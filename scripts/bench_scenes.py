"""SpUNet against spconv on generated rooms, and inference on ever larger scenes.

    python -m scripts.bench_scenes [peer] [scaling] [--voxels 60000] [--millions 1 3 10]

The peer is torch-pointcloud's SpUNet on spconv. Both sides start from the same voxels, and build
their neighbour maps inside the timed call; pcbench also voxelises there. spconv's CPU build is
right on one thread only and cannot train, so on a CPU only inference is compared.
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch.nn import functional

import pcbench
from pcbench.data.rooms import CLASSES, make_room
from pcbench.io.ply import write_ply
from pcbench.ops.voxels import voxelize
from pcbench.training import hardware
from pcbench.training.optimizers import Recipe
from pcbench.training.step import TrainingStep
from scripts.harness import DEVICE, run_python, seconds_of, show

ON_GPU = DEVICE.type == "cuda"
WARMUP, REPEATS = (10, 30) if ON_GPU else (1, 3)
PROBLEM = pcbench.Problem(
    task="scene_segmentation", classes=CLASSES, features=("colors", "normals")
)
ROOM_POINTS, STEP_VOXELS = 250_000, 300_000


def room(voxels: int, seed: int) -> pcbench.Clouds:
    """A point in each of the `voxels` 2 cm cells that lie nearest to a wall."""
    points = make_room(4 * ROOM_POINTS, np.random.default_rng(seed))
    fields = {name: torch.from_numpy(values[None]) for name, values in points.fields.items()}
    fields = {name: v if name == "labels" else v.float() for name, v in fields.items()}
    whole = pcbench.Clouds.from_dense(torch.from_numpy(points.positions[None]).float(), **fields)
    firsts = voxelize(whole.positions, whole.layout, 0.02).firsts
    return whole.select(firsts[:voxels]).to(DEVICE)


def time_side(side: str, work: str, voxels: int) -> None:
    """Print the median seconds of `work`."""
    rooms = [room(voxels, seed) for seed in range(STEP_VOXELS // voxels if work == "step" else 1)]
    clouds = pcbench.Clouds.concatenate(rooms)
    hardware.keep_freed_memory()
    torch.set_num_threads(1 if "one thread" in side else torch.get_num_threads())
    if side.startswith("pcbench"):
        model = pcbench.create_model("spunet", PROBLEM).to(DEVICE)
        ours = TrainingStep(model, clouds, {}, Recipe(), batch_size=len(clouds), bfloat16=ON_GPU)
        half, forward, step = torch.bfloat16, lambda: model(clouds), lambda: ours(clouds, 0, 100)
    else:
        import torch_pointcloud

        name, half = "spunet-v1m1.scannet20.pointcept", torch.float16
        model = torch_pointcloud.create_model(name, task="semantic-segmentation").to(DEVICE)
        cells = voxelize(clouds.positions, clouds.layout, 0.02).grid.cells
        inputs = clouds.features(PROBLEM.features), cells[:, 1:], cells[:, 0]
        optimizer = torch.optim.AdamW(model.parameters(), fused=True)

        def forward() -> torch.Tensor:
            return model(*inputs)

        def step() -> None:
            with torch.autocast(DEVICE.type, half):
                loss = functional.cross_entropy(forward(), clouds.fields["labels"])
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    model.train(work == "step")
    infer = torch.no_grad()(torch.autocast(DEVICE.type, half, enabled=ON_GPU)(forward))
    times = [seconds_of(step if work == "step" else infer) for _ in range(WARMUP + REPEATS)]
    print(json.dumps([statistics.median(times[WARMUP:]), len(clouds.positions)]))


def against_peer(voxels: int) -> None:
    sides = (
        ["pcbench", "spconv"]
        if ON_GPU
        else ["pcbench", "pcbench, one thread", "spconv, one thread"]
    )
    rows = []
    for work in ("inference", "step") if ON_GPU else ("inference",):
        for side in sides:
            done = run_python("-m", __spec__.name, "--side", side, work, "--voxels", voxels)
            seconds, count = json.loads(done.output.splitlines()[-1])
            if side == "pcbench":
                ours = seconds
            rows.append(
                [work, side, f"{count:,}", f"{1000 * seconds:,.0f}", f"{seconds / ours:.1f}"]
            )
    show("SpUNet", ["work", "side", "voxels", "ms", "×"], rows, names=2)


def write_scene(path: Path, points: int) -> None:
    """Rooms side by side, as a PLY with colours and normals."""
    count = points // ROOM_POINTS
    rooms = [make_room(ROOM_POINTS, np.random.default_rng(seed)) for seed in range(count)]
    across = math.isqrt(count)
    positions = np.concatenate(
        [own.positions + 4 * np.array([n % across, n // across, 0]) for n, own in enumerate(rooms)]
    )
    colors, normals = (
        np.concatenate([own.fields[name] for own in rooms]) for name in PROBLEM.features
    )
    values = *positions.T.astype("f4"), *(255 * colors.T).astype("u1"), *normals.T.astype("f4")
    names = "x", "y", "z", "red", "green", "blue", "nx", "ny", "nz"
    write_ply(path, dict(zip(names, values, strict=True)), None)


def scaling(millions: list[int]) -> None:
    rows = []
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        twenty = PROBLEM.model_copy(update={"classes": tuple(map(str, range(20)))})
        pcbench.save(pcbench.create_model("spunet", twenty), folder / "model.ckpt")
        files = f"run={folder}/model.ckpt", f"input={folder}/in.ply", f"output={folder}/out.ply"
        for size in millions:
            run_python("-m", __spec__.name, "--scene", folder / "in.ply", "--millions", size)
            done = run_python("-m", "pcbench", "predict", *files)
            seconds, gigabytes = done.seconds, done.peak_bytes / 1e9
            rows.append([size, f"{seconds:.0f}", f"{seconds / size:.1f}", f"{gigabytes:.1f}"])
    columns = ["million points", "seconds", "per million", "peak GB"]
    show("pcbench predict with the full SpUNet", columns, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peer", "scaling"])
    parser.add_argument("--voxels", type=int, default=60_000)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 3, 10])
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--scene", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        time_side(*options.side, options.voxels)
    elif options.scene:
        write_scene(options.scene, options.millions[0] * 1_000_000)
    else:
        if "peer" in options.parts:
            against_peer(options.voxels)
        if "scaling" in options.parts:
            scaling(options.millions)


if __name__ == "__main__":
    main()
