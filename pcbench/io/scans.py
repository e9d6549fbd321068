"""One reader for every point-cloud and mesh file, by its suffix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.arrays import read_bin_points, read_npy_points, read_npz_points
from pcbench.io.columns import (
    NORMAL,
    RGB,
    UNNAMED,
    XYZ,
    Contents,
    plain_name,
    roles,
    side_by_side,
    stacked,
    to_label_ids,
    to_unit_range,
)
from pcbench.io.las import read_las
from pcbench.io.limits import checked_size, require_count
from pcbench.io.mesh import Mesh, read_off_contents
from pcbench.io.pcd import read_pcd
from pcbench.io.ply import read_ply
from pcbench.io.points import Points
from pcbench.io.solids import read_obj, read_stl
from pcbench.io.tables import read_text_points

_SELF_DESCRIBING: dict[str, Callable[[Path], Contents]] = {
    ".ply": read_ply,
    ".pcd": read_pcd,
    ".las": read_las,
    ".laz": read_las,
    ".off": read_off_contents,
    ".obj": read_obj,
    ".stl": read_stl,
}
_TABLES: dict[str, Callable[[Path, Sequence[str] | None], Contents]] = {
    ".npy": read_npy_points,
    ".npz": read_npz_points,
    ".bin": read_bin_points,
    **dict.fromkeys((".xyz", ".pts", ".txt", ".csv"), read_text_points),
}
SUFFIXES = (*_SELF_DESCRIBING, *_TABLES)


@dataclass(frozen=True, eq=False)
class Scan:
    """A file of n points."""

    path: Path
    points: Points
    """Every row in the file's order and precision, those without a return (NaN) too.

    Its fields, where the file has them: `colors` `(n, 3)` and `intensity` `(n, 1)` in 0..1,
    `normals` `(n, 3)`, and `labels` `(n,)`, the file's own ids.
    """
    contents: Contents
    """The file's own columns, faces and header."""
    scales: dict[str, int]
    """For `colors` and `intensity`, the file's value that was taken for 1."""

    @cached_property
    def valid(self) -> np.ndarray:
        """`(n,)`: the rows whose coordinates are finite."""
        finite = np.isfinite(self.points.positions)
        return finite[:, 0] & finite[:, 1] & finite[:, 2]

    @cached_property
    def mesh(self) -> Mesh | None:
        """All n vertices, and the faces between valid ones; None for a file without faces."""
        triangles = self.contents.triangles
        if triangles is None:
            return None
        if not self.valid.all():
            triangles = triangles[self.valid[triangles].all(axis=1)]
        fields = {name: values for name, values in self.points.fields.items() if name != "normals"}
        vertices = self.points.positions.astype(np.float64, copy=False)
        return Mesh(vertices, triangles, vertex_fields=fields) if len(triangles) else None

    @property
    def unnamed(self) -> list[str]:
        """The columns of a table without a header whose meaning its values do not tell."""
        return [name for name in self.contents.columns if name.startswith(UNNAMED)]

    def surface(self, count: int, random: np.random.Generator) -> Points:
        """`count` points drawn by area from a mesh; of a cloud, all valid points."""
        return self.mesh.sample(count, random, self.path) if self.mesh else self.vertices()

    def vertices(self) -> Points:
        """The valid rows. A mesh without normals gets them from its faces."""
        points = self.points
        if self.mesh and "normals" not in points.fields:
            normals = self.mesh.vertex_normals()
            points = Points(points.positions, points.fields | {"normals": normals})
        return points if self.valid.all() else points[self.valid]


def read_scan(
    path: Path, columns: Sequence[str] | None = None, label_field: str | None = None
) -> Scan:
    """Read a file whole, or refuse it. It has at least one valid point.

    `columns` names those of a table without a header. `label_field` is the column that holds the
    labels, where it is not called `label`, `class`, `classification` or the like.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path}: is of no known point-cloud format. Use one of {', '.join(SUFFIXES)}."
        )
    if checked_size(path) == 0:
        raise InputError(f"{path}: is empty. Replace or remove it.")
    try:
        found = (
            _TABLES[suffix](path, columns) if suffix in _TABLES else _SELF_DESCRIBING[suffix](path)
        )
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    scan = _interpreted(path, found, label_field)
    count, triangles = len(scan.points), found.triangles
    require_count(count, path)
    if not (np.isfinite(scan.points.positions[0]).all() or scan.valid.any()):
        raise InputError(f"{path}: none of its {count:,} points is finite. Replace or remove it.")
    if triangles is not None and not 0 <= triangles.min() <= triangles.max() < count:
        raise InputError(
            f"{path}: a face uses a vertex outside the {count:,} that it has. Repair or replace it."
        )
    return scan


def _interpreted(path: Path, contents: Contents, label_field: str | None) -> Scan:
    columns, played = contents.columns, roles(contents.columns)

    def pick(*wanted: str) -> list[np.ndarray]:
        return [columns[played[role]] for role in wanted] if set(wanted) <= set(played) else []

    axes = pick(*XYZ)
    if columns and not axes:
        raise InputError(
            f"{path}: has no columns x, y and z, only {', '.join(columns)}. Export them too."
        )
    if not axes or len(axes[0]) == 0:
        raise InputError(f"{path}: holds no points. Replace or remove it.")
    single = all(axis.dtype.kind == "f" and axis.itemsize <= 4 for axis in axes)
    positions = side_by_side(axes, np.float32 if single else np.float64)
    fields, scales = {}, {}
    for name, parts in (("colors", pick(*RGB)), ("intensity", pick("intensity"))):
        # A LAS point format has room for these, whether or not anything was measured.
        if parts and (contents.las is None or any(part.any() for part in parts)):
            fields[name], scales[name] = to_unit_range(parts)
    if parts := pick(*NORMAL):
        fields["normals"] = stacked(parts, np.float32)
        if not np.isfinite(fields["normals"]).all():
            np.nan_to_num(fields["normals"], copy=False, posinf=0, neginf=0)
    if (labels := _labels(contents, played, label_field)) is not None:
        fields["labels"] = labels
    return Scan(path, Points(positions, fields), contents, scales)


def _labels(contents: Contents, played: dict[str, str], field: str | None) -> np.ndarray | None:
    if field is not None:
        named = [name for name in contents.columns if plain_name(name) == plain_name(field)]
        return to_label_ids(contents.columns[named[0]]) if named else None
    if "label" not in played:
        return None
    labels = contents.columns[played["label"]]
    never_classified = played["label"] == "classification" and contents.las and not labels.any()
    return None if never_classified else to_label_ids(labels)
