"""The first layer over a graph's edges, computed per point.

A Linear over an edge's two ends is `source[j] + target[i]`. BatchNorm's statistics over all edges,
and the maximum over each point's edges, follow from per-point values: no `(M, k, C)` tensor.
"""

from typing import Any

import torch
from torch import Tensor, nn

from pcbench.ops.backends import chunk_rows, has_triton
from pcbench.ops.linear import compute_dtype
from pcbench.ops.normalisation import scale_and_shift


def edge_max(source: Tensor, target: Tensor, neighbours: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """The maximum over j of `norm(source[j] + target[i])`, for j in `neighbours[i]`: `(M, C)`.

    `source` is `(N, C)`, `target` `(M, C)` and `neighbours` `(M, k)`. Ties go to the first.
    """
    peaks, target, scale, shift = _normalised(source, target, neighbours, norm)[1:]
    return torch.addcmul(shift, peaks + target, scale)


def edge_activations(
    source: Tensor, target: Tensor, neighbours: Tensor, norm: nn.BatchNorm1d, slope: float
) -> Tensor:
    """`leaky_relu(norm(source[j] + target[i]))` on every edge, `(M * k, C)`, for further layers."""
    dtype = compute_dtype(source)
    source, _, target, scale, shift = _normalised(source, target, neighbours, norm, peaks=False)
    target = torch.addcmul(shift, target, scale)
    return _Activations.apply(source * scale, target, neighbours, slope, dtype)


def _normalised(
    source: Tensor, target: Tensor, neighbours: Tensor, norm: nn.BatchNorm1d, peaks: bool = True
) -> tuple[Tensor, Any, Tensor, Tensor, Tensor]:
    """Source, winners and target in full precision, and BatchNorm's scale and shift."""
    source, target = source.to(norm.weight.dtype), target.to(norm.weight.dtype)
    winners = moments = None
    if peaks or norm.training:
        sign = norm.weight.detach().sign()
        winners, *moments = _Gather.apply(source, target, neighbours, sign, norm.training)
    return source, winners, target, *scale_and_shift(norm, moments, neighbours.numel())


def _kernels(values: Tensor) -> tuple[Any, torch.device]:
    # The Triton backward adds atomically, in no fixed order.
    if has_triton(values.device) and not torch.are_deterministic_algorithms_enabled():
        from pcbench.ops import edges_kernel

        return edges_kernel, values.device
    from pcbench.ops import edges_cpu

    return edges_cpu, torch.device("cpu")


class _Gather(torch.autograd.Function):
    """Each point's winning `source[j]`, and the mean and variance of `source[j] + target[i]`."""

    @staticmethod
    def forward(
        ctx: Any, source: Tensor, target: Tensor, neighbours: Tensor, sign: Tensor, moments: bool
    ) -> tuple[Tensor, ...]:
        kernels, device = _kernels(source)
        inputs = [values.to(device).contiguous() for values in (source, target, neighbours, sign)]
        peaks, winners, means, spreads = kernels.gather(*inputs)
        # The variance within each point's edges, plus that between the points.
        mean = means.mean(dim=0)
        ctx.save_for_backward(*inputs[:3], winners, mean)
        if not moments:
            return (peaks.to(source.device),)
        variance = spreads.addcmul_(means.sub_(mean), means).mean(dim=0)
        return tuple(values.to(source.device) for values in (peaks, mean, variance))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, peak_grad: Tensor, *moment_grads: Tensor) -> tuple[Tensor | None, ...]:
        source, target, neighbours, winners, mean = ctx.saved_tensors
        kernels, device = _kernels(source)
        # Through the moments, an edge of value y has the gradient `slope * y + shift`.
        grads = moment_grads or [torch.zeros_like(mean)] * 2
        mean_grad, variance_grad = (grad.to(device) / neighbours.numel() for grad in grads)
        slope, shift = 2 * variance_grad, mean_grad - 2 * variance_grad * mean
        upstream = peak_grad.to(device).contiguous()
        found = kernels.scatter(source, target, neighbours, winners, upstream, slope, shift)
        return *(grad.to(peak_grad.device) for grad in found), None, None, None


class _Activations(torch.autograd.Function):
    """In chunks, so that only the result, in its low precision, ever leaves the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        target: Tensor,
        neighbours: Tensor,
        slope: float,
        dtype: torch.dtype,
    ) -> Tensor:
        (count, k), width = neighbours.shape, source.shape[1]
        edges = source.new_empty((count, k, width), dtype=dtype)
        ctx.step, ctx.slope, ctx.rows = chunk_rows(source, 4 * k * width), slope, len(source)
        for own, rows, out in zip(
            *(t.split(ctx.step) for t in (target, neighbours, edges)), strict=True
        ):
            gathered = source.index_select(0, rows.flatten()).view(out.shape)
            nn.functional.leaky_relu_(torch.add(gathered, own[:, None], out=out), slope)
        edges = edges.flatten(0, 1)
        ctx.save_for_backward(edges, neighbours)
        ctx.dtype = source.dtype
        return edges

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        edges, neighbours = ctx.saved_tensors
        k, width = neighbours.shape[1], edges.shape[1]
        source_grad, target_grads = grad.new_zeros((ctx.rows, width), dtype=ctx.dtype), []
        chunks = (t.split(ctx.step * k) for t in (grad, edges, neighbours.flatten()))
        for upstream, output, rows in zip(*chunks, strict=True):
            through = torch.ops.aten.leaky_relu_backward(upstream, output, ctx.slope, True)
            through = through.to(ctx.dtype)
            source_grad.index_add_(0, rows, through)
            target_grads.append(through.view(-1, k, width).sum(dim=1))
        return source_grad, torch.cat(target_grads), None, None, None
