"""S3DIS (Armeni et al., 2016): whole rooms in 13 classes, raw or in Pointcept's layout."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from pcbench.data import archives, pointcept
from pcbench.data.notes import note
from pcbench.data.source import Catalogue, Root, Sample, SceneSource, visible
from pcbench.errors import InputError
from pcbench.io.points import Points, require_finite
from pcbench.io.text import is_number, parse_rows, read_text

CLASSES = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door", "table", "chair", "sofa",
    "bookcase", "board", "clutter",
)  # fmt: skip
"""In PointNet's and Pointcept's order."""
_DAMAGED_ROWS = 10  # the release has one in a file at most; more is another kind of damage


class S3DIS(SceneSource):
    name: str = "s3dis"
    root: Root
    test_area: Annotated[int, Field(ge=1, le=6)] = 5

    def catalogue(self) -> Catalogue:
        root = archives.open_root(self.root, _is_area)
        problem = self.scene_problem(CLASSES, range(len(CLASSES)))
        ids = self.new_ids(CLASSES, problem.classes)
        readers, files = [], []
        for area in filter(_is_area, visible(root)):
            split = "test" if area.name == f"Area_{self.test_area}" else "train"
            for room in filter(Path.is_dir, visible(area)):
                name = f"{area.name}/{room.name}"
                if pointcept.is_scene(room):
                    readers.append(partial(pointcept.read_scene, name, split, room, "segment", ids))
                    files += pointcept.scene_files(room, "segment")
                else:
                    objects = _objects(room / "Annotations")
                    readers.append(partial(_read_room, name, split, room, objects, ids))
                    files += objects
        if not readers:
            raise InputError(
                f"data.root: {root} holds no S3DIS data. Point it at the folder with "
                "Area_N/ROOM/Annotations, or with Pointcept's Area_N/ROOM/coord.npy."
            )
        return Catalogue(problem, readers, files)


def _is_area(folder: Path) -> bool:
    return folder.is_dir() and bool(re.fullmatch(r"Area_\d", folder.name))


def _objects(folder: Path) -> list[Path]:
    """Without `wall_3 (1).txt`, a copy that slipped into the release."""
    paths = [path for path in visible(folder) if path.suffix == ".txt"] if folder.is_dir() else []
    copies = [path for path in paths if re.search(r" \(\d+\)$", path.stem)]
    copies = [path for path in copies if path.with_stem(path.stem.rpartition(" ")[0]) in paths]
    return [path for path in paths if path not in copies]


def _read_room(
    name: str, split: str, room: Path, objects: list[Path], ids: np.ndarray
) -> list[Sample]:
    if not objects:
        raise InputError(f"{room}: has neither Annotations/*.txt nor coord.npy. Unpack it again.")
    tables = [_read_object(path) for path in objects]
    kinds = [path.stem.partition("_")[0] for path in objects]
    labels = ids[[CLASSES.index(kind if kind in CLASSES else "clutter") for kind in kinds]]
    table = np.concatenate(tables)
    fields = {"colors": table[:, 3:] / 255, "labels": labels.repeat([len(t) for t in tables])}
    return [Sample(name, split, 0, Points(table[:, :3], fields))]


def _read_object(path: Path) -> np.ndarray:
    """Rows of x, y, z, r, g, b `(n, 6)`, without the few that a stray byte has spoiled."""
    lines = list(filter(str.strip, read_text(path, errors="replace").split("\n")))
    if not lines:
        raise InputError(f"{path}: holds no points. Unpack it again.")
    try:
        table = parse_rows(lines, path, columns=range(6))
    except InputError:
        sound = list(filter(_is_sound, lines))
        if len(lines) - len(sound) > _DAMAGED_ROWS or not _is_sound(lines[-1]):
            raise
        note(f"{path}: left out {len(lines) - len(sound)} of {len(lines):,} rows, as damaged.")
        table = parse_rows(sound, path)
    require_finite(table, path, "point")
    return table


def _is_sound(line: str) -> bool:
    return len(cells := line.split()) == 6 and all(map(is_number, cells))
