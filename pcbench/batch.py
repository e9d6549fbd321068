"""The batches that data, transforms and models exchange."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layout:
    """How packed rows divide into clouds. It lives on the host, so reading it never syncs."""

    sizes: tuple[int, ...]

    @cached_property
    def equal(self) -> bool:
        return len(set(self.sizes)) == 1

    def offsets(self, device: torch.device) -> Tensor:
        """Each cloud's first row, then the number of rows: `(B + 1,)`."""
        if self.equal:  # made on the device, because a captured graph cannot copy from the host
            return torch.arange(len(self.sizes) + 1, device=device) * self.sizes[0]
        return torch.tensor([0, *accumulate(self.sizes)], device=device)

    def spread(self, values: Tensor) -> Tensor:
        """Give every point its cloud's value: `(B, ...)` to `(N, ...)`."""
        if self.equal:
            return values[:, None].expand(-1, self.sizes[0], *values.shape[1:]).flatten(0, 1)
        sizes = self.offsets(values.device).diff()
        return values.repeat_interleave(sizes, dim=0, output_size=sum(self.sizes))

    def add(self, rows: Tensor, values: Tensor) -> Tensor:
        """Add to rows `(N, K)` their cloud's value `(B, K)`."""
        if self.equal:
            return (rows.unflatten(0, (len(values), -1)) + values[:, None]).flatten(0, 1)
        return rows + self.spread(values)

    def maximum(self, rows: Tensor) -> Tensor:
        """Each cloud's maximum: `(N, K)` to `(B, K)`."""
        return self._reduce(rows, lambda clouds: clouds.max(dim=1).values)

    def mean(self, rows: Tensor) -> Tensor:
        """Each cloud's mean: `(N, K)` to `(B, K)`."""
        return self._reduce(rows, lambda clouds: clouds.sum(dim=1) / clouds.shape[1])

    def _reduce(self, rows: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        if self.equal:
            return reduce(rows.unflatten(0, (len(self.sizes), -1)))
        return torch.cat([reduce(cloud[None]) for cloud in rows.split(list(self.sizes))])

    def resized(self, size_for: Callable[[int], int]) -> "Layout":
        """The layout in which a cloud of n points has `size_for(n)`, from 1 to n."""
        return Layout(tuple(min(max(size_for(size), 1), size) for size in self.sizes))

    def firsts(self, counts: "Layout", device: torch.device) -> Tensor:
        """The rows `(M,)` of the first `counts.sizes` points of each cloud."""
        skipped = counts.spread((self.offsets(device) - counts.offsets(device))[:-1])
        return skipped + torch.arange(len(skipped), device=device)

    def matmul(self, rows: Tensor, matrices: Tensor) -> Tensor:
        """Multiply rows `(N, K)` by their cloud's matrix `(B, K, M)`."""
        if self.equal:
            return (rows.unflatten(0, (len(matrices), -1)) @ matrices).flatten(0, 1)
        clouds = rows.split(list(self.sizes))
        return torch.cat([cloud @ matrix for cloud, matrix in zip(clouds, matrices, strict=True)])


@dataclass(frozen=True)
class Clouds:
    """B clouds with N points in all.

    Attributes:
        positions: `(N, 3)` float32.
        layout: the number of points in each cloud.
        ids: `(B,)` int64 sample ids, from which perturbations are drawn.
        labels: `(B,)` int64, the class of each cloud (for parts, its category).
        fields: per-point values `(N, ...)`: `normals`, `colors`, `intensity`, `labels`.
    """

    positions: Tensor
    layout: Layout
    ids: Tensor
    labels: Tensor
    fields: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def from_dense(
        cls, positions: Tensor, labels: Tensor | None = None, /, **fields: Tensor
    ) -> "Clouds":
        """Pack positions `(B, n, 3)` and fields `(B, n, ...)`; the ids count from 0."""
        count, size, _ = positions.shape
        ids = torch.arange(count, device=positions.device)
        return cls(
            positions.flatten(0, 1),
            Layout((size,) * count),
            ids,
            torch.zeros_like(ids) if labels is None else labels,
            {name: values.flatten(0, 1) for name, values in fields.items()},
        )

    @classmethod
    def concatenate(cls, batches: Sequence["Clouds"]) -> "Clouds":
        if len(batches) == 1:
            return batches[0]
        return cls(
            torch.cat([batch.positions for batch in batches]),
            Layout(tuple(size for batch in batches for size in batch.layout.sizes)),
            torch.cat([batch.ids for batch in batches]),
            torch.cat([batch.labels for batch in batches]),
            {
                name: torch.cat([batch.fields[name] for batch in batches])
                for name in batches[0].fields
            },
        )

    def __len__(self) -> int:
        return len(self.layout.sizes)

    @property
    def size(self) -> int:
        """The number of points in each cloud, for clouds of equal size."""
        if not self.layout.equal:
            raise ValueError("These clouds differ in size; take them one by one.")
        return self.layout.sizes[0]

    @property
    def dense(self) -> Tensor:
        """The positions of clouds of equal size, as a `(B, n, 3)` view."""
        return self.positions.unflatten(0, (len(self), self.size))

    def features(self, names: Sequence[str]) -> Tensor:
        """The named fields side by side, `(N, F)`; F is 0 for no names."""
        return torch.cat([self.positions[:, :0], *(self.fields[name] for name in names)], dim=1)

    def to(self, device: torch.device | str) -> "Clouds":
        moved = self._map_points(lambda values: values.to(device), self.layout)
        return replace(moved, ids=self.ids.to(device), labels=self.labels.to(device))

    def __getitem__(self, which: slice | Tensor) -> "Clouds":
        """A run of clouds as a view, or a copy of those that an index `(M,)` names."""
        sizes = self.layout.sizes
        if isinstance(which, slice):
            rows = slice(sum(sizes[: which.start or 0]), sum(sizes[: which.stop]))
            chosen = self._map_points(lambda values: values[rows], Layout(sizes[which]))
        elif self.layout.equal:
            chosen = self._map_points(
                lambda values: (
                    values.unflatten(0, (len(self), -1)).index_select(0, which).flatten(0, 1)
                ),
                Layout(sizes[:1] * len(which)),
            )
        else:
            return Clouds.concatenate([self[index : index + 1] for index in which.tolist()])
        return replace(chosen, ids=self.ids[which], labels=self.labels[which])

    def moved(self, positions: Tensor) -> "Clouds":
        """The same points at new positions `(B, n, 3)`."""
        return replace(self, positions=positions.flatten(0, 1))

    def with_fields(self, **fields: Tensor) -> "Clouds":
        return replace(self, fields={**self.fields, **fields})

    def gather(self, points: Tensor) -> "Clouds":
        """The points `(B, m)` of each cloud, with all their fields."""
        rows = (points + self.layout.offsets(points.device)[:-1, None]).flatten()
        layout = Layout((points.shape[1],) * len(self))
        return self._map_points(lambda values: values.index_select(0, rows), layout)

    def where(self, keep: Tensor) -> "Clouds":
        """The points that a mask `(B, n)` keeps. The result may be ragged."""
        layout = Layout(tuple(keep.sum(dim=1).tolist()))
        return self._map_points(lambda values: values[keep.flatten()], layout)

    def select(self, rows: Tensor) -> "Clouds":
        """The rows `(M,)` of a batch of one cloud."""
        return self._map_points(lambda values: values.index_select(0, rows), Layout((len(rows),)))

    def _map_points(self, change: Callable[[Tensor], Tensor], layout: Layout) -> "Clouds":
        fields = {name: change(values) for name, values in self.fields.items()}
        return replace(self, positions=change(self.positions), layout=layout, fields=fields)


@dataclass(frozen=True)
class Images:
    """B grey images of any sizes, which stay on the CPU.

    Attributes:
        pixels: per image, `(H, W)` uint8.
        ids: `(B,)` int64 sample ids, from which perturbations are drawn.
        labels: `(B,)` int64 classes.
    """

    pixels: tuple[Tensor, ...]
    ids: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def layout(self) -> Layout:
        return Layout(tuple(image.numel() for image in self.pixels))

    def to(self, device: torch.device | str) -> "Images":
        return self

    def __getitem__(self, which: slice) -> "Images":
        return Images(self.pixels[which], self.ids[which], self.labels[which])


Batch = Clouds | Images
