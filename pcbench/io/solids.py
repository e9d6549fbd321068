"""OBJ and STL meshes."""

import io
import re
from pathlib import Path

import numpy as np

from pcbench.errors import InputError
from pcbench.io.columns import NORMAL, RGB, XYZ, Contents
from pcbench.io.limits import MAX_TEXT_BYTES, checked_size, require_bytes, require_count
from pcbench.io.mesh import fans
from pcbench.io.text import content_lines, parse_rows, read_text

_AFTER_SLASH = re.compile(r"/\S*")
_AS_TRIMESH_READS = bytes.maketrans(b"\r,", b"\n.")


def read_obj(path: Path) -> Contents:
    """The `v` lines in their order, which trimesh would regroup by material and texture."""
    rows: dict[str, list[str]] = {"v": [], "vn": []}
    faces: dict[int, tuple[list[str], list[int]]] = {}
    # Only names and comments go beyond ASCII, in whatever encoding.
    text = content_lines(read_text(path, errors="replace").replace("\\\n", " "))
    for line in text:
        keyword, *rest = line.split(None, 1)
        if keyword in rows:
            rows[keyword].append("".join(rest).replace(",", ".") or keyword)
        elif keyword == "f":
            corners = _AFTER_SLASH.sub("", "".join(rest))
            lines, seen = faces.setdefault(len(corners.split()), ([], []))
            lines.append(corners)
            seen.append(len(rows["v"]))
    if not rows["v"]:
        return Contents({})
    colored = all(len(row.split()) >= 6 for row in rows["v"])
    names = [*XYZ, *(RGB if colored else ())]
    columns = dict(
        zip(names, parse_rows(rows["v"], path, columns=range(len(names))).T, strict=True)
    )
    if not faces and len(rows["vn"]) == len(rows["v"]):
        columns |= dict(zip(NORMAL, parse_rows(rows["vn"], path, columns=range(3)).T, strict=True))
    polygons = []
    for lines, seen in (group for corners, group in faces.items() if corners >= 3):
        indices = parse_rows(lines, path, np.int64)
        # Indices count from 1, or back from the last vertex so far.
        polygons.append(np.where(indices < 0, indices + np.array(seen)[:, None], indices - 1))
    if (last := text[-1].split())[0] == "f" and len(last) < 4:
        raise InputError(f"{path}: is cut short in its last face. Copy or export it again.")
    return Contents(columns, fans(polygons))


def read_stl(path: Path) -> Contents:
    """Three vertices for each triangle, as the format stores them."""
    from trimesh.exchange.stl import load_stl

    size = checked_size(path)
    with path.open("rb") as file:
        count = int.from_bytes(file.read(84)[80:], "little")
        file.seek(max(size - 1024, 0))
        binary = size == 84 + 50 * count
        whole = binary or b"endsolid" in file.read().strip().rpartition(b"\n")[2].lower()
        require_count(3 * count * binary, path)
        require_bytes(size * (not binary), path, MAX_TEXT_BYTES)
        file.seek(0)
        try:
            stream = file if binary else io.BytesIO(file.read().translate(_AS_TRIMESH_READS))
            loaded = load_stl(stream) if whole else None
        except ValueError:
            loaded = None
    if loaded is None:
        raise InputError(f"{path}: is not a whole STL file. Copy or export it again.")
    solids = [solid["vertices"] for solid in loaded.get("geometry", {"": loaded}).values()]
    if not solids:
        return Contents({})
    vertices = solids[0] if len(solids) == 1 else np.concatenate(solids)
    columns = dict(zip(XYZ, vertices.T, strict=True))
    return Contents(columns, np.arange(len(vertices)).reshape(-1, 3))
