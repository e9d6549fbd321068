"""A sweep of 56 cells: `pcbench eval`, against a DataLoader loop per cell over the textbook model.

    python -m scripts.bench_sweep [--root ModelNet40] [--clouds N]

Both sides score the same weights. pcbench's time is the whole command's, with its start-up,
statistics, figures and report; the loop's is the loop alone.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.utils.data import DataLoader, Dataset

import pcbench
from scripts.harness import DEVICE, PRECISIONS, autocast, run_python, seconds_of, show
from tests import textbook


class Perturbed(Dataset):
    """Each cloud is thinned and turned as it is fetched."""

    def __init__(self, clouds: pcbench.Clouds, degrees: float, points: int) -> None:
        self.positions, self.labels = clouds.dense.numpy(), clouds.labels
        self.radians, self.points = np.radians(degrees), points
        self.random = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, torch.Tensor]:
        cloud = self.positions[index]
        cloud = cloud[self.random.permutation(len(cloud))[: self.points]]
        axis = self.random.normal(size=3)
        turn = Rotation.from_rotvec(
            axis / np.linalg.norm(axis) * self.random.uniform(0, self.radians)
        )
        return cloud @ turn.as_matrix().astype(np.float32), self.labels[index]


@torch.inference_mode()
def loop(model: textbook.PointNet, clouds: pcbench.Clouds, cells: list, precision: str) -> list:
    confusions, classes = [], model.head[1].out_features
    for cell in cells:
        counts = torch.zeros(classes**2, dtype=torch.int64)
        for batch, labels in DataLoader(Perturbed(clouds, cell["rotation"], cell["points"]), 32):
            with autocast(precision):
                said = model(batch.to(DEVICE))[0].argmax(dim=1).cpu()
            counts += torch.bincount(labels * classes + said, minlength=classes**2)
        confusions.append(counts.view(classes, classes))
    return confusions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="ModelNet40; without it, generated shapes")
    parser.add_argument("--clouds", type=int, default=2468, help="of generated shapes")
    parser.add_argument("--loop", nargs="+", default=PRECISIONS, help="the loop's precisions")
    options = parser.parse_args()
    data = ["data=modelnet", f"data.root={options.root}"]
    if not options.root:
        data = [f"data.test_per_class={round(options.clouds / 8)}", "data.mesh_points=1024"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, quiet = Path(scratch) / "run", ["logger=none"]
        short = ["trainer.max_steps=20", "sweep=none", f"hydra.run.dir={folder}"]
        # Tested at another size, so that the sweep finds none of its cells done.
        run_python("-m", "pcbench", "train", *data, *short, *quiet, "data.num_points=1000")
        grid = ["sweep=rotation_points", "sweep.axes.points.levels=[16,32,50,100,256,512,1024]"]
        grid.append("data.num_points=1024")
        times = {}
        for precision in PRECISIONS:
            settings = [f"run={folder}", f"evaluation.precision={precision}", *grid, *quiet]
            times["pcbench eval", precision] = run_python(
                "-m", "pcbench", "eval", *settings
            ).seconds
        run = pcbench.Run(folder)
        cells, test = run.sweeps[0].rows, pcbench.load_data(**run.config["data"]).test.clouds(1024)
        model = textbook.PointNet(len(run.problem.classes)).copy_weights(pcbench.load(folder))
    model.eval().to(DEVICE)
    for precision in options.loop:
        times["DataLoader loop", precision] = seconds_of(
            lambda p=precision: loop(model, test, cells, p)
        )
    rows = [
        [side, precision, f"{seconds:.1f}", f"{seconds / times['pcbench eval', precision]:.2f}"]
        for (side, precision), seconds in times.items()
    ]
    columns = ["side", "precision", "seconds", "× pcbench"]
    show(f"{len(cells)} cells of {len(test):,} clouds", columns, rows, names=2)


if __name__ == "__main__":
    main()
