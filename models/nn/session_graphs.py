"""A session as a directed graph: a node for each distinct item, and an edge from each item to the next."""

import torch
from torch import Tensor, nn

from windowshop.models.nn.network import Batch
from windowshop.models.nn.segments import sum_by


def paired(first: Tensor, second: Tensor) -> Tensor:
    """One number for each pair of indices, which sorts as the pairs do."""
    return first * 2**32 + second


def unpaired(pairs: Tensor) -> tuple[Tensor, Tensor]:
    return pairs // 2**32, pairs % 2**32


def first_visits(batch: Batch) -> Tensor:
    """For each entry, the first entry of its session with the same item. That one stands for the node."""
    keys = paired(batch.rows, batch.items)
    ordered, order = keys.sort(stable=True)
    return order[torch.searchsorted(ordered, keys)]


class GatedGraph(nn.Module):
    """A GRU cell updates each node from the means over its incoming and its outgoing edges (Li et al., ICLR 2016)."""

    def __init__(self, d: int, steps: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(2 * d, d)
        self.steps = steps

    def forward(self, batch: Batch, states: Tensor) -> Tensor:
        """(entries, d) to (entries, d). Each visit to a node holds a copy of its state, which keeps shapes static."""
        nodes = first_visits(batch)
        has_next = batch.ages > 0
        # For each entry, the entries before and after it, and the share of its node's edges that each one makes up.
        entries = torch.arange(len(nodes), device=nodes.device)
        beside = torch.stack([entries.roll(1), entries.roll(-1)], 1).flatten()
        edges = torch.stack([has_next.roll(1), has_next], 1).to(states.dtype)  # (entries, 2): incoming, outgoing
        shares = edges / sum_by(nodes, edges, len(nodes))[nodes].clamp(min=1)
        for _ in range(self.steps):
            messages = states.index_select(0, beside).view(len(nodes), 2, -1) * shares[:, :, None]  # (entries, 2, d)
            received = sum_by(nodes, messages.flatten(1), len(nodes)).index_select(0, nodes)  # (entries, 2d)
            states = self.cell(received, states)
        return states
