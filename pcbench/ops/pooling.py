"""Linear, BatchNorm and max over each cloud's points, without the `(N, C)` activation.

BatchNorm's statistics follow from the mean and covariance of the layer's input, and BatchNorm is
monotonic in each channel, so only each channel's winning point needs a value and a gradient.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcbench.batch import Layout
from pcbench.ops.backends import chunk_rows, has_triton
from pcbench.ops.linear import compute_dtype, gram, point_linear
from pcbench.ops.normalisation import scale_and_shift


def pooled_linear(rows: Tensor, layout: Layout, linear: nn.Linear, norm: nn.BatchNorm1d) -> Tensor:
    """The maximum of `norm(linear(rows))` in each cloud: `(N, K)` to `(B, C)`.

    Outputs, gradients and running statistics are the textbook's. Ties go to the first point.
    """
    rows = rows.to(compute_dtype(rows))
    weight = linear.weight
    bias = 0 if linear.bias is None else linear.bias
    with torch.autocast(rows.device.type, enabled=False):
        peaks, *moments = _Peaks.apply(rows, weight, norm.weight.sign(), layout, norm.training)
        if norm.training:
            mean, covariance = moments
            moments = [weight @ mean + bias, ((weight @ covariance) * weight).sum(dim=1)]
        scale, shift = scale_and_shift(norm, moments, len(rows))
        return torch.addcmul(shift + bias * scale, peaks, scale)


def linear_max(rows: Tensor, weight: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
    """Each cloud's maximum of `rows @ weight.T`, and where in the cloud it first stands.

    Rows are `(N, K)`, the weight `(C, K)` and both results `(B, C)`.
    """
    if has_triton(rows.device) and rows.dtype != torch.float64:
        from pcbench.ops import pooling_kernel

        if rows.shape[1] <= pooling_kernel.MAX_WIDTH:
            return pooling_kernel.linear_max(rows, weight, layout.offsets(rows.device))
    chunk = chunk_rows(rows, len(weight) * rows.itemsize)
    if layout.equal:
        clouds = rows.unflatten(0, (len(layout.sizes), -1))
        groups = clouds.split(max(1, chunk // layout.sizes[0]))
    else:
        groups = tuple(cloud[None] for cloud in rows.split(list(layout.sizes)))
    peaks, places = zip(*(_group_max(group, weight, chunk) for group in groups), strict=True)
    return torch.cat(peaks), torch.cat(places)


def _group_max(clouds: Tensor, weight: Tensor, chunk: int) -> tuple[Tensor, Tensor]:
    """`linear_max` of clouds `(G, n, K)`, `chunk` points of each at a time."""
    peaks, places = [], []
    for start in range(0, clouds.shape[1], chunk):
        piece = clouds[:, start : start + chunk]
        count, size, _ = piece.shape
        # Max pooling is torch's one vectorised arg-max. Threads share it by window, so a lone
        # cloud is cut in two.
        window = (size + 1) // 2 if count == 1 else size
        scores = point_linear(piece.flatten(0, 1), weight).view(count, size, 1, -1)
        peak, place = functional.max_pool2d(
            scores.permute(0, 3, 1, 2), (window, 1), ceil_mode=True, return_indices=True
        )
        peaks.append(peak.permute(0, 2, 3, 1))
        places.append(place.permute(0, 2, 3, 1) + start)
    peak, place = torch.cat(peaks, dim=1), torch.cat(places, dim=1)
    if peak.shape[1] > 1:
        peak, best = functional.max_pool2d(
            peak.permute(0, 3, 1, 2), (peak.shape[1], 1), return_indices=True
        )
        place = place.permute(0, 3, 1, 2).gather(2, best)
    return peak.flatten(1), place.flatten(1)


def _moments(rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The mean `(K,)` and the biased covariance `(K, K)` of rows `(N, K)`."""
    chunks = rows.split(chunk_rows(rows, rows.shape[1] * dtype.itemsize))
    mean = torch.stack([chunk.sum(dim=0, dtype=dtype) for chunk in chunks]).sum(dim=0) / len(rows)
    centre = mean.to(rows.dtype)
    return mean, torch.stack([gram(chunk - centre) for chunk in chunks]).sum(dim=0) / len(rows)


class _Peaks(torch.autograd.Function):
    """`rows @ weight.T` at the points that win `sign * rows @ weight.T`, and the rows' moments.

    They share one node so that the `(N, K)` gradient is written once.
    """

    @staticmethod
    def forward(
        ctx: Any, rows: Tensor, weight: Tensor, sign: Tensor, layout: Layout, with_moments: bool
    ) -> tuple[Tensor, ...]:
        low_weight = weight.to(rows.dtype)
        peaks, places = linear_max(rows, low_weight * sign.to(rows.dtype)[:, None], layout)
        starts = layout.offsets(rows.device)[:-1]
        # Where BatchNorm's weight is zero all points tie, and the first one wins.
        firsts = point_linear(rows[starts], low_weight)
        peaks = torch.where(sign == 0, firsts.to(weight.dtype), peaks * sign)
        moments = _moments(rows, weight.dtype) if with_moments else ()
        ctx.save_for_backward(rows, low_weight, places + starts[:, None], *moments[:1])
        return peaks, *moments

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, peak_grad: Tensor, *moment_grads: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, winners, *mean = ctx.saved_tensors
        low_grad = peak_grad.to(rows.dtype)
        weight_grad = functional.embedding_bag(
            winners.T.contiguous(), rows, per_sample_weights=low_grad.T.contiguous(), mode="sum"
        )
        # A bag per point, of the channels that it won: no atomic adds, so the sum is repeatable.
        won, order = winners.flatten().sort(stable=True)
        row_grad = functional.embedding_bag(
            order % len(weight),
            weight,
            torch.searchsorted(won, torch.arange(len(rows), device=rows.device)),
            per_sample_weights=low_grad.flatten()[order],
            mode="sum",
        )
        if moment_grads:
            mean_grad, covariance_grad = moment_grads
            slope = ((covariance_grad + covariance_grad.T) / len(rows)).to(rows.dtype)
            shift = mean_grad / len(rows) - (slope * mean[0]).sum(dim=1)
            row_grad += point_linear(rows, slope, shift.to(rows.dtype))
        return row_grad, weight_grad.to(peak_grad.dtype), None, None, None
