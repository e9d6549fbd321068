"""Losses over scores `(M, C)`. Unlabelled rows count for nothing, and none of them syncs."""

import torch
from torch import Tensor
from torch.nn import functional

from pcbench.problem import IGNORED


def classification_loss(scores: Tensor, truth: Tensor, smoothing: float) -> Tensor:
    """Cross-entropy, averaged over the labelled rows; 0 if there are none.

    The truth is labels `(M,)` or shares `(M, C)`.
    """
    if truth.ndim == 2:
        return functional.cross_entropy(scores, truth, label_smoothing=smoothing)
    total = functional.cross_entropy(
        scores, truth, ignore_index=IGNORED, reduction="sum", label_smoothing=smoothing
    )
    return total / (truth != IGNORED).sum().clamp_min(1)


def lovasz_loss(scores: Tensor, truth: Tensor) -> Tensor:
    """Lovász-softmax (Berman et al., 2018): a smooth 1 - IoU, averaged over the present classes."""
    classes = torch.arange(scores.shape[1], device=scores.device)
    members = (classes[:, None] == truth).to(scores.dtype)
    # An ignored row has no error, so it sorts last and adds nothing.
    errors = (members - scores.softmax(dim=1).T).abs() * (truth != IGNORED)
    errors, order = errors.sort(dim=1, descending=True)
    members, sizes = members.gather(1, order), members.sum(dim=1, keepdim=True)
    missed = 1 - (sizes - members.cumsum(dim=1)) / (sizes + (1 - members).cumsum(dim=1))
    weights = missed.diff(dim=1, prepend=torch.zeros_like(sizes)) * (sizes > 0)
    return (errors * weights).sum() / (sizes > 0).sum().clamp_min(1)
