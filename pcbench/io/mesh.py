"""Triangle meshes: the OFF reader and sampling by area."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import NORMAL, RGB, XYZ, Contents
from pcbench.io.points import Points, require_finite
from pcbench.io.text import content_lines, parse_rows, read_text

# The counts may follow the keyword on its line, in many ModelNet40 files with no space between.
_OFF_HEADER = re.compile(r"\s*(?:ST)?(C?)(N?)OFF\s*(\d+)[ \t]+(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Mesh:
    """Vertices `(V, 3)`, triangles `(T, 3)`, and optionally a label `(T,)` on each triangle."""

    vertices: np.ndarray
    triangles: np.ndarray
    labels: np.ndarray | None = None
    vertex_fields: dict[str, np.ndarray] = field(default_factory=dict)
    """Samples blend those of shape `(V, C)`, and take `(V,)` from the nearest corner."""

    def sample(self, count: int, random: np.random.Generator, source: object = "mesh") -> Points:
        """`count` points, uniform over the surface, each with its triangle's normal and label."""
        corner, second, third = (self.vertices.take(index, axis=0) for index in self.triangles.T)
        sides = second - corner, third - corner
        normals = np.cross(*sides)
        areas = np.sqrt(np.einsum("ij,ij->i", normals, normals))
        bounds = np.cumsum(areas)
        if not 0 < bounds[-1] < np.inf:
            raise InputError(f"{source}: has no surface to sample. Replace or remove it.")
        chosen = _intervals(bounds, random.random(count) * bounds[-1])
        steps = random.random((2, count))
        steps = np.abs((steps[0] + steps[1] > 1) - steps)  # fold into the triangle
        positions = corner.take(chosen, axis=0).astype(np.float64, copy=False)
        for step, side in zip(steps, sides, strict=True):
            positions += step.repeat(3).reshape(-1, 3) * side.take(chosen, axis=0)
        normals = normals / np.where(areas > 0, areas, 1)[:, None]
        fields = {"normals": normals.take(chosen, axis=0)}
        if self.labels is not None:
            fields["labels"] = self.labels[chosen]
        for name, values in self.vertex_fields.items():
            weights = np.column_stack([1 - steps.sum(axis=0), *steps])
            corners = values[self.triangles[chosen]]
            if values.ndim == 1:
                fields[name] = corners[np.arange(count), weights.argmax(axis=1)]
            else:
                fields[name] = np.einsum("ij,ijk->ik", weights, corners)
        return Points(positions, fields, self.vertices)

    def vertex_normals(self) -> np.ndarray:
        """Unit normals `(V, 3)`, the faces' weighted by area; zero at a vertex that has no face."""
        corner, second, third = (self.vertices.take(index, axis=0) for index in self.triangles.T)
        faces, owners = np.cross(second - corner, third - corner), self.triangles.ravel()
        sums = [np.bincount(owners, axis.repeat(3), len(self.vertices)) for axis in faces.T]
        normals = np.stack(sums, axis=1)
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        return (normals / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def _intervals(bounds: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """`searchsorted(bounds, draws, "right")`, searching only in bins that a bound cuts."""
    bins = len(draws)
    cuts = np.bincount((bounds / bounds[-1] * bins).astype(np.intp))
    own = (draws / bounds[-1] * bins).astype(np.intp)
    found, unsure = cuts.cumsum().take(own), np.flatnonzero(cuts.take(own) > 0)
    found[unsure] = np.searchsorted(bounds, draws.take(unsure), side="right")
    return found


def fans(polygons: Iterable[np.ndarray]) -> np.ndarray | None:
    """Triangles `(T, 3)` from groups of polygons `(P, corners)`; None if there are none."""
    triangles = [
        group if group.shape[1] == 3 else group[:, [0, last - 1, last]]
        for group in polygons
        for last in range(2, group.shape[1])
    ]
    return np.concatenate(triangles, dtype=np.int64, casting="unsafe") if triangles else None


def read_off(path: Path) -> Mesh:
    """An OFF file as a sound mesh. Polygons are cut into triangles, and colours passed over."""
    contents = read_off_contents(path)
    if contents.triangles is None:
        raise InputError(f"{path}: has no surface to sample. Replace or remove it.")
    vertices = np.stack([contents.columns[axis] for axis in XYZ], axis=1)
    require_finite(vertices, path, "vertex")
    return Mesh(vertices, contents.triangles)


def read_off_contents(path: Path) -> Contents:
    lines = content_lines(read_text(path).replace(",", "."))
    start = 2 if lines and lines[0].strip().isalpha() else 1
    header = _OFF_HEADER.match("\n".join(lines[:start]))
    if header is None:
        raise InputError(
            f"{path}: does not start with OFF and the counts of vertices and faces. "
            "Replace or remove it."
        )
    vertex_count, face_count = int(header[3]), int(header[4])
    if vertex_count == 0:
        return Contents({})
    if len(lines) - start < vertex_count + face_count:
        raise InputError(
            f"{path}: is cut short: it announces {vertex_count} vertices and {face_count} faces "
            f"but holds {len(lines) - start} lines of them. Replace or remove it."
        )
    names = [*XYZ, *(NORMAL if header[2] else ()), *(RGB if header[1] else ())]
    names = names if len(lines[start].split()) >= len(names) else list(XYZ)
    table = parse_rows(lines[start : start + vertex_count], path, columns=range(len(names)))
    columns = dict(zip(names, table.T, strict=True))
    if face_count == 0:
        return Contents(columns)
    triangles = _triangles(lines[start + vertex_count :][:face_count], path)
    if triangles.min() < 0 or triangles.max() >= vertex_count:
        raise InputError(
            f"{path}: a face uses a vertex outside 0 to {vertex_count - 1}. Repair or replace it."
        )
    return Contents(columns, triangles)


def _triangles(lines: list[str], path: Path) -> np.ndarray:
    """A fan of triangles `(T, 3)` for each polygon line."""
    faces = parse_rows(lines, path, np.int64, columns=range(4))
    if (faces[:, 0] == 3).all():
        return faces[:, 1:]
    if faces[:, 0].min() < 3:
        raise InputError(f"{path}: a face has fewer than 3 corners. Repair or replace it.")
    pieces = [faces[:, 1:]]
    for corners in np.unique(faces[faces[:, 0] > 3, 0]):
        polygons = [lines[row] for row in np.flatnonzero(faces[:, 0] == corners)]
        if corners >= len(polygons[0].split()):
            raise InputError(f"{path}: a face lacks some of its {corners} corners. Replace it.")
        indices = parse_rows(polygons, path, np.int64, columns=range(corners + 1))
        pieces += [indices[:, [1, last - 1, last]] for last in range(4, corners + 1)]
    return np.concatenate(pieces)
