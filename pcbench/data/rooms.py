"""Generated rooms with colour and normals: scenes that need no download."""

from functools import partial

import numpy as np
from pydantic import PositiveInt

from pcbench.data.furniture import Builder, make_furniture
from pcbench.data.source import Catalogue, Sample, SceneSource, sample_random
from pcbench.io.mesh import Mesh
from pcbench.io.points import Points

_USUAL_COLORS = {
    "floor": (0.55, 0.45, 0.35),
    "wall": (0.75, 0.75, 0.7),
    "chair": (0.3, 0.4, 0.55),
    "table": (0.5, 0.35, 0.25),
    "sofa": (0.55, 0.3, 0.35),
    "lamp": (0.7, 0.65, 0.4),
}
CLASSES = tuple(_USUAL_COLORS)
_COLOR_SPREAD = 0.15  # between objects, so that colour hints at a class and does not settle it


class Rooms(SceneSource):
    name: str = "rooms"
    num_points: PositiveInt | None = 6000
    train_rooms: PositiveInt = 26
    test_rooms: PositiveInt = 4
    room_points: PositiveInt = 20_000

    def catalogue(self) -> Catalogue:
        problem = self.scene_problem(CLASSES, range(len(CLASSES)))
        readers = [
            partial(self._generate, f"{split}/room_{index:04d}", split, problem.classes)
            for split, count in (("train", self.train_rooms), ("test", self.test_rooms))
            for index in range(count)
        ]
        return Catalogue(problem, readers)

    def _generate(self, name: str, split: str, classes: tuple[str, ...]) -> list[Sample]:
        room = make_room(self.room_points, sample_random(self.seed, name))
        room.fields["labels"] = self.new_ids(CLASSES, classes)[room.fields["labels"]]
        return [Sample(name, split, 0, room)]


def make_room(count: int, random: np.random.Generator) -> Points:
    """A floor, low walls, and a piece of furniture in each quarter; in metres, z up."""
    width, depth = random.uniform(3.0, 3.8, 2)
    pieces = [("floor", _slab((width, depth, 0), (0, 0, 0), random))]
    for side in (-0.5, 0.5):
        pieces.append(("wall", _slab((0, depth, 1.0), (side * width, 0, 0), random)))
        pieces.append(("wall", _slab((width, 0, 1.0), (0, side * depth, 0), random)))
    for quarter, kind in enumerate(random.permutation(CLASSES[2:]).tolist()):
        mesh, angle = make_furniture(kind, random), random.uniform(0, 2 * np.pi)
        cos, sin = np.cos(angle), np.sin(angle)
        vertices = mesh.vertices @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        vertices *= min(1, 0.75 / np.abs(vertices[:, :2]).max())
        vertices[:, :2] += (quarter % 2 - 0.5) * width / 2, (quarter // 2 - 0.5) * depth / 2
        pieces.append((kind, Mesh(vertices, mesh.triangles)))

    kinds, meshes = zip(*pieces, strict=True)
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    points = Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([m.triangles + start for m, start in zip(meshes, starts, strict=False)]),
        np.repeat(np.arange(len(meshes)), [len(mesh.triangles) for mesh in meshes]),
    ).sample(count, random)
    piece = points.fields["labels"]
    paints = random.normal([_USUAL_COLORS[kind] for kind in kinds], _COLOR_SPREAD)
    fields = {
        "colors": random.normal(paints[piece], 0.03).clip(0, 1),
        "normals": points.fields["normals"],
        "labels": np.array([CLASSES.index(kind) for kind in kinds])[piece],
    }
    return Points(random.normal(points.positions, 0.003), fields)


def _slab(size: tuple[float, ...], foot: tuple[float, ...], random: np.random.Generator) -> Mesh:
    """The face of a flat box that looks into the room."""
    builder = Builder(["slab"], random)
    builder.box("slab", size, foot)
    mesh = builder.mesh()
    first, second, third = mesh.vertices[mesh.triangles.T]
    inward = np.einsum("ij,ij->i", np.cross(second - first, third - first), (0, 0, 0.5) - first)
    return Mesh(mesh.vertices, mesh.triangles[inward > 0])
