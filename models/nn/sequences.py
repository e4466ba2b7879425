"""A batch's sessions as sequences. Nothing here pads a session to `max_length`."""

import torch
from torch import Tensor

from windowshop.models.nn.network import Batch


def positions(batch: Batch) -> Tensor:
    """0 for a session's first entry."""
    oldest = torch.zeros_like(batch.last).scatter_reduce(0, batch.rows, batch.ages, "amax")
    return batch.spread(oldest) - batch.ages


def lengths(batch: Batch) -> Tensor:
    return batch.sum(torch.ones_like(batch.rows))


def subset(batch: Batch, kept: Tensor) -> Batch:
    """The sessions that `kept` marks."""
    entries = batch.spread(kept).nonzero()[:, 0]
    rows = (kept.cumsum(0) - 1)[batch.rows[entries]]
    return Batch(rows, batch.items[entries], batch.ages[entries], lengths(batch)[kept].cumsum(0) - 1)


def with_next(batch: Batch, items: Tensor) -> Batch:
    """With one more item at the end of each session."""
    sessions = torch.arange(len(items), device=items.device)
    rows, order = torch.cat([batch.rows, sessions]).sort(stable=True)
    ages = torch.cat([batch.ages + 1, torch.zeros_like(items)])
    return Batch(rows, torch.cat([batch.items, items])[order], ages[order], batch.last + sessions + 1)


def is_longest(batch: Batch) -> Tensor:
    """False for each session that is the start of the next one, as the prefixes in a training step are."""
    sizes = lengths(batch)
    entries = torch.arange(len(batch.rows), device=batch.rows.device)
    in_next_session = (entries + batch.spread(sizes)).clamp(max=len(entries) - 1)
    differences = batch.sum((batch.items != batch.items[in_next_session]).long())
    return (differences > 0) | (sizes.diff(append=sizes[-1:]) <= 0)


def longest_prefixes(batch: Batch) -> tuple[Batch, Tensor]:
    """All that a causal encoder has to read, and the place in it of each of the batch's entries."""
    kept = is_longest(batch)
    longest = subset(batch, kept)
    starts = longest.last + 1 - lengths(longest)
    return longest, batch.spread(starts[kept.cumsum(0) - kept.long()]) + positions(batch)
