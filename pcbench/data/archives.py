"""Downloading and unpacking archives, into the cache only."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from pcbench.console import say
from pcbench.data.cache import cache_root
from pcbench.data.source import require_folder, visible
from pcbench.errors import InputError
from pcbench.settings import digest


def download(url: str, checksum: str) -> Path:
    """The unpacked content of the archive at `url`, fetched unless it is in the cache."""
    archive = cache_root() / "downloads" / url.rsplit("/", 1)[-1]
    folder = _unpacked_folder(archive, checksum)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            _fetch(url, checksum, archive)
            _unpack(archive, folder)
    return folder


def open_root(root: Path, is_content: Callable[[Path], bool]) -> Path:
    """`data.root` as a folder: unpacked if it is an archive, and without the folders that wrap it.

    `is_content` tells a lone folder that belongs to the dataset from such a wrapper.
    """
    root = _unpack_own(root) if root.is_file() else require_folder(root)
    while len(inside := visible(root)) == 1 and inside[0].is_dir() and not is_content(inside[0]):
        root = inside[0]
    return root


def _unpack_own(archive: Path) -> Path:
    stat = archive.stat()
    folder = _unpacked_folder(archive, (archive, stat.st_size, stat.st_mtime_ns))
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            _unpack(archive, folder)
    return folder


def _unpacked_folder(archive: Path, identity: object) -> Path:
    home = cache_root() / "unpacked"
    home.mkdir(parents=True, exist_ok=True)
    return home / f"{archive.stem}-{digest(identity)}"


def _fetch(url: str, checksum: str, archive: Path) -> None:
    import pooch

    remedy = f"Download it yourself and save it as {archive}, or point data.root at a copy."
    try:
        pooch.retrieve(url, checksum, archive.name, archive.parent, progressbar=True)
    except OSError as error:
        raise InputError(f"Could not download {url} ({type(error).__name__}). {remedy}") from None
    except ValueError:
        raise InputError(f"{url} did not match its checksum, {checksum}. {remedy}") from None


def _unpack(archive: Path, folder: Path) -> None:
    say(f"Unpacking {archive}")
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, partial, "zip")
        else:
            with tarfile.open(archive) as members:
                members.extractall(partial, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError):
        shutil.rmtree(partial, ignore_errors=True)
        raise InputError(
            f"{archive}: is not a whole zip or tar archive. "
            "Replace it, or point data.root at the dataset's folder."
        ) from None
    partial.rename(folder)
