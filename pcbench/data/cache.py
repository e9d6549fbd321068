"""Prepared data: every sample of a dataset, placed and packed into memory-mapped files."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock

from pcbench.console import track
from pcbench.data.placing import placed
from pcbench.data.source import Catalogue, DataSource, Sample, sample_random
from pcbench.errors import InputError
from pcbench.io.points import Points
from pcbench.problem import Problem
from pcbench.settings import digest

PREPARATION_VERSION = 3  # raise it when a reader or a generator gives other points
_TEXT_BYTES_WORTH_WORKERS = 32 << 20  # parsing less is quicker than starting processes


def cache_root() -> Path:
    chosen = os.environ.get("PCBENCH_CACHE") or platformdirs.user_cache_dir("pcbench")
    return Path(chosen).expanduser()


@dataclass(frozen=True)
class Store:
    """S prepared samples with T points or pixels in all."""

    folder: Path
    names: list[str]
    splits: np.ndarray
    """`(S,)` strings."""
    labels: np.ndarray
    """`(S,)`."""
    offsets: np.ndarray
    """`(S + 1,)`."""
    widths: list[int]
    """Of each image; empty for clouds."""
    columns: dict[str, tuple[str, list[int]]]
    """The dtype and row shape of the pixels, or of the positions and each field that all have."""
    fingerprint: str
    """A hash of the content, the same wherever the files lie."""

    @classmethod
    def open(cls, folder: Path) -> "Store":
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        splits, labels = np.array(index["splits"]), np.array(index["labels"], dtype=np.int64)
        offsets = np.cumsum([0, *index["sizes"]])
        rest = index["widths"], index["columns"], index["fingerprint"]
        return cls(folder, index["names"], splits, labels, offsets, *rest)

    def read(self, name: str, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The first `sizes` values of the samples `rows`, end to end.

        The file is mapped for this call alone, so that what has been read does not stay resident.
        """
        dtype, shape = self.columns[name]
        path, length = self.folder / f"{name}.bin", int(self.offsets[-1])
        column = np.asarray(np.memmap(path, dtype, "r", shape=(length, *shape)))
        spans = zip(self.offsets[rows].tolist(), sizes.tolist(), strict=True)
        return np.concatenate([column[start : start + size] for start, size in spans])


def prepare(source: DataSource, catalogue: Catalogue) -> Store:
    """The prepared form of `catalogue`, made once for these settings and files."""
    settings = source.model_dump(exclude=source.AFTER_PREPARATION)
    home = cache_root() / "prepared" / f"{source.name}-{digest(settings)}"
    stats = [path.stat() for path in catalogue.files]
    stamps = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
    folder = home / digest(PREPARATION_VERSION, catalogue.problem, catalogue.files, stamps)
    home.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{home}.lock"):
        if not folder.exists():
            shutil.rmtree(home, ignore_errors=True)  # made from older files, or left unfinished
            partial = home / "partial"
            partial.mkdir(parents=True)
            text_bytes = sum(
                stat.st_size
                for path, stat in zip(catalogue.files, stats, strict=True)
                if path.suffix not in (".npy", ".h5", ".bin", ".label")
            )
            samples = _read(source, catalogue, parallel=text_bytes > _TEXT_BYTES_WORTH_WORKERS)
            _write(samples, partial)
            partial.rename(folder)
        return Store.open(folder)


def _read(source: DataSource, catalogue: Catalogue, parallel: bool) -> Iterator[Sample]:
    from joblib import Parallel, delayed

    seed = source.seed if catalogue.shuffle and not catalogue.problem.scenes else None
    jobs = (delayed(_read_some)(reader, catalogue.problem, seed) for reader in catalogue.readers)
    results = Parallel(n_jobs=-1 if parallel else 1, return_as="generator")(jobs)
    for samples in track(results, f"Preparing {source.name}", len(catalogue.readers)):
        yield from samples


def _read_some(
    reader: Callable[[], Sequence[Sample]], problem: Problem, shuffle_seed: int | None
) -> list[Sample]:
    samples = []
    for sample in reader():
        content = sample.content
        if isinstance(content, Points):
            if shuffle_seed is not None:
                random = sample_random(shuffle_seed, sample.name)
                content = content[random.permutation(len(content))]
            content = placed(content, problem)
        samples.append(replace(sample, content=content))
    return samples


def _write(samples: Iterable[Sample], folder: Path) -> None:
    rows: list[tuple[str, str, int, int]] = []
    columns: dict[str, tuple[str, tuple[int, ...]]] = {}
    widths: list[int] = []
    content = hashlib.sha256()
    with ExitStack() as stack:
        files = {}
        for sample in samples:
            if isinstance(sample.content, Points):
                arrays = {"positions": sample.content.positions, **sample.content.fields}
            else:
                arrays = {"pixels": sample.content.ravel()}
                widths.append(sample.content.shape[1])
            if not rows:
                columns = {name: (a.dtype.name, a.shape[1:]) for name, a in arrays.items()}
                files = {n: stack.enter_context((folder / f"{n}.bin").open("wb")) for n in arrays}
            columns = {name: kind for name, kind in columns.items() if name in arrays}
            for name in columns:
                raw = arrays[name].tobytes()
                files[name].write(raw)
                content.update(raw)
            size = len(next(iter(arrays.values())))
            rows.append((sample.name, sample.split, sample.label, size))
    if not rows:
        raise InputError("data.root holds no clouds of these classes. Check it and data.classes.")
    index = dict(zip(("names", "splits", "labels", "sizes"), zip(*rows, strict=True), strict=True))
    fingerprint = digest(rows, content.hexdigest(), *widths)
    text = json.dumps(index | {"widths": widths, "columns": columns, "fingerprint": fingerprint})
    (folder / "index.json").write_text(text, encoding="utf-8")
