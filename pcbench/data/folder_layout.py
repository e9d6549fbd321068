"""Which files of a user's folder are samples, and the class folder and split of each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pcbench.data.notes import note
from pcbench.data.source import visible
from pcbench.errors import InputError
from pcbench.io.images import IMAGE_SUFFIXES
from pcbench.io.scans import SUFFIXES
from pcbench.settings import hash_to_int

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_LABEL_FOLDERS = ("labels", "label", "Labels", "Label", "points_label")
_LABEL_FILE = re.compile(r"(.+?)(?:\.(?:labels?|seg)|[._-]labels?\.(?:txt|csv|npy))", re.IGNORECASE)
_PAPERWORK = re.compile(r"(readme|licen[cs]e|notes?|classes|class_names)\.(txt|csv)", re.IGNORECASE)
_TEXT = (".txt", ".csv")
_COMPANIONS = ("", ".mtl", ".md", ".pdf", ".json", ".yaml", ".yml", ".db", ".ini", ".prj", ".lax")


@dataclass(frozen=True)
class Entry:
    path: Path
    name: str
    """The path below the root."""
    group: str
    """The outermost folder that is no split; empty if there is none."""
    split: str
    """Empty outside a split's folder."""
    labels: Path | None = None


@dataclass(frozen=True)
class FolderLayout:
    entries: list[Entry]
    groups: list[str]
    """The class folders, the empty ones too."""
    images: bool

    @classmethod
    def of(cls, root: Path) -> "FolderLayout":
        paths = _paths(root)
        clouds, images, labels = _by_kind(root, paths)
        # Beside clouds, images are textures or previews; beside images, text is a remark.
        are_images = len(images) > len(clouds) and all(p.suffix.lower() in _TEXT for p in clouds)
        entries = [
            Entry(path, name, *_place(name.split("/")[:-1]), _labels_of(path, labels))
            for path in (images if are_images else clouds)
            for name in [path.relative_to(root).as_posix()]
        ]
        if not entries:
            raise InputError(
                f"data.root: {root} holds no point clouds, meshes or images. "
                f"Point it at a folder of {', '.join(SUFFIXES)} or image files."
            )
        _note_passed_over(paths, set(labels.values()))
        if any(entry.group or entry.split for entry in entries):  # lists lie beside the folders
            entries = [e for e in entries if "/" in e.name or e.path.suffix.lower() not in _TEXT]
        folders = [path.relative_to(root).parts for path in paths if path.is_dir()]
        groups = {_place(list(parts))[0] for parts in folders} - {"", *_LABEL_FOLDERS}
        return cls(entries, sorted(groups | {e.group for e in entries} - {""}), are_images)


def sample_files(root: Path, images: bool) -> list[Path]:
    """Every image, or every cloud and mesh, below `root`, whatever its folders mean."""
    paths = _paths(root)
    clouds, pictures, labels = _by_kind(root, paths)
    _note_passed_over(paths, set(labels.values()))
    return pictures if images else clouds


def _paths(root: Path) -> list[Path]:
    # With data.root=., runs and predictions are written below the root.
    return list(
        _walk(root, tuple((root / own).resolve() for own in ("", "outputs", "predictions")))
    )


def _by_kind(
    root: Path, paths: list[Path]
) -> tuple[list[Path], list[Path], dict[tuple[Path, str], Path]]:
    """Clouds, images, and label files by the folder and stem of what they label."""
    files = [path for path in paths if path.is_file() and not _PAPERWORK.fullmatch(path.name)]
    labels = {key: path for path in files if (key := _labelled_stem(root, path))}
    taken = set(labels.values())
    clouds = [path for path in files if path.suffix.lower() in SUFFIXES and path not in taken]
    return clouds, [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES], labels


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Files and folders in order. Links are followed, but no folder `above` is entered."""
    for path in visible(folder):
        if not path.is_dir():
            yield path
        elif (target := path.resolve()) not in above:
            yield path
            yield from _walk(path, (*above, target))


def _note_passed_over(paths: list[Path], labels: set[Path]) -> None:
    known = (*SUFFIXES, *IMAGE_SUFFIXES, *_COMPANIONS)
    foreign = [
        p for p in paths if p.suffix.lower() not in known and p.is_file() and p not in labels
    ]
    dangling = [path for path in paths if not path.exists()]
    for kind, found in (("files of unknown formats", foreign), ("broken links", dangling)):
        if found:
            note(f"Passed over {kind}: {len(found):,}, such as {found[0]}.")


def _place(folders: list[str]) -> tuple[str, str]:
    """The group and split that a file's folders name. In `test/train`, `train` is a class."""
    for index, name in enumerate(folders[:2]):
        if split := SPLIT_NAMES.get(name.lower()):
            return next(iter(folders[:index] + folders[index + 1 :]), ""), split
    return next(iter(folders), ""), ""


def _labelled_stem(root: Path, path: Path) -> tuple[Path, str] | None:
    """For a label file, its folder and the stem of the file that it labels."""
    if named := _LABEL_FILE.fullmatch(path.name):
        return path.parent, named[1]
    among_labels = path.parent != root and path.parent.name in _LABEL_FOLDERS
    return (
        (path.parent, path.stem)
        if among_labels and path.suffix.lower() in (*_TEXT, ".npy")
        else None
    )


def _labels_of(path: Path, labels: dict[tuple[Path, str], Path]) -> Path | None:
    near = [home / name for home in path.parents[:2] for name in _LABEL_FOLDERS] if labels else []
    keys = [(folder, stem) for folder in (path.parent, *near) for stem in (path.stem, path.name)]
    return next((labels[key] for key in keys if key in labels), None)


def is_drawn(name: str) -> bool:
    """Whether a scored sample was drawn, instead of lying in a test or val folder."""
    return _place(name.split("/")[:-1])[1] not in ("test", "val")


def with_splits(entries: list[Entry], fraction: float, seed: int, by_group: bool) -> list[Entry]:
    """Every entry in a split. Where folders name no test or val split, one is drawn.

    It takes `fraction` of each group, but at least one file, and below 1 leaves one to train on.
    """
    splits = {entry.split for entry in entries}
    if len(splits) > 1 and "" in splits:
        stray = next(entry for entry in entries if not entry.split)
        raise InputError(
            f"{stray.path}: is in no train, val or test folder, while other files are. "
            "Move it into one."
        )
    if splits & {"test", "val"}:
        return entries
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.group if by_group else ""].append(entry.name)
    held: set[str] = set()
    for names in groups.values():
        names.sort(key=lambda name: hash_to_int("test", seed, name))
        held.update(names[: min(max(round(fraction * len(names)), 1), len(names) - (fraction < 1))])
    return [replace(entry, split="test" if entry.name in held else "train") for entry in entries]
