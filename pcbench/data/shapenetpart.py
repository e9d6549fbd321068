"""ShapeNetPart (Yi et al., 2016): the `v0`, `v0_normal` and HDF5 releases."""

import json
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from pydantic import PositiveInt

from pcbench.data import archives
from pcbench.data.shards import read_shard, shard_labels, split_of
from pcbench.data.source import Catalogue, DataSource, Root, Sample, visible
from pcbench.errors import InputError
from pcbench.io.arrays import as_labels
from pcbench.io.points import Points
from pcbench.io.text import read_table, read_text
from pcbench.problem import Problem

CATEGORIES = {
    "Airplane": ("02691156", 4),
    "Bag": ("02773838", 2),
    "Cap": ("02954340", 2),
    "Car": ("02958343", 4),
    "Chair": ("03001627", 4),
    "Earphone": ("03261776", 3),
    "Guitar": ("03467517", 3),
    "Knife": ("03624134", 2),
    "Lamp": ("03636649", 4),
    "Laptop": ("03642806", 2),
    "Motorbike": ("03790512", 6),
    "Mug": ("03797390", 2),
    "Pistol": ("03948459", 3),
    "Rocket": ("04099429", 3),
    "Skateboard": ("04225987", 3),
    "Table": ("04379243", 3),
}
"""Each category's synset and its number of parts, in the order of their ids."""
_FIRST_PART = dict(
    zip(
        CATEGORIES, accumulate((parts for _, parts in CATEGORIES.values()), initial=0), strict=False
    )
)


class ShapeNetPart(DataSource):
    name: str = "shapenetpart"
    root: Root
    num_points: PositiveInt = 2048

    def catalogue(self) -> Catalogue:
        root = archives.open_root(self.root, lambda folder: folder.name[:1].isdigit())
        if shards := [path for path in visible(root) if path.suffix == ".h5"]:
            labels = {path: shard_labels(path, len(CATEGORIES)) for path in shards}
            found = np.unique(np.concatenate(list(labels.values())))
            problem = self._problem([list(CATEGORIES)[label] for label in found])
            ids = self.new_ids(list(CATEGORIES), problem.categories)
            readers = [partial(_read_shard, path, ids[labels[path]], problem) for path in shards]
            return Catalogue(problem, readers, shards, shuffle=False)
        present = [name for name, (synset, _) in CATEGORIES.items() if (root / synset).is_dir()]
        if not present:
            raise InputError(
                f"data.root: {root} holds no ShapeNetPart data. Point it at the folder with "
                "train_test_split and the synsets, or with ply_data_*.h5."
            )
        return self._per_shape(root, self._problem(present))

    def _problem(self, present: list[str]) -> Problem:
        categories = self.chosen(present)
        parts = {name: [str(part) for part in range(CATEGORIES[name][1])] for name in categories}
        return Problem.of_parts(parts, up_axis="y")

    def _per_shape(self, root: Path, problem: Problem) -> Catalogue:
        labels = {CATEGORIES[name][0]: label for label, name in enumerate(problem.categories)}
        readers, files = [], []
        for split in ("train", "val", "test"):
            listing = root / "train_test_split" / f"shuffled_{split}_file_list.json"
            files.append(listing)
            for synset, shape in _listed_shapes(listing):
                if synset not in labels:
                    continue
                folder = root / synset
                paths = [folder / f"{shape}.txt"]
                if (folder / "points").is_dir():
                    paths = [folder / f"points/{shape}.pts", folder / f"points_label/{shape}.seg"]
                if missing := [path for path in paths if not path.is_file()]:
                    raise InputError(
                        f"{listing}: lists '{shape}', but {missing[0]} does not exist. "
                        "Restore the file or take it off the list."
                    )
                name = f"{synset}/{shape}"
                readers.append(partial(_read_shape, name, split, labels[synset], paths, problem))
                files += paths
        return Catalogue(problem, readers, files)


def _listed_shapes(path: Path) -> list[tuple[str, ...]]:
    """(synset, shape) of every entry, such as `shape_data/02691156/1a04e3`."""
    text = read_text(path)
    try:
        return sorted({(entry.split("/")[-2], entry.split("/")[-1]) for entry in json.loads(text)})
    except (ValueError, TypeError, AttributeError, IndexError):
        raise InputError(f"{path}: is not a JSON list of shape paths. Restore it.") from None


def _relabelled(
    points: Points, parts: np.ndarray, first: int, label: int, problem: Problem, source: object
) -> Points:
    """`points` with their parts, which the file counts from `first`, as the problem's classes."""
    count = problem.part_owners.count(label)
    parts = as_labels(parts, count, source, first) - first + problem.part_owners.index(label)
    return Points(points.positions, points.fields | {"labels": parts})


def _read_shape(
    name: str, split: str, label: int, paths: list[Path], problem: Problem
) -> list[Sample]:
    table = read_table(paths[0])
    if len(paths) == 1:  # position, normal, and the part's id among all 50
        table, parts, first = table[:, :-1], table[:, -1], _FIRST_PART[problem.categories[label]]
    else:
        parts, first = read_table(paths[1], min_columns=1).ravel(), 1
        if len(parts) != len(table):
            raise InputError(
                f"{paths[1]}: holds {len(parts)} labels for {len(table)} points. Replace it."
            )
    points = Points.from_columns(table, paths[0])
    return [
        Sample(name, split, label, _relabelled(points, parts, first, label, problem, paths[-1]))
    ]


def _read_shard(path: Path, labels: np.ndarray, problem: Problem) -> list[Sample]:
    samples = []
    for sample in read_shard(path, split_of(path), labels, point_labels="pid"):
        assert isinstance(sample.content, Points)
        first, parts = (
            _FIRST_PART[problem.categories[sample.label]],
            sample.content.fields["labels"],
        )
        source = f"{path} (cloud {sample.name.rpartition('/')[2]})"
        points = _relabelled(sample.content, parts, first, sample.label, problem, source)
        samples.append(replace(sample, content=points))
    return samples
