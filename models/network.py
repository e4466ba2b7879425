"""What the trainer asks of a neural recommender's network."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from windowshop.models.sessions import Indices, Prefixes


@dataclass(frozen=True)
class Batch:
    """Sessions laid end to end, without padding: an entry for each of their newest items."""

    rows: Tensor  # the session of each entry
    items: Tensor  # its row in the item vectors
    ages: Tensor  # 0 for a session's last item
    last: Tensor  # the last entry of each session

    @classmethod
    def of(cls, prefixes: Prefixes, max_length: int, device: torch.device, columns: Indices | None = None) -> Self:
        """`columns` maps item indices to rows of the item vectors, where those hold only part of the catalogue."""
        rows, items, ages = prefixes.entries(max_length)
        arrays = rows, items if columns is None else columns[items], ages, (ages == 0).nonzero()[0]
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))

    def sum(self, entries: Tensor) -> Tensor:
        """Add up each session's entries."""
        return entries.new_zeros(len(self.last), *entries.shape[1:]).index_add(0, self.rows, entries)

    def mean(self, entries: Tensor) -> Tensor:
        return self.sum(entries) / self.sum(torch.ones_like(entries[:, :1]))

    def spread(self, sessions: Tensor) -> Tensor:
        """Repeat each session's row for each of its entries."""
        return sessions.index_select(0, self.rows)

    def softmax(self, logits: Tensor) -> Tensor:
        """Softmax of a logit for each entry, within each session."""
        peak = logits.new_empty(len(self.last)).scatter_reduce(
            0, self.rows, logits.detach(), "amax", include_self=False
        )
        weights = (logits - self.spread(peak)).exp()
        return weights / self.spread(self.sum(weights))


def constant(array: NDArray[Any]) -> Tensor:
    """Part of the catalogue, which moves with a network to its device but is not saved among its weights."""
    return nn.Buffer(torch.tensor(array), persistent=False)


class ItemTable(nn.Embedding):
    """A learned row for each item. Rows start at zero, and stay there for an item that training never meets."""

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Every network learns how much to favour a session's own items, so that comparisons stay fair.
        self.repeat_bonus = nn.Parameter(torch.zeros(()))

    def embed(self, items: Tensor) -> Tensor:
        """A row for each item, holding all that `forward` needs to know of it. No row depends on another."""
        raise NotImplementedError

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        """Score every row of `vectors` for each session."""
        raise NotImplementedError

    def extra_loss(self, items: Tensor) -> Tensor | float:
        return 0.0
