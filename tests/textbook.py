"""Plain PyTorch forms of the fast code: the tests' oracle and the benchmarks' baseline."""

import math
from itertools import pairwise

import torch
from torch import nn


def layers(widths, dropout=0.0, slope=0.0):
    def activation():
        return nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)

    blocks = [
        (nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), activation())
        for inputs, outputs in pairwise(widths)
    ]
    return nn.Sequential(*(nn.Sequential(*block, nn.Dropout(dropout)) for block in blocks))


def head(inputs, classes, dropout, slope=0.0):
    return nn.Sequential(layers([inputs, 512, 256], dropout, slope), nn.Linear(256, classes))


def on_points(mlp, clouds):
    """`(B, ..., K)` to `(B, ..., C)`."""
    return mlp(clouds.flatten(0, -2)).unflatten(0, clouds.shape[:-1])


class Classifier(nn.Module):
    """Maps positions `(B, n, 3)` to scores `(B, classes)` and a penalty.

    Its tensors stand in the same order as those of pcbench's model.
    """

    def copy_weights(self, model):
        self.load_state_dict(dict(zip(self.state_dict(), model.state_dict().values(), strict=True)))
        return self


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


class PointNet(Classifier):
    def __init__(self, classes, tnet=True, before=(64, 64), after=(64, 128, 1024), dropout=0.3):
        super().__init__()
        self.input_tnet = TNet(3) if tnet else None
        self.before = layers([3, *before])
        self.feature_tnet = TNet(before[-1]) if tnet else None
        self.after = layers([before[-1], *after])
        self.head = head(after[-1], classes, dropout)

    def forward(self, clouds):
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


def pick(values, indices):
    """Values `(B, n, C)` at indices `(B, ...)` into each cloud."""
    starts = torch.arange(len(values), device=values.device)[:, None] * values.shape[1]
    rows = (indices.flatten(1) + starts).flatten()
    return values.flatten(0, 1).index_select(0, rows).unflatten(0, indices.shape)


def farthest_points(clouds, count):
    gaps = torch.full(clouds.shape[:2], math.inf, device=clouds.device)
    chosen = [torch.zeros(len(clouds), dtype=torch.int64, device=clouds.device)]
    for _ in range(min(count, clouds.shape[1]) - 1):
        gaps = torch.minimum(gaps, (clouds - pick(clouds, chosen[-1][:, None])).square().sum(dim=2))
        chosen.append(gaps.argmax(dim=1))
    return torch.stack(chosen, dim=1)


def nearest(clouds, queries, k, radius=math.inf):
    """`(B, m, k)` under pcbench's rule for ties and caps."""
    distances, order = (queries[:, :, None] - clouds[:, None]).square().sum(3).sort(stable=True)
    padding = 0, k - clouds.shape[1]
    within = nn.functional.pad(distances <= radius**2, padding)
    return torch.where(within, nn.functional.pad(order, padding), order[..., :1])


@torch.no_grad()
def nearest_fast(clouds, queries, k, radius=math.inf):
    """As the papers' code finds them: by a matrix product, with ties left to chance."""
    with torch.autocast(clouds.device.type, enabled=False):
        wide = torch.promote_types(clouds.dtype, torch.float32)
        clouds, queries = clouds.to(wide), queries.to(wide)
        partial = torch.baddbmm(clouds.square().sum(dim=2)[:, None], queries, clouds.mT, alpha=-2)
        distances, order = partial.topk(min(k, clouds.shape[1]), largest=False)
        within = distances + queries.square().sum(dim=2, keepdim=True) <= radius**2
    padding = 0, k - order.shape[2]
    return torch.where(
        nn.functional.pad(within, padding), nn.functional.pad(order, padding), order[..., :1]
    )


class Dgcnn(Classifier):
    def __init__(self, classes, dropout=0.5):
        super().__init__()
        widths = pairwise([3, 64, 64, 128, 256])
        self.blocks = nn.ModuleList(layers([2 * a, b], slope=0.2) for a, b in widths)
        self.lift = layers([512, 1024], slope=0.2)
        self.head = head(2048, classes, dropout, slope=0.2)

    def forward(self, clouds):
        outputs = [clouds]
        for block in self.blocks:
            centres = outputs[-1][:, :, None].expand(-1, -1, 20, -1)
            others = pick(outputs[-1], nearest_fast(outputs[-1], outputs[-1], 20))
            edges = on_points(block, torch.cat([others - centres, centres], dim=3))
            outputs.append(edges.max(dim=2).values)
        lifted = on_points(self.lift, torch.cat(outputs[1:], dim=2))
        return self.head(torch.cat([lifted.max(dim=1).values, lifted.mean(dim=1)], dim=1)), 0.0


def abstract(mlp, clouds, features, count, radius, k, unit=1.0):
    """The centres' indices, their positions, and the maximum of `mlp` over each one's ball."""
    chosen = farthest_points(clouds, count)
    centres = pick(clouds, chosen)
    ball = nearest_fast(clouds, centres, k, radius)
    grouped = (pick(clouds, ball) - centres[:, :, None]) / unit
    if features is not None:
        grouped = torch.cat([grouped.to(features.dtype), pick(features, ball)], dim=3)
    return chosen, centres, on_points(mlp, grouped).max(dim=2).values


class PointNet2(Classifier):
    def __init__(self, classes, dropout=0.4):
        super().__init__()
        self.first, self.second = layers([3, 64, 64, 128]), layers([131, 128, 128, 256])
        self.last = layers([259, 256, 512, 1024])
        self.head = head(1024, classes, dropout)

    def forward(self, clouds):
        _, clouds, features = abstract(self.first, clouds, None, 512, 0.2, 32)
        _, clouds, features = abstract(self.second, clouds, features, 128, 0.4, 64)
        last = on_points(self.last, torch.cat([clouds, features], dim=2))
        return self.head(last.max(dim=1).values), 0.0


class PointNeXt(Classifier):
    def __init__(self, classes, dropout=0.5):
        super().__init__()
        self.stem = nn.Linear(3, 32)
        self.stages = nn.ModuleList()
        for width in (32, 64, 128, 256):
            mlp = layers([3 + width, width, 2 * width])
            mlp[-1][2] = nn.Identity()  # the ReLU follows the skip connection
            self.stages.append(nn.ModuleList([mlp, nn.Linear(width, 2 * width)]))
        self.last = layers([515, 512, 512])
        self.head = head(512, classes, dropout)

    def forward(self, clouds):
        features = self.stem(clouds)
        for index, (mlp, skip) in enumerate(self.stages):
            radius, count = 0.15 * 1.5**index, max(clouds.shape[1] // 2, 1)
            chosen, clouds, pooled = abstract(mlp, clouds, features, count, radius, 32, radius)
            features = (pooled + skip(pick(features, chosen))).relu()
        last = on_points(self.last, torch.cat([clouds, features], dim=2))
        return self.head(last.max(dim=1).values), 0.0


CLASSIFIERS = {"pointnet": PointNet, "pointnet2": PointNet2, "dgcnn": Dgcnn, "pointnext": PointNeXt}
