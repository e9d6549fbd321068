"""Reading files: OFF meshes against torch-pointcloud, and binary formats against their libraries.

    python -m scripts.bench_readers [--meshes FOLDER] [--points 1000000]

Times are CPU time on one core, the least of several passes, with the files in the page cache.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import laspy
import numpy as np
import torch
import trimesh
from pypcd4 import Encoding, PointCloud

from pcbench.io.las import new_las
from pcbench.io.mesh import read_off
from pcbench.io.ply import write_ply
from pcbench.io.scans import read_scan
from scripts.harness import show

SAMPLES = 10_000


def least_seconds(works: list[Callable[[], object]], passes: int) -> list[float]:
    """The sides take turns, so that a busy moment falls on each alike."""
    times = np.empty((passes, len(works)))
    for turn, side in np.ndindex(times.shape):
        started = time.process_time()
        works[side]()
        times[turn, side] = time.process_time() - started
    return times.min(axis=0).tolist()


def time_meshes(paths: list[Path]) -> None:
    from torch_pointcloud.datasets.modelnet import load_off
    from torch_pointcloud.transforms.sampling import random_sample_face_vertices

    def ours() -> None:
        for path in paths:
            read_off(path).sample(SAMPLES, np.random.default_rng(0))

    def theirs() -> None:
        for path in paths:
            vertices, faces = map(torch.from_numpy, load_off(path))
            random_sample_face_vertices(vertices.float(), faces, SAMPLES, return_normals=True)

    own, peer = least_seconds([ours, theirs], 5)
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    rows = [
        [name, f"{seconds:.2f}", f"{megabytes / seconds:.1f}", f"{peer / seconds:.1f}×"]
        for name, seconds in (("pcbench", own), ("torch-pointcloud", peer))
    ]
    title = f"Reading {len(paths)} OFF meshes ({megabytes:.1f} MB), with {SAMPLES:,} points of each"
    show(title, ["reader", "seconds", "MB/s", "speed"], rows)


def write_clouds(folder: Path, count: int) -> None:
    """Positions with one more field, colours or intensities, as each format usually has."""
    random = np.random.default_rng(0)
    table = random.uniform(0, 1, (count, 4)).astype(np.float32)
    colors = random.integers(0, 256, (3, count), np.uint8)
    names = ("x", "y", "z", "red", "green", "blue")
    write_ply(folder / "points.ply", dict(zip(names, [*table.T[:3], *colors], strict=True)))
    sphere = trimesh.creation.icosphere(7)
    sphere.export(folder / "mesh.ply")
    sphere.export(folder / "mesh.stl")
    cloud = PointCloud.from_xyzi_points(table)
    cloud.save(folder / "binary.pcd", Encoding.BINARY)
    PointCloud.from_xyzi_points(table.round(2)).save(
        folder / "compressed.pcd", Encoding.BINARY_COMPRESSED
    )
    for name in ("points.las", "points.laz"):
        new_las(table[:, :3], {"intensity": table[:, 3:]}).write(folder / name)
    np.save(folder / "points.npy", table[:, :3])
    np.savez(folder / "points.npz", points=table[:, :3])
    table.tofile(folder / "points.bin")


def las_arrays(path: Path) -> object:
    las = laspy.read(path)
    return las.xyz, las.intensity


LIBRARIES: dict[str, tuple[str, Callable[[Path], object]]] = {
    ".ply": ("trimesh.load", partial(trimesh.load, process=False)),
    ".stl": ("trimesh.load", partial(trimesh.load, process=False)),
    ".pcd": ("PointCloud.from_path().numpy()", lambda path: PointCloud.from_path(path).numpy()),
    ".las": ("laspy.read().xyz", las_arrays),
    ".laz": ("laspy.read().xyz", las_arrays),
    ".npy": ("numpy.load", np.load),
    ".npz": ("numpy.load", lambda path: np.load(path)["points"]),
    ".bin": ("numpy.fromfile", partial(np.fromfile, dtype=np.float32)),
}


def time_clouds(paths: list[Path], count: int) -> None:
    rows = []
    for path in paths:
        call, library = LIBRARIES[path.suffix]
        own, bare = least_seconds([partial(read_scan, path), partial(library, path)], 21)
        rows.append([path.name, call, f"{1e3 * own:.1f}", f"{1e3 * bare:.1f}", f"{own / bare:.2f}"])
    columns = ["file", "library call", "pcbench, ms", "library, ms", "ratio"]
    show(f"Reading {count:,} points, or a sphere of 327,680 faces", columns, rows, names=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="a folder of OFF files, beside the spheres")
    parser.add_argument("--points", type=int, default=1_000_000)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_clouds(folder, options.points)
        time_clouds(sorted(folder.iterdir()), options.points)
        for level in range(3, 7):
            trimesh.creation.icosphere(level).export(folder / f"sphere{level}.off")
        for home in filter(None, (folder, options.meshes)):
            time_meshes(sorted(home.rglob("*.off")))


if __name__ == "__main__":
    main()
