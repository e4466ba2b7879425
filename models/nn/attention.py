"""Self-attention within each of the sessions that a batch lays end to end."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from windowshop.models.nn.layers import dropout, passing
from windowshop.models.nn.network import Batch


class Bands:
    """The entries cut into blocks as long as a session can be. An entry's session lies in its block or one beside it.

    So the work grows with the number of entries, and no shape depends on where the sessions end.
    """

    def __init__(self, batch: Batch, max_length: int, causal: bool = False) -> None:
        self.count = len(batch.rows)
        self.size = min(max_length, len(batch.rows))
        self.causal = causal
        sessions = batch.rows[:, None] + 1  # padding gets 0, and attends to itself
        self.visible = self.queries(sessions) == self.keys(sessions).mT  # (blocks, size, window)
        if causal:
            self.visible = self.visible.tril(self.size)

    def queries(self, entries: Tensor) -> Tensor:
        """(entries, d) to (blocks, size, d)."""
        return pad(entries, (0, 0, 0, -self.count % self.size)).reshape(-1, self.size, entries.shape[1])

    def keys(self, entries: Tensor) -> Tensor:
        """(entries, d) to (blocks, window, d). A window is a block, the one before, and unless causal the one after."""
        blocks = pad(self.queries(entries), (0, 0, 0, 0, 1, 1))
        return torch.cat([blocks[:-2], blocks[1:-1]] + ([] if self.causal else [blocks[2:]]), 1)

    def entries(self, blocks: Tensor) -> Tensor:
        """(blocks, size, ...) back to (entries, ...)."""
        return blocks.flatten(0, 1)[: self.count]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int = 1) -> Tensor:
        """Multi-head attention within sessions. The inputs and the result are (entries, d)."""
        parts = self.queries(queries), self.keys(keys), self.keys(values)
        # (blocks, heads, size or window, d / heads)
        q, k, v = (torch.unflatten(part, 2, (heads, -1)).transpose(1, 2) for part in parts)
        return self.entries(scaled_dot_product_attention(q, k, v, self.visible[:, None]).transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Self-attention and then a feed-forward network, each normalised first, dropped out and added to its input."""

    def __init__(self, d: int, heads: int, inner: int, activation: nn.Module, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.norm = nn.LayerNorm(d)
        self.query = nn.Linear(d, d)
        self.key = nn.Linear(d, d, bias=False)
        # A block starts by adding the mean of what an entry can see, and nothing else.
        self.value = passing(d, 1)
        self.mix = passing(d, 0.5)
        narrow = nn.Linear(inner, d)
        nn.init.zeros_(narrow.weight)
        self.feed = nn.Sequential(nn.LayerNorm(d), nn.Linear(d, inner), activation, narrow)

    def forward(self, bands: Bands, x: Tensor) -> Tensor:
        """(entries, d) to (entries, d)."""
        normed = self.norm(x)
        attended = self.mix(bands.attend(self.query(normed), self.key(normed), self.value(normed), self.heads))
        x = x + dropout(attended, self.dropout, self.training)
        return x + dropout(self.feed(x), self.dropout, self.training)
