"""Attention that makes one vector of a session's entries, in the forms that several papers share."""

import torch
from torch import Tensor, nn

from windowshop.models.nn.layers import passing, small_embedding
from windowshop.models.nn.network import Batch


class SoftAttention(nn.Module):
    """The weight qᵀ σ(W₁ key + W₂ context + b) of each entry, given its session's context. It is not normalised."""

    def __init__(self, d: int, keys: int = 1, contexts: int = 1) -> None:
        super().__init__()
        self.w1 = nn.Linear(keys * d, d, bias=False)
        self.w2 = nn.Linear(contexts * d, d)
        self.q = nn.Parameter(torch.full((d, 1), 1 / d))  # every entry starts with a weight near a half

    def forward(self, batch: Batch, keys: Tensor, contexts: Tensor) -> Tensor:
        """(entries, keys · d) and (sessions, contexts · d) give (entries, 1)."""
        weights: Tensor = batch.spread(self.w2(contexts)).addmm_(keys, self.w1.weight.T).sigmoid_() @ self.q
        return weights


class LastItemReadout(nn.Module):
    """A linear map of the last entry, and of all entries weighted by their attention to the last."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.attention = SoftAttention(d)
        self.w3 = passing(d, 0.5, 1)

    def forward(self, batch: Batch, states: Tensor) -> Tensor:
        """(entries, d) to (sessions, d)."""
        last = states.index_select(0, batch.last)
        attended = batch.sum(self.attention(batch, states, last) * states)
        session: Tensor = self.w3(torch.cat([last, attended], 1))
        return session


class PositionalReadout(nn.Module):
    """The entries, weighted by how each one, with its distance from the end, attends to their mean."""

    def __init__(self, d: int, max_length: int) -> None:
        super().__init__()
        self.ages = small_embedding(max_length, d)
        self.join = nn.Linear(2 * d, d)
        self.attention = SoftAttention(d)

    def forward(self, batch: Batch, states: Tensor) -> Tensor:
        """(entries, d) to (sessions, d)."""
        with_position = self.join(torch.cat([states, self.ages(batch.ages)], 1)).tanh()
        return batch.sum(self.attention(batch, with_position, batch.mean(states)) * states)
