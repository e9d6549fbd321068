"""A folder of one's own clouds, meshes or images."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from pcbench.console import say
from pcbench.data import archives
from pcbench.data.folder_layout import SPLIT_NAMES, Entry, FolderLayout, with_splits
from pcbench.data.folder_survey import MAX_CLASSES, Glance, survey
from pcbench.data.labelling import note_missing_returns, to_classes, with_labels
from pcbench.data.notes import note
from pcbench.data.source import Catalogue, Root, Sample, SceneSource, sample_random
from pcbench.errors import InputError
from pcbench.io.images import read_image
from pcbench.io.labels import read_labels
from pcbench.io.points import Points
from pcbench.io.scans import Scan, read_scan
from pcbench.problem import IGNORED, Problem
from pcbench.settings import Task

# Objects with parts come as a few thousand points in about the unit sphere.
_OBJECT_POINTS, _OBJECT_EXTENT = 20_000, 2.5
_PROBES = 8


class Folder(SceneSource):
    name: str = "folder"
    root: Root
    task: Task | None = None
    """By default, as the folders and files suggest."""
    class_names: tuple[str, ...] | dict[int, str] | None = None
    """Of the points' labels: by id, or a list in the order of the ids."""
    ignore_labels: tuple[int, ...] = ()
    """Ids that mean "unlabelled", as negative ones always do."""
    label_field: str | None = None
    columns: tuple[str, ...] | None = None
    """Of tables and arrays that do not name theirs."""
    origin: Literal["floor", "sensor"] | None = None
    """Of scenes; by default the sensor for KITTI's `.bin` files."""
    test_fraction: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Held out where no folder is named `test` or `val`."""
    mesh_points: PositiveInt = 10_000

    def catalogue(self) -> Catalogue:
        root = archives.open_root(self.root, lambda folder: folder.name.lower() in SPLIT_NAMES)
        layout = FolderLayout.of(root)
        if self._classifies(layout):
            return self._classification(layout)
        identity = root, self.columns, self.label_field
        seen = survey(layout.entries, self._labelled, identity)
        if not seen:
            self._labelled(layout.entries[0])  # for the reason
        _note_mixed_intensities(seen)
        if (self.task or _task_of(seen.values())) == "part_segmentation":
            return self._parts(layout, seen)
        return self._scenes(layout, seen)

    def _classifies(self, layout: FolderLayout) -> bool:
        if layout.images and self.task not in (None, "classification"):
            raise InputError(f"data.task={self.task}, but images can only be classified. Drop it.")
        if self.task or layout.images or len(layout.groups) < 2:
            return self.task == "classification" or layout.images
        if self.label_field or self.class_names:
            return False
        for entry in layout.entries[:: max(len(layout.entries) // _PROBES, 1)]:
            labels = None
            with suppress(InputError):
                labels = self._labelled(entry).points.fields["labels"]
            if labels is not None and np.ptp(labels) > 0:
                raise InputError(
                    f"{entry.path}: lies in a class folder, and also has labels on its points. Set "
                    "data.task to classification, part_segmentation or scene_segmentation."
                )
        return True

    def _classification(self, layout: FolderLayout) -> Catalogue:
        if stray := [entry for entry in layout.entries if not entry.group]:
            raise InputError(f"{stray[0].path}: is in no class's folder. Move it into one.")
        if len(layout.groups) < 2:
            raise InputError(f"data.root: {self.root} has one class folder only. Add another.")
        if self.class_names:
            raise InputError("data.class_names names points' labels; folders name these classes.")
        classes = self.chosen(layout.groups)
        entries = self._split([entry for entry in layout.entries if entry.group in classes], True)
        read = _read_image if layout.images else self._read_object
        readers = [partial(read, entry, classes.index(entry.group)) for entry in entries]
        return _catalogue(Problem(classes=classes, images=layout.images), readers, entries)

    def _scenes(self, layout: FolderLayout, seen: Mapping[str, Glance]) -> Catalogue:
        names = self._names(seen)
        lidar = all(entry.path.suffix.lower() == ".bin" for entry in layout.entries)
        origin = self.origin or ("sensor" if lidar else "floor")
        problem = self.scene_problem(list(names.values()), list(names), origin=origin)
        classes = self._classes(names, problem.label_ids, 0)
        entries = self._split(layout.entries, False)
        readers = [partial(self._read_segmented, entry, 0, classes, True) for entry in entries]
        return _catalogue(problem, readers, entries)

    def _parts(self, layout: FolderLayout, seen: Mapping[str, Glance]) -> Catalogue:
        """Each class folder is a category, whose parts are the ids in its files."""
        names, entries, several = self._names(seen), layout.entries, len(layout.groups) > 1
        if several:
            if stray := [entry for entry in entries if not entry.group]:
                raise InputError(f"{stray[0].path}: is in no category's folder. Move it into one.")
            found: dict[str, set[int]] = {group: set() for group in self.chosen(layout.groups)}
            entries = [entry for entry in entries if entry.group in found]
            for entry in entries:
                found[entry.group].update(seen[entry.name].ids if entry.name in seen else ())
            parts = {group: sorted(ids & set(names)) or list(names) for group, ids in found.items()}
        else:
            ids = {name: key for key, name in names.items()}
            parts = {"object": [ids[name] for name in self.chosen(list(ids))]}
        named = {group: [names[key] for key in own] for group, own in parts.items()}
        label_ids = tuple(key for own in parts.values() for key in own)
        problem = Problem.of_parts(named, prefixed=several).model_copy(
            update={"label_ids": label_ids}
        )
        classes = [
            self._classes(names, own, problem.part_owners.index(label))
            for label, own in enumerate(parts.values())
        ]
        entries = self._split(entries, several)
        labels = [problem.categories.index(entry.group) if several else 0 for entry in entries]
        readers = [
            partial(self._read_segmented, entry, label, classes[label], False)
            for entry, label in zip(entries, labels, strict=True)
        ]
        return _catalogue(problem, readers, entries)

    def _names(self, seen: Mapping[str, Glance]) -> dict[int, str]:
        """Each label id that counts, with its name."""
        found = {key for glance in seen.values() for key in glance.ids if key >= 0}
        ids = sorted(found - set(self.ignore_labels))
        if not 0 < len(ids) <= MAX_CLASSES:
            raise InputError(
                f"data.root: its files use {f'over {MAX_CLASSES}' if ids else 'no'} label ids. "
                "Set data.label_field to the field of classes, and check data.ignore_labels."
            )
        given = self.class_names or {key: str(key) for key in ids}
        if not isinstance(given, dict):
            from_zero = 0 in found | set(self.ignore_labels) and ids[-1] < len(given)
            if len(ids) != len(given) and not from_zero:
                raise InputError(
                    f"data.class_names has {len(given)} names for the label ids {ids}. "
                    f"Give each with its id, as in data.class_names='{{{ids[0]}:{given[0]}}}'."
                )
            given = dict(
                zip(ids, given, strict=True) if len(ids) == len(given) else enumerate(given)
            )
        names = {
            key: given[key] for key in sorted(given) if key >= 0 and key not in self.ignore_labels
        }
        if not names or len(set(names.values())) < len(names):
            raise InputError("data.class_names must give each label that counts a name of its own.")
        return names

    def _classes(self, names: Iterable[int], kept: Iterable[int], first: int) -> dict[int, int]:
        """For every id that a file may use its class, those `kept` counting up from `first`."""
        ignored = dict.fromkeys([IGNORED, *self.ignore_labels, *names], IGNORED)
        return ignored | {key: index for index, key in enumerate(kept, first)}

    def _split(self, entries: list[Entry], by_group: bool) -> list[Entry]:
        return with_splits(entries, self.test_fraction, self.seed, by_group)

    def _labelled(self, entry: Entry) -> Scan:
        scan = read_scan(entry.path, self.columns, self.label_field)
        if entry.labels:
            return with_labels(scan, read_labels(entry.labels), entry.labels)
        if "labels" in scan.points.fields:
            return scan
        if scan.unnamed:
            raise InputError(
                f"{entry.path}: has no header to say what its {' and '.join(scan.unnamed)} holds. "
                "Name all its columns, as in data.columns=[x,y,z,label]."
            )
        raise InputError(
            f"{entry.path}: has no labels: no whole numbers in a field called "
            f"{self.label_field or 'label'} (it has {', '.join(scan.contents.columns)}), and no "
            f"{entry.path.stem}.labels beside it. Set data.label_field, or to classify whole "
            "files, put them in a folder for each class."
        )

    def _read_object(self, entry: Entry, label: int) -> list[Sample]:
        points = self._points(read_scan(entry.path, self.columns), entry, scene=False)
        fields = {name: values for name, values in points.fields.items() if name != "labels"}
        return [Sample(entry.name, entry.split, label, replace(points, fields=fields))]

    def _read_segmented(
        self, entry: Entry, label: int, classes: dict[int, int], scene: bool
    ) -> list[Sample]:
        scan, source = self._labelled(entry), entry.labels or entry.path
        ids = np.where(scan.valid, scan.points.fields["labels"].clip(IGNORED), IGNORED)
        remedy = "Name it in data.class_names, or list it in data.ignore_labels."
        scan = with_labels(scan, to_classes(ids, classes, source, remedy), source)
        return [Sample(entry.name, entry.split, label, self._points(scan, entry, scene))]

    def _points(self, scan: Scan, entry: Entry, scene: bool) -> Points:
        note_missing_returns(scan)
        if scene:
            return scan.vertices()
        return scan.surface(self.mesh_points, sample_random(self.seed, entry.name))


def _read_image(entry: Entry, label: int) -> list[Sample]:
    return [Sample(entry.name, entry.split, label, read_image(entry.path))]


def _catalogue(problem: Problem, readers: list[partial], entries: list[Entry]) -> Catalogue:
    files: list[Path] = [path for e in entries for path in (e.path, e.labels) if path]
    splits = {entry.split for entry in entries}
    scored = "val" if "val" in splits and "test" not in splits else "test"
    return Catalogue(problem, readers, files, scored=scored)


def _task_of(glances: Iterable[Glance]) -> Task:
    small = all(g.points <= _OBJECT_POINTS and g.extent <= _OBJECT_EXTENT for g in glances)
    taken, other = "objects with parts", "scene_segmentation"
    if not small:
        taken, other = "scenes, in metres", "part_segmentation"
    say(f"Taking these files for {taken}. If they are not, set data.task={other}.")
    return "part_segmentation" if small else "scene_segmentation"


def _note_mixed_intensities(seen: Mapping[str, Glance]) -> None:
    first = {
        g.intensity_scale: name for name, g in reversed(list(seen.items())) if g.intensity_scale
    }
    if len(first) > 1:
        scales = ", ".join(f"up to {scale} in {name}" for scale, name in first.items())
        note(f"Intensities run {scales}. Leave them out of data.features if they do not compare.")
