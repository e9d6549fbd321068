"""ModelNet40 and ModelNet10 (Wu et al., 2015), in each layout that they are passed around in."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pydantic import PositiveInt

from pcbench.data import archives
from pcbench.data.shards import read_shard, shard_labels, split_of
from pcbench.data.source import (
    Catalogue,
    DataSource,
    Root,
    Sample,
    sample_random,
    visible,
)
from pcbench.errors import InputError
from pcbench.io.arrays import read_npy
from pcbench.io.mesh import read_off
from pcbench.io.points import Points
from pcbench.io.text import read_names, read_point_table
from pcbench.problem import Problem

# fmt: off
MODELNET40 = (
    "airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone",
    "cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard",
    "lamp", "laptop", "mantel", "monitor", "night_stand", "person", "piano", "plant", "radio",
    "range_hood", "sink", "sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand", "vase",
    "wardrobe", "xbox",
)
MODELNET10 = (
    "bathtub", "bed", "chair", "desk", "dresser", "monitor", "night_stand", "sofa", "table",
    "toilet",
)
# fmt: on
_SPLITS = ("train", "val", "test")


class ModelNet(DataSource):
    name: str = "modelnet"
    root: Root | None = None
    """A folder or an archive. Without it, `url` is downloaded."""
    mesh_points: PositiveInt = 10_000
    """How many points are sampled from each mesh."""
    url: str = "https://modelnet.cs.princeton.edu/ModelNet40.zip"
    checksum: str = "md5:79bcee68fdf02f581938ba15f4cdca51"

    def catalogue(self) -> Catalogue:
        given = self.root or archives.download(self.url, self.checksum)
        root = archives.open_root(given, lambda folder: bool(_folders(folder.parent)))
        if shards := [path for path in visible(root) if path.match("ply_data_*.h5")]:
            return self._hdf5(root, shards)
        for release in self._list_prefixes():
            if (root / f"{release}_train.txt").exists():
                return self._resampled(root, release)
        if folders := _folders(root):
            return self._per_shape(folders)
        raise InputError(
            f"data.root: {root} holds no ModelNet data. Point it at the folder with "
            "CLASS/{train,test}/*.off or *.npy, with ply_data_*.h5, or with modelnet40_train.txt."
        )

    def _list_prefixes(self) -> tuple[str, ...]:
        return "modelnet40", "modelnet10"

    def _classes(self, present: Iterable[str]) -> tuple[str, ...]:
        return self.chosen(sorted(set(present)))

    def _per_shape(self, folders: list[tuple[str, str, Path]]) -> Catalogue:
        classes = self._classes(category for category, _, _ in folders)
        shapes: dict[str, tuple[str, int, Path]] = {}
        for category, split, folder in folders:
            for path in visible(folder) if category in classes and folder.is_dir() else ():
                if path.suffix.lower() in (".off", ".npy"):  # of a pair, the mesh comes last
                    shapes[f"{category}/{split}/{path.stem}"] = split, classes.index(category), path
        readers = [partial(self._read_shape, name, *shape) for name, shape in shapes.items()]
        return Catalogue(Problem(classes=classes), readers, [path for *_, path in shapes.values()])

    def _resampled(self, root: Path, release: str) -> Catalogue:
        lists = {split: root / f"{release}_{split}.txt" for split in ("train", "test")}
        shapes = [
            (shape.rpartition("_")[0], split, shape)
            for split, path in lists.items()
            for shape in dict.fromkeys(read_names(path))
        ]
        present = {category for category, *_ in shapes if (root / category).is_dir()}
        classes = self._classes(present - {""})
        readers, files = [], list(lists.values())
        for category, split, shape in shapes:
            path = root / category / f"{shape}.txt"
            if category in classes or not category:
                if not path.is_file():
                    raise InputError(
                        f"{lists[split]}: lists '{shape}', but {path} does not exist. "
                        "Restore the file or take it off the list."
                    )
                name = f"{category}/{split}/{shape}"
                readers.append(
                    partial(self._read_shape, name, split, classes.index(category), path)
                )
                files.append(path)
        return Catalogue(Problem(classes=classes, up_axis="y"), readers, files, shuffle=False)

    def _read_shape(self, name: str, split: str, label: int, path: Path) -> list[Sample]:
        if path.suffix.lower() == ".off":
            points = read_off(path).sample(self.mesh_points, sample_random(self.seed, name), path)
        elif path.suffix.lower() == ".npy":
            points = Points.from_columns(read_npy(path), path)
        else:
            points = read_point_table(path)
        return [Sample(name, split, label, points)]

    def _hdf5(self, root: Path, shards: list[Path]) -> Catalogue:
        listed = root / "shape_names.txt"
        names = read_names(listed) if listed.exists() else list(MODELNET40)
        labels = {path: shard_labels(path, len(names)) for path in shards}
        classes = self._classes(names[label] for found in labels.values() for label in set(found))
        ids = self.new_ids(names, classes)
        readers = [partial(read_shard, path, split_of(path), ids[labels[path]]) for path in shards]
        files = [*shards, listed] if listed.exists() else shards
        return Catalogue(Problem(classes=classes, up_axis="y"), readers, files, shuffle=False)


class ModelNet10(ModelNet):
    name: str = "modelnet10"
    url: str = "https://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip"
    checksum: str = "md5:18f4c73879802c35aa6178f8e773a99e"

    def _list_prefixes(self) -> tuple[str, ...]:
        return "modelnet10", "modelnet40"

    def _classes(self, present: Iterable[str]) -> tuple[str, ...]:
        return super()._classes(name for name in present if name in MODELNET10)


def _folders(root: Path) -> list[tuple[str, str, Path]]:
    """(class, split, folder) for CLASS/SPLIT or SPLIT/CLASS folders; empty if there are none."""
    outer = [path for path in visible(root) if path.is_dir()]
    if any(path.name in _SPLITS for path in outer):
        splits = [path for path in outer if path.name in _SPLITS]
        found = [(c.name, s.name, c) for s in splits for c in visible(s) if c.is_dir()]
    elif any((path / split).is_dir() for path in outer for split in _SPLITS):
        found = [(path.name, split, path / split) for path in outer for split in _SPLITS]
    else:
        found = []
    return sorted(found)
