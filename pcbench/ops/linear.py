"""Matrix products over many points, by the fastest route on each device."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

# On a CPU, products are 1x1 convolutions: those run in oneDNN, twice as fast as MKL on AMD
# processors. Dilating one changes nothing, but keeps it in oneDNN on a single thread too.
_DILATION = 2
_SMALL = 20_480  # values; up to here torch would use a convolution of its own, 15 times as slow


def compute_dtype(values: Tensor) -> torch.dtype:
    """The dtype in which a matrix product of `values` runs here, given autocast."""
    device = values.device.type
    autocast = torch.is_autocast_enabled(device) and values.dtype != torch.float64
    return torch.get_autocast_dtype(device) if autocast else values.dtype


def point_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, for rows `(N, K)` and weight `(C, K)`."""
    if rows.device.type != "cpu" or rows.numel() <= _SMALL:
        return functional.linear(rows, weight, bias)
    image = functional.conv2d(_as_image(rows), weight[:, :, None, None], bias, dilation=_DILATION)
    return image.permute(0, 2, 3, 1).reshape(len(rows), -1)


def gram(rows: Tensor) -> Tensor:
    """`rows.T @ rows` in at least float32: `(N, K)` to `(K, K)`."""
    if rows.is_cuda and rows.dtype.itemsize == 2:
        return torch.mm(rows.T, rows, out_dtype=torch.float32)
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    if rows.device.type != "cpu" or rows.numel() <= _SMALL:
        return rows.T @ rows
    image, width = _as_image(rows), rows.shape[1]
    return conv2d_weight(image, (width, width, 1, 1), image, dilation=_DILATION).flatten(1)


def _as_image(rows: Tensor) -> Tensor:
    """`(N, K)` as a channels-last `(1, K, N, 1)` view."""
    return rows[None, :, None, :].permute(0, 3, 1, 2)
