"""Prepared data: every cloud of a dataset, normalised and packed into memory-mapped files."""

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
from pcbench.data.source import Catalogue, DataSource, Sample, sample_random
from pcbench.errors import InputError
from pcbench.io.points import Points
from pcbench.settings import digest

PREPARATION_VERSION = 1  # raise it when a reader or a generator gives other points
_TEXT_BYTES_WORTH_WORKERS = 32 << 20  # parsing less is quicker than starting processes


def cache_root() -> Path:
    chosen = os.environ.get("PCBENCH_CACHE") or platformdirs.user_cache_dir("pcbench")
    return Path(chosen).expanduser()


@dataclass(frozen=True)
class Store:
    """S prepared clouds with T points in all."""

    names: list[str]
    splits: np.ndarray
    """`(S,)` strings."""
    labels: np.ndarray
    """`(S,)`."""
    offsets: np.ndarray
    """`(S + 1,)`."""
    columns: dict[str, np.ndarray]
    """`(T, ...)`: the positions, and each field that all clouds have."""
    fingerprint: str
    """A hash of the content, the same wherever the files lie."""

    @classmethod
    def open(cls, folder: Path) -> "Store":
        index = json.loads((folder / "index.json").read_text(encoding="utf-8"))
        offsets = np.cumsum([0, *index["sizes"]])
        columns: dict[str, np.ndarray] = {
            name: np.memmap(folder / f"{name}.bin", dtype, "r", shape=(int(offsets[-1]), *shape))
            for name, (dtype, shape) in index["columns"].items()
        }
        splits, labels = np.array(index["splits"]), np.array(index["labels"], dtype=np.int64)
        return cls(index["names"], splits, labels, offsets, columns, index["fingerprint"])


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
                if path.suffix not in (".npy", ".h5")
            )
            samples = _read(source, catalogue, parallel=text_bytes > _TEXT_BYTES_WORTH_WORKERS)
            _write(samples, partial)
            partial.rename(folder)
        return Store.open(folder)


def _read(source: DataSource, catalogue: Catalogue, parallel: bool) -> Iterator[Sample]:
    from joblib import Parallel, delayed

    seed = source.seed if catalogue.shuffle else None
    jobs = (delayed(_read_some)(reader, seed) for reader in catalogue.readers)
    results = Parallel(n_jobs=-1 if parallel else 1, return_as="generator")(jobs)
    for samples in track(results, f"Preparing {source.name}", len(catalogue.readers)):
        yield from samples


def _read_some(reader: Callable[[], Sequence[Sample]], shuffle_seed: int | None) -> list[Sample]:
    samples = []
    for sample in reader():
        points = sample.points
        if shuffle_seed is not None:
            points = points[sample_random(shuffle_seed, sample.name).permutation(len(points))]
        samples.append(replace(sample, points=_normalised(points)))
    return samples


def _normalised(points: Points) -> Points:
    """Centred on the centroid and scaled into the unit sphere, in float64 until then."""
    positions = points.positions.astype(np.float64)
    positions -= np.einsum("ij->j", positions) / len(positions)
    positions /= np.sqrt(np.einsum("ij,ij->i", positions, positions).max()) or 1.0
    fields = {
        name: values.astype(np.float32 if values.ndim > 1 else np.int32)
        for name, values in points.fields.items()
    }
    return Points(positions.astype(np.float32), fields)


def _write(samples: Iterable[Sample], folder: Path) -> None:
    rows: list[tuple[str, str, int, int]] = []
    columns: dict[str, tuple[str, tuple[int, ...]]] = {}
    content = hashlib.sha256()
    with ExitStack() as stack:
        files = {}
        for sample in samples:
            arrays = {"positions": sample.points.positions, **sample.points.fields}
            if not rows:
                columns = {name: (a.dtype.name, a.shape[1:]) for name, a in arrays.items()}
                files = {n: stack.enter_context((folder / f"{n}.bin").open("wb")) for n in arrays}
            columns = {name: kind for name, kind in columns.items() if name in arrays}
            for name in columns:
                raw = arrays[name].tobytes()
                files[name].write(raw)
                content.update(raw)
            rows.append((sample.name, sample.split, sample.label, len(sample.points)))
    if not rows:
        raise InputError("data.root holds no clouds of these classes. Check it and data.classes.")
    index = dict(zip(("names", "splits", "labels", "sizes"), zip(*rows, strict=True), strict=True))
    text = json.dumps(
        index | {"columns": columns, "fingerprint": digest(rows, content.hexdigest())}
    )
    (folder / "index.json").write_text(text, encoding="utf-8")
