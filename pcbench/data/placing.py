"""Bringing a cloud from a file's coordinates into those that models see."""

import numpy as np

from pcbench.io.points import Points
from pcbench.problem import Problem

_SENSOR_REACH = 10_000.0  # a scan whose centre lies farther off is in survey coordinates


def placed(points: Points, problem: Problem) -> Points:
    """Objects fill the unit sphere and scenes keep their scale; in float64 until then."""
    positions = points.positions.astype(np.float64)
    if problem.scenes:
        positions -= _scene_origin(positions, problem)
    else:
        positions -= np.einsum("ij->j", positions) / len(positions)
        positions /= np.sqrt(np.einsum("ij,ij->i", positions, positions).max()) or 1.0
    fields = {
        name: values.astype(np.float32 if values.ndim > 1 else np.int32, copy=False)
        for name, values in points.fields.items()
    }
    return Points(positions.astype(np.float32), fields)


def _scene_origin(positions: np.ndarray, problem: Problem) -> np.ndarray:
    """The middle of the bounding box's floor, or the sensor."""
    low, high = np.array([(column.min(), column.max()) for column in positions.T]).T
    origin = (low + high) / 2
    if problem.origin == "sensor" and np.abs(origin).max() < _SENSOR_REACH:
        return np.zeros(3)
    up = problem.up_index
    origin[up] = low[up]
    return origin
