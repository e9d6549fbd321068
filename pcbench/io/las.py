"""LAS and LAZ files."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import RGB, XYZ, Columns, Contents
from pcbench.io.limits import checked_size, cut_short, require_count

_CHUNK = 2_000_000  # of a LAZ file, whose size does not tell whether its header's count is true


class _Dimensions(Mapping[str, np.ndarray]):
    """A file's dimensions as columns, each unpacked only when it is asked for."""

    def __init__(self, las: Any) -> None:
        self._las = las
        self._positions = np.empty((len(las.points), 3))
        for axis, name in enumerate("XYZ"):
            scaled = las.points.array[name] * las.header.scales[axis]
            np.add(scaled, las.header.offsets[axis], out=self._positions[:, axis])
        self._parts: dict[str, tuple[str, int | None]] = {name: (name, None) for name in XYZ}
        for dimension in list(las.point_format.dimensions)[3:]:
            name, width = dimension.name, dimension.num_elements
            parts = {f"{name}_{index}": (name, index) for index in range(width)}
            self._parts.update(parts if width > 1 else {name: (name, None)})

    def __getitem__(self, key: str) -> np.ndarray:
        if key in XYZ:
            return self._positions[:, XYZ.index(key)]
        name, index = self._parts[key]
        values = np.asarray(self._las[name])
        return values if index is None else values[:, index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)


def read_las(path: Path) -> Contents:
    import laspy
    import lazrs

    _require_plausible_header(path)
    try:
        with laspy.open(path) as reader:
            header, count = reader.header, reader.header.point_count
            require_count(count, path)
            if header.are_points_compressed and count:
                _require_plausible_chunks(header, path)
            if header.are_points_compressed and count > _CHUNK:
                rows = np.concatenate([part.array for part in reader.chunk_iterator(_CHUNK)])
                las = laspy.LasData(header, laspy.PackedPointRecord(rows, header.point_format))
            elif header.are_points_compressed or _point_bytes(header) <= checked_size(path):
                las = reader.read()
            else:
                raise cut_short(path, count)
    except InputError:
        raise
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, OverflowError, IndexError):
        raise _damaged(path) from None
    if len(las.points) != count:
        raise cut_short(path, count)
    return Contents(_Dimensions(las), las=las)


def _point_bytes(header: Any) -> int:
    return header.offset_to_point_data + header.point_count * header.point_format.size


def _require_plausible_header(path: Path) -> None:
    """laspy goes through as many records as a header announces, whether they exist or not."""
    with path.open("rb") as file:
        head = file.read(375)
    size = checked_size(path)

    def number(start: int, width: int) -> int:
        return int.from_bytes(head[start : start + width], "little")

    if len(head) < 227 or head[:4] != b"LASF" or not 54 * number(100, 4) <= number(96, 4) <= size:
        raise _damaged(path)
    if head[25] >= 4 and number(243, 4) and number(235, 8) + 60 * number(243, 4) > size:
        raise _damaged(path)


def _require_plausible_chunks(header: Any, path: Path) -> None:
    """lazrs ends the process if it cannot allocate the chunks that a file announces."""
    import lazrs

    size = checked_size(path)
    layout = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    chunk = 0 if layout.uses_variable_size_chunks() else layout.chunk_size()
    if layout.item_size() != header.point_format.size or chunk > max(header.point_count, _CHUNK):
        raise _damaged(path)
    with path.open("rb") as file:

        def number(start: int, width: int) -> int:
            file.seek(min(start, size))
            return int.from_bytes(file.read(width), "little")

        table = number(header.offset_to_point_data, 8)
        table = number(size - 8, 8) if table == 2**64 - 1 else table  # written to a stream
        if number(table + 4, 4) > size:
            raise _damaged(path)
        if header.offset_to_point_data < table < size:
            file.seek(header.offset_to_point_data)
            if sum(length for _, length in lazrs.read_chunk_table(file, layout)) > size:
                raise _damaged(path)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: is not a whole LAS or LAZ file. Copy or export it again.")


def copy_las(source: Any) -> Any:
    """The same header, records and points, to add dimensions to."""
    import laspy

    header = copy.deepcopy(source.header)
    for records in (header.vlrs, header.evlrs or []):
        # A COPC index describes the bytes of the old file.
        records[:] = [record for record in records if record.user_id != "copc"]
    return laspy.LasData(header, laspy.PackedPointRecord(source.points.array, header.point_format))


def new_las(positions: np.ndarray, fields: Columns) -> Any:
    """LAS 1.4 on the finest decimal grid that spans `positions` `(n, 3)`, with `fields` in 0..1."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=7 if "colors" in fields else 6)
    positions = positions.astype(np.float64)
    header.offsets = np.rint((positions.min(axis=0) + positions.max(axis=0)) / 2)
    reach = max(float(np.abs(positions - header.offsets).max()), 1e-3)
    header.scales = np.full(3, 10.0 ** np.ceil(np.log10(reach / 2e9)))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(positions), header=header))
    las.x, las.y, las.z = positions.T
    for field, names in (("colors", RGB), ("intensity", ("intensity",))):
        for name, values in zip(names, fields[field].T if field in fields else (), strict=False):
            las[name] = np.rint(values * 65535).astype(np.uint16)
    return las


def write_las(path: Path, las: Any, extra: Columns, *, compressed: bool) -> None:
    """Write `las` with the columns `extra` `(n,)` as extra dimensions, replacing namesakes."""
    import laspy

    if stale := [name for name in las.point_format.extra_dimension_names if name in extra]:
        las.remove_extra_dims(stale)
    standard = {*las.point_format.dimension_names, *XYZ}
    columns: dict[str, np.ndarray] = {}
    for name, values in extra.items():
        short = name.encode()[:22].decode(errors="ignore")  # a name has 32 bytes
        kind = {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype.str[1:])
        fitting = name if len(name.encode()) < 32 else f"{short}_{len(columns)}"
        columns[f"original_{short}" if name in standard else fitting] = values.astype(kind)
    las.add_extra_dims([laspy.ExtraBytesParams(name, v.dtype) for name, v in columns.items()])
    for name, values in columns.items():
        las[name] = values
    with path.open("wb+") as file:
        las.write(file, do_compress=compressed)
