"""Every stage of every model and task, on a usual input and on one ten times as large.

    python -m scripts.bench_everything [--only dgcnn ...] [--scales 1 10]

Each model is one process, and each row has an empty cache. Commands run inside it, so their
start-up is not in the rows: a first table has it. A tiny pass comes first, for imports and Numba.
"""

import argparse
import json
import os
import resource
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import pcbench
from pcbench import cli
from pcbench.classical import CLASSICAL
from pcbench.data.furniture import make_furniture
from pcbench.data.rooms import make_room
from pcbench.io.ply import write_ply
from pcbench.models import ARCHITECTURES
from pcbench.reporting.figures import write_figures
from pcbench.reporting.report import write_report
from pcbench.transforms.geometry import Rotation
from scripts.harness import DEVICE, run_python, seconds_of, show

TASKS = {
    "classes": [*(name for name, kind in ARCHITECTURES.items() if not kind.VOXELS), *CLASSICAL],
    "parts": list(ARCHITECTURES),
    "scenes": list(ARCHITECTURES),
    "images": list(CLASSICAL),
}
STAGES = "prepare", "train", "its epoch", "test", "cell", "report", "eval", "compare", "predict"
KINDS = "chair", "lamp"
OBJECTS, POINTS = {"train": 4, "test": 1}, 1024  # of each kind
ROOMS, ROOM_POINTS = {"train": 2, "test": 1}, 10_000
PIXELS = 256 * 256


def write_files(task: str, scale: float, root: Path) -> None:
    random = np.random.default_rng(8)
    for (split, count), kind in product(
        (ROOMS if task == "scenes" else OBJECTS).items(), [""] if task == "scenes" else KINDS
    ):
        (root / split / kind).mkdir(parents=True)
        for stem in (root / split / kind / str(number) for number in range(count)):
            if task == "images":
                coarse = Image.fromarray(
                    random.integers(256, size=(8 * len(kind),) * 2, dtype="u1")
                )
                coarse.resize((round((PIXELS * scale) ** 0.5),) * 2).save(stem.with_suffix(".png"))
                continue
            if task == "scenes":  # larger at the same density, so that it has more voxels too
                points = make_room(round(ROOM_POINTS * scale), random)
                positions = points.positions * scale**0.5
            else:
                points = make_furniture(kind, random).sample(round(POINTS * scale), random)
                positions = points.positions
            columns = dict(zip("xyz", positions.T.astype("f4"), strict=True))
            columns |= {} if task == "classes" else {"label": points.fields["labels"].astype("i4")}
            write_ply(stem.with_suffix(".ply"), columns, None)


def command(*arguments: str) -> Callable[[], None]:
    def run() -> None:
        if cli.run(list(arguments)):
            raise RuntimeError(f"pcbench {' '.join(arguments)} failed")

    return run


def time_stages(task: str, model: str, scale: float, home: Path) -> list[float]:
    os.environ["PCBENCH_CACHE"] = str(home / "cache")
    root, folder = home / "data", home / "run"
    write_files(task, scale, root)
    kind = {"parts": "part_segmentation", "scenes": "scene_segmentation"}.get(
        task, "classification"
    )
    keys = {"root": root, "task": kind, "val_fraction": 0}
    if task in ("classes", "parts"):
        keys |= {"num_points": round(POINTS * scale), "batch_size": 8}
    load = partial(pcbench.load_data, "folder", **keys)
    typed = [f"data.{key}={value}" for key, value in keys.items()]
    typed += [f"model={model}", "trainer.max_epochs=1", "sweep=none", "logger=none"]
    times = [seconds_of(load)]
    times.append(seconds_of(command("train", "data=folder", *typed, f"hydra.run.dir={folder}")))
    run, trained, data = pcbench.Run(folder), pcbench.load(folder).to(DEVICE), load()
    times.append(run.history[0]["train/seconds"])
    evaluator, turn = pcbench.Evaluator(trained, data.problem), {"rotation": Rotation(level=45)}
    shutil.rmtree(home / "cache/features", ignore_errors=True)
    times.append(seconds_of(lambda: evaluator.metrics(data.test)))
    times.append(seconds_of(lambda: evaluator.evaluate(data.test, turn)))
    (folder / "figures/confusion.png").unlink()
    times.append(seconds_of(lambda: (write_figures(run, []), write_report(run))))
    levels = "sweep=rotation", "sweep.axes.rotation.levels=[0,90]", "logger=none"
    shutil.rmtree(home / "cache/features", ignore_errors=True)
    for work in (
        command("eval", f"run={folder}", *levels),
        command("compare", f"runs={folder}"),
        command("predict", f"run={folder}", f"input={root}/test", f"output={home}/out"),
    ):
        times.append(seconds_of(work))
    return [*times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9]


def time_start_up() -> None:
    lines = {
        "pcbench --help": "from pcbench import cli; cli.run([])",
        "pcbench train --help": "from pcbench import cli; cli.run(['train', '--help'])",
        "import for pcbench.Run": "from pcbench import Run",
        "import for pcbench.load": "from pcbench import load",
        "imports of a network's train": "import pcbench.commands.train, pcbench.training.trainer",
        **{f"imports of {name}": f"import pcbench.commands.{name}" for name in cli.COMMANDS},
    }
    rows = []
    for name, code in lines.items():
        best = min((run_python("-c", code) for _ in range(3)), key=lambda done: done.seconds)
        rows.append([name, f"{best.seconds:.2f}"])
    show("Start-up, best of 3", ["", "seconds"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="models or tasks")
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--case", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        with TemporaryDirectory() as home, redirect_stdout(None):
            sizes = 0.125, *options.scales
            rows = [time_stages(*options.case, size, Path(home, str(size))) for size in sizes]
        print(json.dumps(rows[1:]))
        return
    if not options.only:
        time_start_up()
    for task, models in TASKS.items():
        rows = []
        for model in models:
            if not options.only or {task, model} & set(options.only):
                case = "--case", task, model, "--scales", *options.scales
                found = json.loads(run_python("-m", __spec__.name, *case).output)
                for scale, figures in zip(options.scales, found, strict=True):
                    rows.append([model, f"{scale:g}×", *(f"{figure:.2f}" for figure in figures)])
                    print(task, *rows[-1], file=sys.stderr)
        if rows:
            show(f"{task}: seconds", ["model", "size", *STAGES, "GB"], rows, names=2)


if __name__ == "__main__":
    main()
