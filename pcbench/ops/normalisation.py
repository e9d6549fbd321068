"""BatchNorm for layers that know their output's moments without forming that output."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def scale_and_shift(
    norm: Any, moments: Sequence[Tensor] | None = None, count: int = 0
) -> tuple[Tensor, Tensor]:
    """The `nn.BatchNorm1d` `norm` as `x * scale + shift`, both `(C,)`.

    In training, `moments` are the mean and the biased variance of the batch's `count` values, and
    the running statistics follow them.
    """
    mean, variance = moments if norm.training and moments else (norm.running_mean, norm.running_var)
    if norm.training:
        variance = variance.clamp_min(0)
        with torch.no_grad():
            norm.num_batches_tracked += 1
            rate = 1 / norm.num_batches_tracked.to(mean) if norm.momentum is None else norm.momentum
            norm.running_mean.lerp_(mean, rate)
            norm.running_var.lerp_(variance * (count / max(count - 1, 1)), rate)
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    return scale, norm.bias - mean * scale
