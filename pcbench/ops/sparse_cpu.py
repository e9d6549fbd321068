"""The Numba form of sparse convolution: rows are gathered inside the product, in float32."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pcbench.ops.backends import in_threads
from pcbench.ops.neighbours_cpu import compiled
from pcbench.ops.tiles_cpu import COLUMNS, ROWS, add_tile
from pcbench.ops.voxels import Table

_BLOCK = 256  # output rows whose sums and inputs stay in the cache through all offsets
_PAIRS = 96  # summed per tile of the weight's gradient


def column_neighbours(keys: Tensor, lowest: list[int], size: int) -> Tensor:
    table = np.empty((len(lowest) * size, len(keys)), np.int32)
    in_threads(_merge_columns, len(lowest), keys.numpy(), np.array(lowest), size, table)
    return torch.from_numpy(table)


def convolve(
    rows: Tensor,
    weight: Tensor,
    table: Table,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    found, width = table.rows.numpy(), weight.shape[2]
    out = torch.empty((found.shape[1], width), dtype=torch.float32)
    panels = _padded(weight).unflatten(2, (-1, COLUMNS)).transpose(1, 2)
    terms = (
        out.new_zeros(width) if shift is None else shift,
        out[:0] if residual is None else residual,
    )
    arrays = (
        values.detach().float().contiguous().numpy() for values in (rows, panels, *terms, out)
    )
    floor = np.float32(0 if relu else -np.inf)
    in_threads(_convolve, len(out), found, *arrays, floor, grain=_BLOCK)
    return out


def weight_gradient(rows: Tensor, gradient: Tensor, table: Table) -> Tensor:
    found, padded = table.rows.numpy(), _padded(gradient).contiguous()
    # Threads share out offsets, and where there are many rows, those too.
    shares = min(torch.get_num_threads(), -(-found.shape[1] // (32 * _BLOCK)))
    sums = rows.new_empty((shares, len(found), rows.shape[1] + 1, padded.shape[1]))
    arrays = found, rows.detach().numpy(), padded.numpy(), sums.numpy()
    in_threads(_sum_pairs, shares * len(found), *arrays, grain=3)
    sums = sums[:, :, :-1, : gradient.shape[1]]  # the last row took the tiles' overhang
    return sums[0] if shares == 1 else sums.sum(dim=0)


def _padded(values: Tensor) -> Tensor:
    missing = -values.shape[-1] % COLUMNS
    return functional.pad(values.detach(), (0, missing)) if missing else values.detach()


@compiled
def _merge_columns(
    first: int, last: int, keys: np.ndarray, lowest: np.ndarray, size: int, table: np.ndarray
) -> None:
    """Keys and wanted keys both rise, so one pass pairs them."""
    count = len(keys)
    for column in range(first, last):
        found = table[column * size : (column + 1) * size]
        found[:] = -1
        start = 0
        for voxel in range(count):
            wanted = keys[voxel] + lowest[column]
            while start < count and keys[start] < wanted:
                start += 1
            row = start
            while row < count and keys[row] < wanted + size:
                found[keys[row] - wanted, voxel] = row
                row += 1


@compiled
def _collect(
    found: np.ndarray, input_width: int, output_width: int, inputs: np.ndarray, outputs: np.ndarray
) -> int:
    """Write where the rows of each pair in `found` start, and return how many pairs there are."""
    count = 0
    for output in range(len(found)):
        inputs[count], outputs[count] = found[output] * input_width, output * output_width
        count += found[output] >= 0
    return count


@compiled
def _convolve(
    first: int,
    last: int,
    table: np.ndarray,
    rows: np.ndarray,
    panels: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray,
    out: np.ndarray,
    floor: float,
) -> None:
    offsets, panel_count, depth, _ = panels.shape
    width, flat = panel_count * COLUMNS, rows.ravel()
    sums = np.empty((_BLOCK + 1) * width, np.float32)  # the last row takes a tile's overhang
    inputs, outputs = np.empty(_BLOCK + ROWS, np.int64), np.empty(_BLOCK + ROWS, np.int64)
    along_row, along_panel = np.arange(depth), np.arange(depth) * COLUMNS
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        sums[:] = 0
        for offset in range(offsets):
            count = _collect(table[offset, start:stop], depth, width, inputs, outputs)
            inputs[count : count + ROWS], outputs[count : count + ROWS] = 0, _BLOCK * width
            for panel in range(panel_count):
                into, matrix = sums[panel * COLUMNS :], panels[offset, panel]
                for at in range(0, count, ROWS):
                    add_tile(
                        into, outputs[at:], flat, inputs[at:], along_row, matrix, along_panel, depth
                    )
        for row in range(start, stop):
            total, written = sums[(row - start) * width :], out[row]
            if len(residual):
                for channel, value in enumerate(residual[row]):
                    total[channel] += value
            for channel in range(len(written)):
                value = total[channel] + shift[channel]
                written[channel] = floor if value < floor else value  # NaN passes


@compiled
def _sum_pairs(
    first: int,
    last: int,
    table: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    sums: np.ndarray,
) -> None:
    shares, (offsets, size), depth, width = len(sums), table.shape, rows.shape[1], gradient.shape[1]
    flat, span = rows.ravel(), 4 * _BLOCK
    inputs, outputs = np.empty(span + 1, np.int64), np.empty(span + 1, np.int64)
    channels = np.arange(depth + ROWS)
    read, written = np.minimum(channels, depth - 1), np.minimum(channels, depth) * width
    for share in range(first // offsets, -(-last // offsets)):
        low, high = max(first - share * offsets, 0), min(last - share * offsets, offsets)
        sums[share, low:high] = 0
        end = size * (share + 1) // shares
        for start in range(size * share // shares, end, span):
            block = gradient[start:].ravel()
            for offset in range(low, high):
                found, total = table[offset, start : min(start + span, end)], sums[share, offset]
                count = _collect(found, depth, width, inputs, outputs)
                for at in range(0, count, _PAIRS):
                    left, right, steps = inputs[at:], outputs[at:], min(_PAIRS, count - at)
                    for column in range(0, width, COLUMNS):
                        into, part = total.ravel()[column:], block[column:]
                        for row in range(0, depth, ROWS):
                            add_tile(
                                into, written[row:], flat, read[row:], left, part, right, steps
                            )
