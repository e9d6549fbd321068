"""The recipe: optimiser, schedule and loss settings."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from pcbench.models.sparse_layers import SparseDense
from pcbench.settings import Settings, Share
from pcbench.training.hardware import has_fast_bfloat16

_MUON_MIN_WIDTH = 64


class Recipe(Settings):
    optimizer: Literal["adamw", "muon"] = "adamw"
    """`muon` takes the hidden weight matrices and sparse kernels, and leaves the rest to AdamW."""
    lr: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    warmup: Share = 0.03
    """The share of the steps over which the rate rises; a cosine then takes it to zero."""
    label_smoothing: Share = 0.2
    lovasz: NonNegativeFloat = 0.0
    """The weight of the Lovász loss beside cross-entropy, for segmentation."""

    def rate(self, step: int, total: int) -> float:
        rise = (step + 1) / max(self.warmup * total, 1)
        return self.lr * min(rise, (1 + math.cos(math.pi * step / total)) / 2)

    def optimizers(self, model: nn.Module, rate: Tensor) -> list[torch.optim.Optimizer]:
        """Optimisers that read the scalar `rate` on the device, so a graph can capture them."""
        hidden: list[nn.Parameter] = []
        weights: list[nn.Parameter] = []
        vectors: list[nn.Parameter] = []
        kernels = {f"{n}.weight" for n, m in model.named_modules() if isinstance(m, SparseDense)}
        for name, parameter in model.named_parameters():
            wide = parameter.ndim == 2 and min(parameter.shape) >= _MUON_MIN_WIDTH
            wide |= name in kernels and parameter.shape[:2].numel() >= _MUON_MIN_WIDTH
            if self.optimizer == "muon" and wide and not name.endswith("output.weight"):
                hidden.append(parameter)
            else:
                (weights if parameter.ndim > 1 else vectors).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": weights},
            {"params": vectors, "weight_decay": 0.0},
        ]
        adamw = torch.optim.AdamW(
            groups, rate, weight_decay=self.weight_decay, fused=True, capturable=rate.is_cuda
        )
        return [adamw, Muon(hidden, rate, self.weight_decay)] if hidden else [adamw]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised updates (Jordan et al., 2024), sized like AdamW's.

    torch's own always works in bfloat16, which most CPUs only emulate, and reads its rate on
    the host, which a captured graph cannot.
    """

    def __init__(self, matrices: Iterable[nn.Parameter], lr: Tensor, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            rate, momentum = group["lr"], group["momentum"]
            for matrix in (p for p in group["params"] if p.grad is not None):
                if not self.state[matrix]:
                    self.state[matrix]["average"] = torch.zeros_like(matrix)
                average = self.state[matrix]["average"].lerp_(matrix.grad, 1 - momentum)
                update = _orthogonalised(matrix.grad.lerp(average, momentum).flatten(0, -2))
                matrix.mul_(1 - rate * group["weight_decay"])
                size = -0.2 * math.sqrt(max(update.shape))
                matrix.addcmul_(update.reshape_as(matrix), rate, value=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values pushed towards 1, by five Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / matrix.norm().clamp_min(1e-7)
    wide = wide.bfloat16() if has_fast_bfloat16(matrix.device) else wide
    for _ in range(5):
        square = wide @ wide.T
        polynomial = torch.addmm(square, square, square, beta=-4.7750, alpha=2.0315)
        wide = torch.addmm(wide, polynomial, wide, beta=3.4445)
    return wide.T if tall else wide
