"""Item vectors that a training step takes over from the steps just before it, instead of working them out again."""

from collections.abc import Callable

import torch
from torch import Tensor


class Reuse:
    """Popular items are in nearly every batch, and their vectors hardly move in a few steps."""

    def __init__(self, size: int, steps: int) -> None:
        self.steps, self.now = steps, 0
        self.made = torch.full((size,), -steps)  # the step in which each item's vector was worked out
        self.vectors: Tensor | None = None

    def __call__(self, items: Tensor, ordinary: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """A vector for each of the distinct `items`. `compute` gives those of some rows, and only they get a gradient.

        At least half are worked out, so that every step teaches the network. So is any item that is not `ordinary`.
        """
        self.now += 1
        ages, order = (self.now - self.made[items]).where(ordinary, self.steps + 1).sort(stable=True)
        fresh = order[min(int((ages <= self.steps).sum()), len(items) // 2) :]
        computed = compute(fresh)
        if self.vectors is None:
            self.vectors = computed.new_zeros(len(self.made), computed.shape[1])
        kept = ordinary[fresh]
        self.vectors[items[fresh[kept]]], self.made[items[fresh[kept]]] = computed.detach()[kept], self.now
        # The others' gradient reaches what all vectors have in common, where it cancels most of the fresh ones'.
        common = computed.mean(0)
        return (self.vectors[items] + (common - common.detach())).index_copy(0, fresh, computed)
