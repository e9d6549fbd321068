"""The confusion accumulator. It is no torchmetrics Metric, whose import takes over a second."""

import torch
from torch import Tensor, distributed

from pcbench.errors import InputError
from pcbench.problem import IGNORED
from pcbench.runs.outcomes import CONFIDENCE_BINS, Outcomes

_CONFIDENCE_STEPS = 2**24  # confidences are summed as integers, so that order plays no part


class ConfusionAccumulator:
    """Exact counts of (cloud, repeat, truth, prediction, confidence bin), kept on the device."""

    def __init__(self, classes: int, labels: Tensor, shared: bool = False) -> None:
        """`labels` `(S,)` are the classes or categories of all the clouds to come.

        If `shared`, several processes each count some of them, and all get the sum.
        """
        self.classes, self.labels, self.shared = classes, labels.cpu(), shared
        self.counted = [labels.new_zeros((0, 3))]  # rows of key, count and summed confidence

    def update(
        self, sample: Tensor, truth: Tensor, prediction: Tensor, confidence: Tensor, repeat: int = 0
    ) -> None:
        """Count M answers; every tensor is `(M,)`, and `sample` is the cloud's index."""
        bins = (confidence * CONFIDENCE_BINS).long().clamp(0, CONFIDENCE_BINS - 1)
        keys = ((repeat * len(self.labels) + sample) * self.classes + truth) * self.classes
        keys = (keys + prediction) * CONFIDENCE_BINS + bins
        # A class id out of range would land in another's cell, so it gets a key of its own.
        lowest, highest = torch.minimum(truth, prediction), torch.maximum(truth, prediction)
        keys = torch.where((lowest < 0) | (highest >= self.classes), -2, keys)
        keys = torch.where(truth == IGNORED, -1, keys)
        steps = (confidence * _CONFIDENCE_STEPS).long()
        rows = torch.stack([keys, torch.ones_like(keys), steps], dim=1)
        self.counted.append(_merged(rows) if len(rows) > len(self.labels) else rows)

    def outcomes(self) -> Outcomes:
        rows = _merged(torch.cat(self.counted)).cpu()
        if self.shared:
            shares = [rows] * distributed.get_world_size()
            distributed.all_gather_object(shares, rows)
            rows = _merged(torch.cat(shares))
        if (rows[:, 0] == -2).any():
            raise InputError(f"A label or a prediction lies outside 0 to {self.classes - 1}.")
        keys, count, steps = rows[rows[:, 0] >= 0].unbind(dim=1)
        pairs, clouds = keys // CONFIDENCE_BINS % self.classes**2, len(self.labels)
        passes = keys // (CONFIDENCE_BINS * self.classes**2)
        confusion = count.new_zeros(self.classes**2).index_add_(0, pairs, count)
        return Outcomes(
            sample=(passes % clouds).int().numpy(),
            repeat=(passes // clouds).int().numpy(),
            truth=(pairs // self.classes).int().numpy(),
            prediction=(pairs % self.classes).int().numpy(),
            count=count.numpy(),
            confidence=(steps.double() / count / _CONFIDENCE_STEPS).float().numpy(),
            labels=self.labels.numpy(),
            confusion=confusion.view(self.classes, self.classes).numpy(),
        )


def _merged(rows: Tensor) -> Tensor:
    """Rows `(M, 3)` with those of equal key added up."""
    keys, group = rows[:, 0].unique(return_inverse=True)
    sums = [keys.new_zeros(len(keys)).index_add_(0, group, column) for column in rows.T[1:]]
    return torch.stack([keys, *sums], dim=1)
