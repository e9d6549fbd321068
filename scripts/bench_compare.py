"""`pcbench compare` over many runs.

    python -m scripts.bench_compare [--run RUN] [--runs 200]

It compares copies of one run, each under another seed or learning rate.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import yaml

import pcbench
from scripts.harness import run_python, show


def copy_as(run: pcbench.Run, folder: Path, recipe: int, seed: int) -> None:
    unread = shutil.ignore_patterns(
        "checkpoints", "figures", "wandb", "report.html", "examples.json"
    )
    shutil.copytree(run.path, folder, ignore=unread)
    rate = 0.001 * (recipe + 1)
    config = run.config | {"seed": seed, "recipe": run.config["recipe"] | {"lr": rate}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    pcbench.Run(folder).update(overrides=[f"recipe.lr={rate}", f"seed={seed}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", help="the run to copy; without it, the demo is trained")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        source = options.run or f"{scratch}/demo"
        if not options.run:
            demo = ["experiment=demo", "logger=none", f"hydra.run.dir={source}"]
            run_python("-m", "pcbench", "train", *demo)
        run = pcbench.Run(source)
        for seeds in (5, 1):
            study = Path(scratch) / f"study{seeds}"
            for index in range(options.runs):
                copy_as(run, study / str(index), *divmod(index, seeds))
            seconds = run_python("-m", "pcbench", "compare", f"runs={study}").seconds
            rows.append([f"{options.runs // seeds} configs × {seeds} seeds", f"{seconds:.1f}"])
        title = f"compare, on runs of {run.metrics['test/n']:,} test clouds"
    show(title, ["runs", "seconds"], rows)


if __name__ == "__main__":
    main()
