"""The steps of an epoch: which prefixes each one holds, and which items compete in its softmax."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from windowshop.models.data.sessions import Floats, Indices, Prefixes, Sessions, spans
from windowshop.models.nn.layers import NEVER
from windowshop.models.nn.network import Batch, Step
from windowshop.models.settings import NeuralSettings

REACH = 200  # places on either side of a target that count as its session, so a bot's costs no more than others
SMALLEST_BATCH = 32  # unless the settings say otherwise
SIZE_STEP = 1.2  # between the sizes that a padded step can have


def batch_size(settings: NeuralSettings, examples: int) -> int:
    """Large batches share the cost of embedding their items; small data needs small ones, to get enough steps."""
    return settings.batch_size or min(max(examples // 64, SMALLEST_BATCH), 1024)


def chance_as_candidate(sessions: Sessions, size: int, settings: NeuralSettings, steps_per_epoch: float) -> Floats:
    """For each item, given that each of its occurrences falls into one batch of the epoch, and that it may be drawn."""
    if settings.candidates == "catalogue":
        return np.ones(size)
    counts = sessions.counts(size)
    drawn = np.sqrt(counts) / np.sqrt(counts).sum()
    chance: Floats = 1 - (1 - 1 / steps_per_epoch) ** counts * (1 - drawn) ** settings.negatives
    return chance


@dataclass(frozen=True)
class Packed:
    """A step's indices in one array, so that one copy takes them to the device."""

    numbers: Tensor
    sizes: tuple[int, ...]


class Batches:
    def __init__(
        self, sessions: Sessions, size: int, settings: NeuralSettings, device: torch.device, *, padded: bool, seed: int
    ) -> None:
        """`padded` steps come in few sizes, as CUDA graphs need. Padding changes no gradient of the softmax."""
        self.sessions, self.settings, self.padded = sessions, settings, padded
        self.random = np.random.default_rng(seed)
        examples = len(sessions.items) - len(sessions)
        self.batch_size = batch_size(settings, examples)
        self.per_epoch = math.ceil(examples / self.batch_size)
        # Small data cannot spare its older sessions.
        self.recency = min(examples / 150_000, 2) if settings.recency is None else settings.recency
        self.columns = np.zeros(size, dtype=np.int64)

        odds = np.sqrt(sessions.counts(size))
        self.drawn_below = np.cumsum(odds) / odds.sum()
        chance = np.maximum(chance_as_candidate(sessions, size, settings, self.per_epoch), 1e-9)
        self.log_chance = torch.tensor(np.log(chance), dtype=torch.float32, device=device)

    def epoch(self) -> Iterator[Packed]:
        # A session's prefixes share their items, so keeping them in one batch leaves fewer items to embed.
        prefixes = self.sessions.every_prefix(self.random.permutation(len(self.sessions)))
        return map(self.pack, prefixes.chunks(self.batch_size))

    def pack(self, prefixes: Prefixes) -> Packed:
        finishes = self.sessions.offsets[np.searchsorted(self.sessions.offsets, prefixes.ends, "right")]
        starts = np.maximum(prefixes.starts, prefixes.ends - max(REACH, self.settings.max_length))
        rows, places = spans(starts, np.minimum(finishes, prefixes.ends + REACH) - starts)
        items, ages = prefixes.items[places], prefixes.ends[rows] - 1 - places  # below 0 for what is still to come
        if self.settings.candidates == "catalogue":
            candidates: Indices = np.arange(len(self.columns))
        else:
            candidates = _distinct(np.concatenate([items, self._draw(self.settings.negatives)]))
        self.columns[candidates] = np.arange(count := len(candidates))
        columns, targets = self.columns[items], self.columns[prefixes.targets]
        # Each pair once, or it would get the gradient twice. The last bit is 0 for an item of the prefix.
        pairs = np.sort(2 * (rows * count + columns) + (ages < 0))
        pairs = pairs[np.diff(pairs // 2, prepend=-1) > 0]
        read = (ages >= 0) & (ages < self.settings.max_length)
        entries = [rows[read], columns[read], ages[read]]
        certain = [pairs // 2 // count, pairs // 2 % count, 1 - pairs % 2]
        examples = [np.flatnonzero(entries[2] == 0), targets, prefixes.ends]
        if self.padded:
            # One more session, which counts for nothing, takes the spare entries.
            spare = (len(prefixes), 0, 0)
            examples = [np.append(a, b) for a, b in zip(examples, (len(entries[0]), 0, 0), strict=True)]
            length = _rounded_up(max(len(entries[0]), len(certain[0])) + 1)
            entries, certain = (
                [np.concatenate([a, np.full(length - len(a), b)]) for a, b in zip(part, spare, strict=True)]
                for part in (entries, certain)
            )
            candidates = np.concatenate([candidates, self._draw(_rounded_up(count) - count)])
        parts = [np.array([count]), candidates, *entries, *certain, *examples]
        return Packed(torch.from_numpy(np.concatenate(parts, dtype=np.int64)), tuple(map(len, parts)))

    def unpack(self, packed: Packed) -> Step:
        count, items, *parts = packed.numbers.split_with_sizes(packed.sizes)
        rows, columns, ages, certain_rows, certain_columns, own, last, targets, ends = parts
        shift = torch.where(torch.arange(len(items), device=items.device) < count, -self.log_chance[items], NEVER)
        age = 1 - ends / len(self.sessions.items)
        weights = (-self.recency * age).exp() * (ends > 0)
        batch = Batch(rows, columns, ages, last)
        return Step(items, batch, targets, weights / weights.sum(), shift, (certain_rows, certain_columns), own)

    def _draw(self, count: int) -> Indices:
        points = np.sort(self.random.random(count)) * self.drawn_below[-1]
        drawn: Indices = np.searchsorted(self.drawn_below, points, "right")
        return drawn


def _distinct(values: Indices) -> Indices:
    """As np.unique, whose hashing is several times slower at these sizes."""
    values = np.sort(values)
    distinct: Indices = values[np.diff(values, prepend=-1) > 0]
    return distinct


def _rounded_up(size: int) -> int:
    return max(size, 8 * math.ceil(SIZE_STEP ** math.ceil(math.log(size, SIZE_STEP)) / 8))
