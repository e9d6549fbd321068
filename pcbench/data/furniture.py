"""Random furniture meshes, z up, with a part on every triangle.

Neighbouring kinds overlap on purpose: some stools have a back, some benches none, some tables a
drawer, and some lamps stand on a vase. A good model therefore still makes mistakes.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from pcbench.io.mesh import Mesh

_SIDES = 12  # of a turned piece
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_BOX_QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)


class Builder:
    """Collects the pieces of one object."""

    def __init__(self, parts: Sequence[str], random: np.random.Generator) -> None:
        self.parts = parts
        self.random = random
        self.between = random.uniform
        self._vertices = np.empty((0, 3))
        self._quads: list[np.ndarray] = []
        self._labels: list[int] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def box(
        self, part: str, size: Sequence[float], foot: Sequence[float], lean: float = 0.0
    ) -> None:
        """A box whose bottom is centred at `foot`, and which leans along y."""
        vertices = (_CORNERS + np.array([0, 0, 0.5])) * size
        vertices[:, 1] += lean * vertices[:, 2]
        self._add(part, vertices + foot, _BOX_QUADS)

    def turned(self, part: str, radii: Sequence[float], bottom: float, top: float) -> None:
        """A surface of revolution about z, through `radii` at even steps of height."""
        heights = np.linspace(bottom, top, len(radii))[:, None]
        ring = np.array(radii)[:, None] * np.exp(2j * np.pi * np.arange(_SIDES) / _SIDES)
        vertices = np.stack(np.broadcast_arrays(ring.real, ring.imag, heights), axis=-1)
        index = np.arange(ring.size).reshape(ring.shape)
        following = np.roll(index, -1, axis=1)
        quads = np.stack([index[:-1], following[:-1], following[1:], index[1:]], axis=-1)
        self._add(part, vertices.reshape(-1, 3), quads.reshape(-1, 4))

    def legs(self, width: float, depth: float, height: float, pedestal: float = 0.0) -> None:
        """Four legs, two panels or, with probability `pedestal`, one column."""
        thickness = self.between(0.03, 0.08)
        if self.chance(pedestal):
            self.turned("legs", [thickness] * 2, 0, height)
            self.turned("legs", [min(width, depth) * self.between(0.3, 0.5), thickness], 0, 0.05)
        elif self.chance(0.2):
            for side in (-0.5, 0.5):
                self.box("legs", (0.03, depth, height), (side * (width - 0.03), 0, 0))
        else:
            for x, y in product((-0.45, 0.45), repeat=2):
                self.box("legs", (thickness, thickness, height), (x * width, y * depth, 0))

    def mesh(self) -> Mesh:
        triangles = np.concatenate(self._quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        return Mesh(self._vertices, triangles, np.repeat(self._labels, 2))

    def _add(self, part: str, vertices: np.ndarray, quads: np.ndarray) -> None:
        self._quads.append(quads + len(self._vertices))
        self._labels += [self.parts.index(part)] * len(quads)
        self._vertices = np.concatenate([self._vertices, vertices])


def _seating(
    b: Builder, width: float, height: float, padding: float, back: float, arms: bool
) -> None:
    depth, top = b.between(0.35, 0.55) + padding, height + padding
    b.legs(width, depth, height, pedestal=0.2 if width < 0.7 else 0)
    b.box("seat", (width, depth, padding), (0, 0, height))
    thickness = 0.02 + padding / 2
    if back:
        b.box("back", (width, thickness, back), (0, depth / 2, top), lean=b.between(0, 0.3))
    rise = b.between(0.12, 0.25)
    for side in (-0.5, 0.5) if arms else ():
        b.box("arms", (thickness, depth, rise), (side * width, 0, top))


def _chair(b: Builder) -> None:
    size = b.between(0.38, 0.85), b.between(0.25, 0.6), b.between(0.03, 0.16)
    _seating(b, *size, back=b.between(0.2, 0.65), arms=b.chance(0.4))


def _stool(b: Builder) -> None:
    size = b.between(0.3, 0.55), b.between(0.35, 0.8), b.between(0.03, 0.1)
    _seating(b, *size, back=b.between(0.1, 0.35) * b.chance(0.4), arms=False)


def _bench(b: Builder) -> None:
    size = b.between(0.7, 1.9), b.between(0.25, 0.5), b.between(0.03, 0.16)
    _seating(b, *size, back=b.between(0.2, 0.5) * b.chance(0.7), arms=b.chance(0.3))


def _sofa(b: Builder) -> None:
    size = b.between(0.75, 2.2), b.between(0.05, 0.32), b.between(0.1, 0.35)
    _seating(b, *size, back=b.between(0.25, 0.55), arms=b.chance(0.8))


def _worktop(b: Builder, width: float, depth: float, height: float, drawers: bool) -> None:
    b.legs(width, depth, height, pedestal=0 if drawers else 0.2)
    b.box("top", (width, depth, b.between(0.02, 0.07)), (0, 0, height))
    if drawers:
        drop, side = height * b.between(0.15, 0.9), b.random.choice([-0.3, 0.3])
        b.box("drawers", (0.3 * width, 0.9 * depth, drop), (side * width, 0, height - drop))


def _table(b: Builder) -> None:
    _worktop(b, b.between(0.6, 1.8), b.between(0.5, 1.1), b.between(0.4, 0.8), b.chance(0.1))


def _desk(b: Builder) -> None:
    _worktop(b, b.between(1.0, 1.8), b.between(0.5, 0.8), b.between(0.65, 0.8), b.chance(0.8))


def _lamp(b: Builder) -> None:
    stem, shade, radius = b.between(0.2, 1.2), b.between(0.12, 0.35), b.between(0.08, 0.3)
    b.turned("base", [b.between(0.08, 0.2), 0.015], 0, b.between(0.02, 0.08))
    bulge = b.between(0.05, 0.2) if b.chance(0.4) else 0.015
    b.turned("stem", [0.4 * bulge, bulge, 0.7 * bulge, 0.015], 0, stem)
    b.turned("shade", [radius, radius * b.between(0.3, 1.2)], stem, stem + shade)


def _vase(b: Builder) -> None:
    height, belly, neck = b.between(0.25, 0.9), b.between(0.06, 0.3), b.between(0.02, 0.1)
    foot = belly * b.between(0.3, 0.9)
    b.turned("body", [0, foot], 0, 0.01)
    b.turned("body", [foot, belly, belly * b.between(0.5, 1.0), neck], 0.01, height)
    b.turned("neck", [neck, neck * b.between(0.8, 3)], height, height + b.between(0.05, 0.35))


KINDS: dict[str, tuple[Callable[[Builder], None], tuple[str, ...]]] = {
    "bench": (_bench, ("seat", "legs", "back", "arms")),
    "chair": (_chair, ("seat", "legs", "back", "arms")),
    "desk": (_desk, ("top", "legs", "drawers")),
    "lamp": (_lamp, ("base", "stem", "shade")),
    "sofa": (_sofa, ("seat", "legs", "back", "arms")),
    "stool": (_stool, ("seat", "legs", "back")),
    "table": (_table, ("top", "legs", "drawers")),
    "vase": (_vase, ("body", "neck")),
}
"""Each kind's maker and its parts."""


def make_furniture(kind: str, random: np.random.Generator) -> Mesh:
    """One object of `kind`; its labels index that kind's parts."""
    make, parts = KINDS[kind]
    builder = Builder(parts, random)
    make(builder)
    return builder.mesh()
