"""Predictions as the ScanNet and SemanticKITTI benchmark servers take them."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pcbench.runs.files import replacing, write_text


def write_scannet(path: Path, ids: np.ndarray) -> None:
    """One NYU40 id a line for each vertex `(n,)`. Unlabelled (-1) becomes 0, as in the release."""
    write_text(path, "".join(f"{value}\n" for value in np.maximum(ids, 0).tolist()))


class KittiSubmission:
    """An open SemanticKITTI archive; `kitti_submission` makes one."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._folders: set[str] = set()

    def add(self, sequence: str | int, name: str, raw_ids: np.ndarray) -> None:
        """The raw ids `(n,)` of the scan `name`, such as `000000`. Unlabelled (-1) becomes 0."""
        home = f"sequences/{sequence:0>2}"
        for folder in ("sequences", home, f"{home}/predictions"):
            if folder not in self._folders:  # the server's validator looks for these entries
                self._archive.mkdir(folder)
                self._folders.add(folder)
        content = np.maximum(raw_ids, 0).astype("<u4").tobytes()
        self._archive.writestr(f"{home}/predictions/{Path(name).stem}.label", content)


@contextmanager
def kitti_submission(path: Path) -> Iterator[KittiSubmission]:
    """A zip file to `add` scans to. It appears only when the block ends without an error."""
    with replacing(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        yield KittiSubmission(archive)
