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
    """Sessions laid end to end, without padding: an entry for each of their newest items.

    Shapes in the networks are written with `entries` for `len(rows)` and `sessions` for `len(last)`.
    """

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
        """Add up each session's entries: (entries, ...) to (sessions, ...)."""
        return sum_by(self.rows, entries, len(self.last))

    def mean(self, entries: Tensor) -> Tensor:
        """(entries, d) to (sessions, d)."""
        return self.sum(entries) / self.sum(torch.ones_like(entries[:, :1]))

    def spread(self, sessions: Tensor) -> Tensor:
        """Repeat each session's row for each of its entries: (sessions, ...) to (entries, ...)."""
        return sessions.index_select(0, self.rows)

    def softmax(self, logits: Tensor) -> Tensor:
        """Softmax within each session, of (entries,) or of each column of (entries, heads)."""
        return softmax_by(self.rows, logits, len(self.last))


@dataclass(frozen=True)
class Step:
    """What one step of training reads. The batch's items and the targets are positions in `items`."""

    items: Tensor  # the candidates
    batch: Batch
    targets: Tensor  # the next item of each of the batch's sessions
    weights: Tensor  # of the sessions, adding up to 1
    correction: Tensor  # logQ: for each candidate, minus the log of its probability of being sampled
    # Rows and columns of the (sessions, candidates) scores that pair each prefix with the items of its whole session.
    # Those items are always candidates, so they take no correction.
    in_session: tuple[Tensor, Tensor]
    in_prefix: Tensor  # for each of those pairs, 1 if the item is in the prefix, and 0 if it is still to come


def constant(array: NDArray[Any]) -> Tensor:
    """Part of the catalogue, which moves with a network to its device but is not saved among its weights."""
    return nn.Buffer(torch.tensor(array), persistent=False)


class ItemTable(nn.Module):
    """A learned row for each item, of which a step updates only those that it reads."""

    def __init__(self, size: int, width: int, spread: float = 0) -> None:
        """With no `spread`, rows start at zero, and stay there for an item that training never meets."""
        super().__init__()
        weight = spread * torch.randn(size, width) if spread else torch.zeros(size, width)
        self.weight = nn.Parameter(weight, requires_grad=False)
        self.read: list[tuple[Tensor, Tensor]] = []  # items and their rows, whose gradients the optimiser collects

    def forward(self, items: Tensor) -> Tensor:
        """(...) to (..., width)."""
        rows = self.weight.index_select(0, items.flatten())
        if self.training and torch.is_grad_enabled():
            self.read.append((items.flatten(), rows.requires_grad_()))
        return rows.view(*items.shape, rows.shape[1])


class Network(nn.Module):
    static_shapes = False  # true where no shape or branch depends on a tensor's values, which allows CUDA graphs
    tolerates_bfloat16 = False  # true where it was shown to learn as well in it; it needs `static_shapes`

    def __init__(self) -> None:
        super().__init__()
        # Every network learns how much to favour a session's own items, so that comparisons stay fair.
        self.repeat_bonus = nn.Parameter(torch.zeros(()))

    def cloned(self) -> Self:
        """A copy with weights of its own. The catalogue's constants are shared."""
        saved = self.state_dict()
        constants = {id(buffer): buffer for name, buffer in self.named_buffers() if name not in saved}
        return copy.deepcopy(self, constants)

    def rewind(self, weights: dict[str, Tensor]) -> None:
        """Go back to `weights` after an interrupted step, and drop its gradients."""
        self.load_state_dict(weights)
        self.zero_grad()
        for module in self.modules():
            if isinstance(module, ItemTable):
                module.read.clear()

    def observe(self, sessions: Sessions) -> None:
        """Fill buffers that come from counting the training sessions, such as each item's neighbours."""

    def embed(self, items: Tensor) -> Tensor:
        """(items, width): all that `forward` needs to know of each item. No row depends on another."""
        raise NotImplementedError

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        """Score every row of `vectors` (items, width) for each session: (sessions, items)."""
        raise NotImplementedError

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor | float:
        """Added to the softmax loss. `vectors` are those of the step's items: (candidates, width)."""
        return 0.0
