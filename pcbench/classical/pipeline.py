"""An encoder and a classifier, as a model like any other."""

import numpy as np
import torch
from torch import Tensor

from pcbench.batch import Batch
from pcbench.classical.base import Classifier, Curve, Encoder, runs_of, samples_of
from pcbench.console import track
from pcbench.data.dataset import Split
from pcbench.errors import DivergedError, InputError
from pcbench.models.base import Architecture, Network
from pcbench.problem import Problem


class Pipeline(Network):
    """Classifies images or clouds. It has no gradients: `fit` takes the place of training."""

    def __init__(
        self, architecture: Architecture, problem: Problem, encoder: Encoder, classifier: Classifier
    ) -> None:
        super().__init__(architecture, problem)
        self.encoder, self.classifier = encoder, classifier

    def fit(self, train: Split, seed: int) -> Curve:
        """Fit on all of `train`, and return the curve by which its settings were chosen."""
        seed %= 2**32  # scikit-learn takes no more
        self.encoder.fit(train, seed)
        runs = runs_of(len(train))
        vectors = np.concatenate(
            [self._encoded(train[run]) for run in track(runs, "Encoding", len(runs))]
        )
        return self.classifier.fit(vectors, train.labels, seed)

    def forward(self, batch: Batch) -> Tensor:
        """Logits `(B, classes)` on the batch's device, whose softmax is a confidence."""
        if not all(values.numel() for values in self.buffers()):
            raise InputError(f"This {self.architecture.name} is not fitted. Call its fit first.")
        logits = [self.classifier(self._encoded(batch[run])) for run in runs_of(len(batch))]
        return torch.from_numpy(np.concatenate(logits)).float().to(batch.ids.device)

    def scores_and_penalty(self, clouds: Batch) -> tuple[Tensor, float]:
        return self(clouds), 0.0

    def capturable(self, device: torch.device) -> bool:
        return False

    def _encoded(self, batch: Batch) -> np.ndarray:
        samples = samples_of(batch)
        if not self.problem.images and not all(np.isfinite(cloud).all() for cloud in samples):
            raise DivergedError("A cloud has NaN or infinite positions, so it has no features.")
        return self.encoder(samples)
