"""What the trainer asks of a neural recommender's network."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.nn.segments import softmax_by, sum_by


@dataclass(frozen=True)
class Batch:
    """Sessions laid end to end, without padding: an entry for each of their newest items."""

    rows: Tensor  # the session of each entry
    items: Tensor  # its row in the item vectors
    ages: Tensor  # 0 for a session's last item
    last: Tensor  # the last entry of each session

    @classmethod
    def of(cls, prefixes: Prefixes, max_length: int, device: torch.device) -> Self:
        rows, items, ages = prefixes.entries(max_length)
        arrays = rows, items, ages, (ages == 0).nonzero()[0]
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))

    def sum(self, entries: Tensor) -> Tensor:
        """Add up each session's entries."""
        return sum_by(self.rows, entries, len(self.last))

    def mean(self, entries: Tensor) -> Tensor:
        return self.sum(entries) / self.sum(torch.ones_like(entries[:, :1]))

    def spread(self, sessions: Tensor) -> Tensor:
        """Repeat each session's row for each of its entries."""
        return sessions.index_select(0, self.rows)

    def softmax(self, logits: Tensor) -> Tensor:
        """Softmax of a logit for each entry, within each session."""
        return softmax_by(self.rows, logits, len(self.last))


@dataclass(frozen=True)
class Step:
    """What one step of training reads. The batch's items and the targets are positions in `items`."""

    items: Tensor  # the candidates
    batch: Batch
    targets: Tensor
    weights: Tensor  # of the sessions, adding up to 1
    shift: Tensor  # for each candidate, minus the log of its chance to be one
    certain: tuple[Tensor, Tensor]  # each prefix with its whole session's items, which are no matter of chance
    own: Tensor  # 1 where the item is in the prefix, and 0 where it is still to come


def constant(array: NDArray[Any]) -> Tensor:
    """Part of the catalogue, which moves with a network to its device but is not saved among its weights."""
    return nn.Buffer(torch.tensor(array), persistent=False)


class ItemTable(nn.Module):
    """A learned row for each item, of which a step updates only those that it reads."""

    def __init__(self, size: int, width: int, spread: float = 0) -> None:
        """With no `spread`, rows start at zero, and stay there for an item that training never meets."""
        super().__init__()
        self.weight = nn.Parameter(spread * torch.randn(size, width) if spread else torch.zeros(size, width), False)
        self.read: list[tuple[Tensor, Tensor]] = []  # items and their rows, whose gradients the optimiser collects

    def forward(self, items: Tensor) -> Tensor:
        rows = self.weight.index_select(0, items.flatten())
        if self.training and torch.is_grad_enabled():
            self.read.append((items.flatten(), rows.requires_grad_()))
        return rows.view(*items.shape, rows.shape[1])


class Network(nn.Module):
    static_shapes = False  # true where no shape or branch depends on a tensor's values: a GPU then replays its steps

    def __init__(self) -> None:
        super().__init__()
        # Every network learns how much to favour a session's own items, so that comparisons stay fair.
        self.repeat_bonus = nn.Parameter(torch.zeros(()))

    def cloned(self) -> Self:
        """With weights of its own. What it holds of the catalogue is shared."""
        saved = self.state_dict()
        return copy.deepcopy(self, {id(held): held for name, held in self.named_buffers() if name not in saved})

    def rewind(self, weights: dict[str, Tensor]) -> None:
        """Go back to `weights`, from a step that was broken off."""
        self.load_state_dict(weights)
        self.zero_grad()
        for module in self.modules():
            if isinstance(module, ItemTable):
                module.read.clear()

    def observe(self, sessions: Sessions) -> None:
        """Fill buffers that come from counting the training sessions, such as each item's neighbours."""

    def embed(self, items: Tensor) -> Tensor:
        """A row for each item, holding all that `forward` needs to know of it. No row depends on another."""
        raise NotImplementedError

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        """Score every row of `vectors` for each session."""
        raise NotImplementedError

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor | float:
        """Added to the softmax loss. `vectors` are those of the step's items."""
        return 0.0
