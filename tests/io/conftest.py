import io

import laspy
import numpy as np
import pytest
from pypcd4 import Encoding, PointCloud

NAMES = ("x", "y", "z", "red", "green", "blue", "label")
PLY_TYPES = {"f8": "double", "u1": "uchar", "i4": "int"}


class Survey:
    """Random points in survey coordinates, to the millimetre, saved without pcbench's writers."""

    def __init__(self, folder, seed, count=None):
        random = np.random.default_rng(seed)
        count = count or random.integers(20, 60)
        self.folder = folder
        corner = [600_000, 5_000_000, -30]
        self.positions = (corner + random.uniform(0, 50, (count, 3))).round(3)
        self.colors = random.integers(0, 256, (count, 3)).astype(np.uint8)
        self.labels = random.choice([1, 2, 17, 31], count).astype(np.int32)

    def records(self, order="<"):
        columns = [*self.positions.T, *self.colors.T, self.labels]
        kinds = [(n, c.dtype.newbyteorder(order)) for n, c in zip(NAMES, columns, strict=True)]
        return np.rec.fromarrays(columns, dtype=kinds)

    def rows(self, mark=" "):
        return "".join(mark.join(map(str, row)) + "\n" for row in self.records().tolist())

    def save(self, kind):
        how, suffix = kind.split(".")
        path = self.folder / f"relevé {kind}"
        path.write_bytes(getattr(self, f"_{suffix.lower()}")(how))
        return path

    def _ply(self, how):
        rows = self.records(">" if "big" in how else "<")
        header = f"ply\nformat {how} 1.0\ncomment façade\nelement vertex {len(rows)}\n"
        header += "".join(f"property {PLY_TYPES[rows[n].dtype.str[1:]]} {n}\n" for n in NAMES)
        body = self.rows().encode() if how == "ascii" else rows.tobytes()
        return f"{header}end_header\n".encode() + body

    def _pcd(self, how):
        columns = [*self.positions.T, PointCloud.encode_rgb(self.colors), self.labels]
        kinds = [np.float64] * 3 + [np.float32, np.int32]
        cloud = PointCloud.from_points(columns, ("x", "y", "z", "rgb", "label"), kinds)
        cloud.save(file := io.BytesIO(), Encoding(how))
        return file.getvalue()

    def _las(self, how, compress=False):
        header = laspy.LasHeader(version=f"1.{how}", point_format=7 if how == "4" else 2)
        header.scales, header.offsets = np.full(3, 1e-3), self.positions.min(axis=0).round()
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N"]'))
        las = laspy.LasData(header)
        las.x, las.y, las.z = self.positions.T
        las.red, las.green, las.blue = self.colors.T.astype(np.uint16) * 257
        las.classification = self.labels.astype(np.uint8)
        las.write(file := io.BytesIO(), do_compress=compress)
        return file.getvalue()

    def _laz(self, how):
        return self._las(how, compress=True)

    def _npy(self, how):
        np.save(file := io.BytesIO(), self.records())
        return file.getvalue()

    def _npz(self, how):
        arrays = {"points": self.positions, "rgb": self.colors / 255, "labels": self.labels}
        np.savez_compressed(file := io.BytesIO(), **arrays)
        return file.getvalue()

    def _csv(self, how):
        return f"{','.join(NAMES)}\n{self.rows(',')}".encode()

    def _pts(self, how):
        return f"//X Y Z R G B Classification\n{len(self.labels)}\n{self.rows()}".encode()


@pytest.fixture
def survey(tmp_path):
    return lambda seed=0, count=None: Survey(tmp_path, seed, count)


@pytest.fixture(
    params=[
        "ascii.ply", "binary_little_endian.ply", "binary_big_endian.PLY", "binary.pcd",
        "binary_compressed.pcd", "2.las", "4.las", "4.laz", "records.npy", "keyed.npz",
        "header.csv", "counted.pts",
    ]
)  # fmt: skip
def kind(request):
    return request.param


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        if isinstance(content, np.ndarray):
            np.save(path, content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
