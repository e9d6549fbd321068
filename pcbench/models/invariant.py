"""Rotation invariance for any object model, by averaging over a cloud's principal frames."""

from dataclasses import replace
from itertools import combinations, product

import torch
from torch import Tensor

from pcbench.batch import Clouds
from pcbench.errors import InputError
from pcbench.models.base import Architecture, Network
from pcbench.models.layers import full_precision
from pcbench.ops.neighbours import knn
from pcbench.problem import Problem
from pcbench.transforms.geometry import linear_map, rotation_about

_AXIS_NOISE = 0.1  # of the covariance, relative to its eigenvalues
_NEIGHBOURS = 12


class InPrincipalAxes(Network):
    """Shows a network each cloud centred and turned into its principal axes.

    Each axis is known only up to its sign: training picks one of the 8 choices at random, and
    evaluation averages over all. Two axes of near-equal spread are hardly known at all, so training
    also turns them by as much as noise would, and points get features that such turns leave alone.
    """

    def __init__(self, architecture: Architecture, problem: Problem) -> None:
        if problem.scenes:
            raise InputError("model.invariant is for objects: a scene's up axis carries meaning.")
        super().__init__(architecture, problem)
        described = problem.model_copy(update={"features": (*problem.features, "invariants")})
        self.network = architecture.network(described)
        self.signs: Tensor
        self.register_buffer("signs", torch.tensor([*product((1.0, -1.0), repeat=3)]), False)

    def capturable(self, device: torch.device) -> bool:
        return super().capturable(device) and self.network.capturable(device)

    def prepare(self, clouds: Clouds) -> Clouds:
        layout, dtype = clouds.layout, clouds.positions.dtype
        with full_precision(clouds.positions):
            positions = clouds.positions.double()
            positions = layout.add(positions, -layout.mean(positions))
            moments = torch.stack([layout.mean(positions * positions[:, [i]]) for i in range(3)], 1)
            axes = torch.linalg.eigh(moments.nan_to_num()).eigenvectors
            turned = linear_map(clouds, axes.mT.to(dtype))  # for the normals
            return replace(turned, positions=layout.matmul(positions, axes).to(dtype))

    def scores_and_penalty(self, clouds: Clouds) -> tuple[Tensor, Tensor | float]:
        with full_precision(clouds.positions):
            if self.training:
                clouds = linear_map(clouds, _likely_turns(clouds))
                choices = [self.signs[torch.randint(8, (len(clouds),), device=self.signs.device)]]
            else:
                choices = [signs.expand(len(clouds), 3) for signs in self.signs]
            clouds = clouds.with_fields(invariants=_invariants(clouds))
            frames = [linear_map(clouds, signs.diag_embed()) for signs in choices]
        scores, penalties = zip(*map(self.network.scores_and_penalty, frames), strict=True)
        return torch.stack(scores).mean(dim=0), penalties[0]


def _likely_turns(clouds: Clouds) -> Tensor:
    """How the principal axes would turn if noise were added to the covariance: `(B, 3, 3)`.

    Distinct axes barely move, and two of equal spread turn by any angle, which may swap them.
    """
    layout, positions = clouds.layout, clouds.positions
    spreads = layout.mean(positions.square()) - layout.mean(positions).square()
    basis = torch.eye(3, device=positions.device, dtype=positions.dtype)
    turns = basis
    for first, second in combinations(range(3), 2):
        size = _AXIS_NOISE * (spreads[:, first] * spreads[:, second]).abs().sqrt()
        across, along = size * torch.randn(2, len(clouds), device=positions.device)
        angles = torch.atan2(across, (spreads[:, second] - spreads[:, first]).abs() + along) / 2
        turns = rotation_about(basis[None, 3 - first - second], angles) @ turns
    return turns


def _invariants(clouds: Clouds) -> Tensor:
    """`(N, 10)`, the same under every choice of signs.

    A point's distance to the centre and to each axis; the share of its neighbourhood's spread that
    lies along its radius and along each axis; how far off-centre it sits in that neighbourhood;
    and how much that resembles a line.
    """
    positions, layout = clouds.positions, clouds.layout
    squares = positions.square()
    reach = squares.sum(dim=1, keepdim=True)
    nearest = knn(positions, layout, positions, layout, _NEIGHBOURS)
    offsets = (
        positions.index_select(0, nearest.flatten()).view(-1, _NEIGHBOURS, 3) - positions[:, None]
    )
    moments = offsets.mT @ offsets
    total = moments.diagonal(dim1=1, dim2=2).sum(dim=1, keepdim=True) + 1e-9
    moments = moments / total[:, :, None]
    radial = (positions[:, :, None] * moments * positions[:, None]).sum(dim=2).sum(1, keepdim=True)
    local = [
        radial / (reach + 1e-6),
        moments.diagonal(dim1=1, dim2=2),
        offsets.sum(dim=1).square().sum(dim=1, keepdim=True) / (_NEIGHBOURS * total),
        moments.square().sum(dim=(1, 2))[:, None],
    ]
    distances = torch.cat([reach, squares + squares.roll(1, dims=1)], dim=1).sqrt()
    return torch.cat([distances, *local], dim=1)
