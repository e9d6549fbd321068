"""BatchNorm from moments: for layers that never form their output, and across processes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn

_BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d


def scale_and_shift(
    norm: Any, moments: Sequence[Tensor] | None = None, count: int = 0
) -> tuple[Tensor, Tensor]:
    """The BatchNorm `norm` as `x * scale + shift`, both `(C,)`.

    In training, `moments` are the mean and the biased variance of the batch's `count` values, and
    the running statistics follow them.
    """
    mean, variance = moments if norm.training and moments else (norm.running_mean, norm.running_var)
    if norm.training:
        unbiased: Tensor | float = count / max(count - 1, 1)
        if isinstance(norm, SynchronisedBatchNorm):
            mean, variance, unbiased = _of_all_processes(mean, variance, count)
        variance = variance.clamp_min(0)
        with torch.no_grad():
            norm.num_batches_tracked += 1
            rate = 1 / norm.num_batches_tracked.to(mean) if norm.momentum is None else norm.momentum
            norm.running_mean.lerp_(mean, rate)
            norm.running_var.lerp_(variance * unbiased, rate)
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    return scale, norm.bias - mean * scale


class SynchronisedBatchNorm(nn.BatchNorm1d):
    """Normalises `(N, C, ...)` over the batches of all processes. torch's own needs a GPU."""

    def forward(self, values: Tensor) -> Tensor:
        rows = values.movedim(1, -1).flatten(0, -2).to(self.weight.dtype)
        moments = torch.var_mean(rows, dim=0, correction=0)[::-1] if self.training else None
        scale, shift = scale_and_shift(self, moments, len(rows))
        return torch.addcmul(shift, values.movedim(1, -1), scale).movedim(-1, 1).to(values.dtype)


def synchronise_batch_norms(model: nn.Module) -> None:
    """In place, so that optimisers and checkpoints see the same tensors under the same names."""
    for module in model.modules():
        if type(module) in _BATCH_NORMS and module.affine and module.track_running_stats:
            module.__class__ = SynchronisedBatchNorm


def _of_all_processes(mean: Tensor, variance: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The joint mean and variance `(C,)`, and the factor that unbiases that variance."""
    exact = mean.double()
    own = torch.stack([torch.ones_like(exact), exact, variance + exact.square()])
    total, sums, squares = _SumOverProcesses.apply(count * own)
    joint = (
        sums / total,
        squares / total - (sums / total).square(),
        total / (total - 1).clamp_min(1),
    )
    return joint[0].to(mean), joint[1].to(mean), joint[2].to(mean)


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        values = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(values)
        return values

    backward = forward
