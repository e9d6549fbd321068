"""Points as they come from a file, before they become tensors."""

from dataclasses import dataclass, field

import numpy as np

from pcbench.errors import InputError


@dataclass(frozen=True)
class Points:
    """Positions `(n, 3)` and per-point fields `(n, ...)`, named as in `Clouds`."""

    positions: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    drawn_from: np.ndarray | None = None
    """The vertices `(V, 3)` of the mesh that they were just sampled from."""

    @classmethod
    def from_columns(cls, table: np.ndarray, source: object) -> "Points":
        """Points from rows of x, y, z and optionally a normal. `source` names them in errors."""
        if table.ndim != 2 or table.shape[1] not in (3, 6) or table.dtype.kind not in "fiu":
            raise InputError(
                f"{source}: holds {table.dtype} values of shape {table.shape}. "
                "Save a row per point: x, y, z, and optionally nx, ny, nz."
            )
        if len(table) == 0:
            raise InputError(f"{source}: holds no points. Replace or remove it.")
        require_finite(table, source, "point")
        return cls(table[:, :3], {"normals": table[:, 3:]} if table.shape[1] == 6 else {})

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: np.ndarray) -> "Points":
        fields = {name: values[rows] for name, values in self.fields.items()}
        return Points(self.positions[rows], fields)


def require_finite(table: np.ndarray, source: object, row_name: str) -> None:
    if not np.isfinite(table).all():
        row = int(np.isfinite(table).all(axis=1).argmin())
        raise InputError(
            f"{source}: {row_name} {row + 1} has a NaN or infinite value. Repair or remove it."
        )
