"""ScanNet v2 (Dai et al., 2017) in its 20 benchmark classes: raw scans, or Pointcept's layout."""

import csv
import json
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from pcbench.data import pointcept
from pcbench.data.labelling import note_missing_returns, to_classes, with_labels
from pcbench.data.notes import note
from pcbench.data.source import Catalogue, Root, Sample, SceneSource, require_folder, visible
from pcbench.errors import InputError
from pcbench.io.scans import read_scan
from pcbench.io.text import read_names, read_text
from pcbench.problem import IGNORED, Problem

NYU40_IDS = {
    "wall": 1, "floor": 2, "cabinet": 3, "bed": 4, "chair": 5, "sofa": 6, "table": 7, "door": 8,
    "window": 9, "bookshelf": 10, "picture": 11, "counter": 12, "desk": 14, "curtain": 16,
    "refrigerator": 24, "shower curtain": 28, "toilet": 33, "sink": 34, "bathtub": 36,
    "otherfurniture": 39,
}  # fmt: skip
_SPLITS = ("train", "val")
_MESHES = (".ply", ".labels.ply")
_SEGMENTS = ("_vh_clean_2.0.010000.segs.json", ".aggregation.json")
_LABEL_TABLE = "scannetv2-labels.combined.tsv"


class ScanNet(SceneSource):
    name: str = "scannet"
    root: Root
    metadata: Root | None = None
    """The folder with the split lists and the label table, if they are not beside the scans."""

    def catalogue(self) -> Catalogue:
        root = require_folder(self.root)
        problem = self.scene_problem(list(NYU40_IDS), list(NYU40_IDS.values()))
        scenes = [
            (split, folder)
            for split in _SPLITS
            for folder in (visible(root / split) if (root / split).is_dir() else ())
            if folder.is_dir()
        ]
        if not any(pointcept.is_scene(folder) for _, folder in scenes):
            return self._raw(root / "scans" if (root / "scans").is_dir() else root, problem)
        ids = self.new_ids(list(NYU40_IDS), problem.classes)
        readers = [
            partial(pointcept.read_scene, folder.name, split, folder, "segment20", ids)
            for split, folder in scenes
        ]
        files = [
            path for _, folder in scenes for path in pointcept.scene_files(folder, "segment20")
        ]
        return Catalogue(problem, readers, files, scored="val")

    def _raw(self, scans: Path, problem: Problem) -> Catalogue:
        if not any(scans.glob("scene*/*_vh_clean_2.ply")):
            raise InputError(
                f"data.root: {self.root} holds no ScanNet data. Point it at the folder with "
                "scans/SCENE/SCENE_vh_clean_2.ply, or with Pointcept's {train,val}/SCENE/coord.npy."
            )
        classes = dict.fromkeys(range(41), IGNORED)
        classes |= {nyu40: index for index, nyu40 in enumerate(problem.label_ids)}
        readers, files = [], []
        for split in _SPLITS:
            listing = self._metadata(scans, f"scannetv2_{split}.txt")
            listed = sorted(set(read_names(listing)))
            present = [scene for scene in listed if (scans / scene).is_dir()]
            if len(present) < len(listed):
                note(f"{listing}: {len(present)} of its {len(listed)} scenes are in {scans}.")
            files.append(listing)
            for scene in present:
                mesh, labels = (scans / scene / f"{scene}_vh_clean_2{end}" for end in _MESHES)
                paths = [mesh, labels]
                segments = [mesh.with_name(f"{scene}{end}") for end in _SEGMENTS]
                if not labels.is_file() and all(path.is_file() for path in segments):
                    paths = [mesh, *segments, self._metadata(scans, _LABEL_TABLE)]
                readers.append(partial(_read_scene, scene, split, paths, classes))
                files += [path for path in paths if path.is_file()]
        return Catalogue(problem, readers, files, scored="val")

    def _metadata(self, scans: Path, name: str) -> Path:
        homes = [self.metadata] if self.metadata else [scans, scans.parent]
        for path in (home / inner / name for home in homes for inner in ("", "Tasks/Benchmark")):
            if path.is_file():
                return path
        raise InputError(
            f"{homes[-1] / name}: does not exist. The split lists are in Tasks/Benchmark of "
            "ScanNet's repository, and the label table comes with the scans. Copy it there, "
            "or set data.metadata to its folder."
        )


def _read_scene(name: str, split: str, paths: list[Path], classes: dict[int, int]) -> list[Sample]:
    """`paths` are the mesh, then its labelled twin or the three files of `_segment_labels`."""
    scan = read_scan(paths[0])
    # The twin's colours are those of its labels, so it gives nothing else.
    ids = (
        read_scan(paths[1]).points.fields.get("labels")
        if len(paths) == 2
        else _segment_labels(*paths[1:])
    )
    if ids is None:
        raise InputError(f"{paths[1]}: its vertices have no label. Download it again.")
    # The benchmark ignores every id but its twenty, so one past 40 is no fault.
    labels = to_classes(np.where(ids > 40, 0, ids), classes, paths[1], "Use NYU40 ids.")
    scan = with_labels(scan, labels, paths[1])
    note_missing_returns(scan)
    return [Sample(name, split, 0, scan.vertices())]


def _segment_labels(segments: Path, aggregation: Path, table: Path) -> np.ndarray:
    """NYU40 ids `(n,)` from each vertex's segment, and each object's segments and name."""
    ids = _nyu40_ids(table, table.stat().st_mtime_ns)
    texts = read_text(segments), read_text(aggregation)
    try:
        owners, places = np.unique(json.loads(texts[0])["segIndices"], return_inverse=True)
        groups = json.loads(texts[1])["segGroups"]
        named = {part: group["label"] for group in groups for part in group["segments"]}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{segments}: it or {aggregation.name} is not whole. Download them again."
        ) from None
    return np.array([ids.get(named.get(owner, ""), 0) for owner in owners.tolist()])[places]


@lru_cache(1)
def _nyu40_ids(table: Path, modified: int) -> dict[str, int]:
    rows = csv.DictReader(read_text(table).splitlines(), delimiter="\t")
    try:
        return {row["raw_category"]: int(row["nyu40id"]) for row in rows}
    except (KeyError, ValueError, TypeError):
        raise InputError(f"{table}: lacks raw_category or nyu40id. Download it again.") from None
