"""Paired randomness: every draw is a hash of a cloud's id, so order and device play no part."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from pcbench.settings import hash_to_int

# SplitMix64's constants, as signed integers.
_STRIDE = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def _mix(state: Tensor) -> Tensor:
    for shift, factor in _ROUNDS:
        state = (state ^ ((state >> shift) & (2 ** (64 - shift) - 1))) * factor
    return state ^ ((state >> 31) & (2**33 - 1))


@dataclass(frozen=True)
class Draws:
    """Random numbers for B clouds. Draws with the same `name` are the same numbers."""

    keys: Tensor
    """`(B,)` int64: at first the clouds' ids."""

    def fork(self, salt: int | str | Tensor) -> "Draws":
        """Independent draws for each value of `salt`, which may be an int64 scalar tensor."""
        number = _mix(salt + _STRIDE) if isinstance(salt, Tensor) else hash_to_int(salt)
        return Draws(_mix(self.keys + number))

    def bits(self, name: str, *shape: int) -> Tensor:
        """`(B, *shape)` int64, every value as likely as another."""
        counter = torch.arange(1, math.prod(shape) + 1, device=self.keys.device)
        return _mix(self.fork(name).keys[:, None] + counter * _STRIDE).view(len(self.keys), *shape)

    def uniform(self, name: str, *shape: int) -> Tensor:
        """`(B, *shape)` float32 in (0, 1)."""
        return ((self.bits(name, *shape) & (2**23 - 1)) + 0.5) / 2**23

    def signed(self, name: str, *shape: int) -> Tensor:
        """`(B, *shape)` float32 in (-1, 1)."""
        return 2 * self.uniform(name, *shape) - 1

    def normal(self, name: str, *shape: int) -> Tensor:
        return math.sqrt(2) * self.signed(name, *shape).erfinv()

    def direction(self, name: str, *shape: int) -> Tensor:
        """`(B, *shape, 3)` unit vectors, uniform over the sphere."""
        vectors = self.normal(name, *shape, 3)
        return vectors / vectors.norm(dim=-1, keepdim=True)

    def integers(self, name: str, limit: int | Tensor, *shape: int) -> Tensor:
        """`(B, *shape)` int64 from 0 to `limit - 1`."""
        return self.bits(name, *shape) % limit

    def choose(self, name: str, count: int, size: int) -> Tensor:
        """The first `count` of a shuffle of `range(size)`: `(B, count)`."""
        return self.bits(name, size).topk(count, largest=False).indices
