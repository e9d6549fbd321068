"""Plain PyTorch forms of the fast code: the tests' oracle and the benchmarks' baseline."""

from itertools import pairwise

import torch
from torch import nn


def layers(widths, dropout=0.0):
    blocks = [
        (nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))
        for inputs, outputs in pairwise(widths)
    ]
    return nn.Sequential(*(nn.Sequential(*block, nn.Dropout(dropout)) for block in blocks))


def on_points(mlp, clouds):
    """`(B, n, K)` to `(B, n, C)`."""
    return mlp(clouds.flatten(0, 1)).unflatten(0, clouds.shape[:2])


class TNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.points = layers([width, 64, 128, 1024])
        self.head = nn.Sequential(layers([1024, 512, 256]), nn.Linear(256, width * width))
        nn.init.zeros_(self.head[1].weight)
        nn.init.zeros_(self.head[1].bias)

    def forward(self, clouds):
        width = clouds.shape[2]
        change = self.head(on_points(self.points, clouds).max(dim=1).values)
        return change.view(-1, width, width) + torch.eye(width, device=clouds.device)


class PointNet(nn.Module):
    """Its tensors stand in the same order as those of pcbench's classifier."""

    def __init__(self, classes, tnet=True, before=(64, 64), after=(64, 128, 1024), dropout=0.3):
        super().__init__()
        self.input_tnet = TNet(3) if tnet else None
        self.before = layers([3, *before])
        self.feature_tnet = TNet(before[-1]) if tnet else None
        self.after = layers([before[-1], *after])
        self.head = nn.Sequential(layers([after[-1], 512, 256], dropout), nn.Linear(256, classes))

    def forward(self, clouds):
        """Scores `(B, classes)` and the orthogonality penalty, for positions `(B, n, 3)`."""
        penalty = 0.0
        if self.input_tnet is not None:
            clouds = clouds @ self.input_tnet(clouds)
        features = on_points(self.before, clouds)
        if self.feature_tnet is not None:
            matrices = self.feature_tnet(features)
            features = features @ matrices
            error = matrices @ matrices.mT - torch.eye(matrices.shape[1], device=clouds.device)
            penalty = 0.001 * error.square().sum() / len(clouds)
        return self.head(on_points(self.after, features).max(dim=1).values), penalty

    def copy_weights(self, model):
        self.load_state_dict(dict(zip(self.state_dict(), model.state_dict().values(), strict=True)))
        return self
