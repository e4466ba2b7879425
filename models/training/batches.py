"""The steps of an epoch: which prefixes each one holds, and which items compete in its softmax."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from windowshop.models.data.sessions import Floats, Indices, Prefixes, Sessions, spans
from windowshop.models.nn.layers import NEVER
from windowshop.models.nn.network import Batch, Step
from windowshop.models.settings import NeuralSettings

WINDOW = 200  # places on either side of a target that count as its session, so that very long ones stay cheap
SMALLEST_BATCH = 32  # unless the settings say otherwise
SIZE_STEP = 1.1  # between the sizes that a padded step can have
ROUND = 32  # matrices multiply fastest where their sides are multiples of this


def batch_size(settings: NeuralSettings, examples: int) -> int:
    """Large batches share the cost of embedding their items; small data needs small ones, to get enough steps."""
    return settings.batch_size or min(max(examples // 64, SMALLEST_BATCH), 1024)


def chance_as_candidate(sessions: Sessions, size: int, settings: NeuralSettings, steps_per_epoch: float) -> Floats:
    """Each item's probability of being in a step's softmax: by an occurrence in the batch, or as a sampled negative."""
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
    """Packs each step's indices on the CPU, and unpacks them into a `Step` on the device."""

    def __init__(
        self, sessions: Sessions, size: int, settings: NeuralSettings, device: torch.device, *, padded: bool, seed: int
    ) -> None:
        """`padded` steps come in few sizes, as CUDA graphs need. Padding changes no gradient of the softmax."""
        self.sessions = sessions
        self.settings = settings
        self.padded = padded
        self.on_cpu = device.type == "cpu"  # where a spare entry costs more than one more size does
        self.random = np.random.default_rng(seed)
        examples = len(sessions.items) - len(sessions)
        self.batch_size = batch_size(settings, examples)
        self.per_epoch = math.ceil(examples / self.batch_size)
        # Small data cannot spare its older sessions.
        self.recency = min(examples / 150_000, 2) if settings.recency is None else settings.recency
        self.columns = np.zeros(size, dtype=np.int64)  # each item's position among the latest step's candidates

        odds = np.sqrt(sessions.counts(size))
        self.negatives_cdf = np.cumsum(odds) / odds.sum()
        chance = np.maximum(chance_as_candidate(sessions, size, settings, self.per_epoch), 1e-9)
        self.log_chance = torch.tensor(np.log(chance), dtype=torch.float32, device=device)

    def epoch(self) -> Iterator[Packed]:
        # A session's prefixes share their items, so keeping them in one batch leaves fewer items to embed.
        prefixes = self.sessions.every_prefix(self.random.permutation(len(self.sessions)))
        return map(self.pack, prefixes.chunks(self.batch_size))

    def pack(self, prefixes: Prefixes) -> Packed:
        rows, items, ages = self._whole_sessions(prefixes)
        if self.settings.candidates == "catalogue":
            candidates: Indices = np.arange(len(self.columns))
        else:
            candidates = _distinct(np.concatenate([items, self._draw(self.settings.negatives)]))
        count = len(candidates)
        self.columns[candidates] = np.arange(count)
        columns = self.columns[items]
        targets = self.columns[prefixes.targets]

        # Each pair once, or it would get the gradient twice. The last bit is 0 for an item of the prefix.
        pairs = np.sort(2 * (rows * count + columns) + (ages < 0))
        pairs = pairs[np.diff(pairs // 2, prepend=-1) > 0]
        in_session = [pairs // 2 // count, pairs // 2 % count, 1 - pairs % 2]  # row, column, and 1 if in the prefix

        read = (ages >= 0) & (ages < self.settings.max_length)
        entries = [rows[read], columns[read], ages[read]]
        last = np.flatnonzero(ages[read] == 0)
        examples = [last, targets, prefixes.ends]
        if self.padded:
            # One more session, which counts for nothing, takes the spare entries.
            spare = (len(prefixes), 0, 0)
            examples = _padded(examples, len(prefixes) + 1, (len(entries[0]), 0, 0))
            length = _rounded_up(max(len(entries[0]), len(pairs)) + 1)
            entries = _padded(entries, _rounded_up(len(entries[0]) + 1) if self.on_cpu else length, spare)
            in_session = _padded(in_session, length, spare)
            candidates = np.concatenate([candidates, self._draw(_rounded_up(count) - count)])
        parts = [np.array([count]), candidates, *entries, *in_session, *examples]
        return Packed(torch.from_numpy(np.concatenate(parts, dtype=np.int64)), tuple(map(len, parts)))

    def unpack(self, packed: Packed) -> Step:
        count, items, *parts = packed.numbers.split_with_sizes(packed.sizes)
        rows, columns, ages, pair_rows, pair_columns, in_prefix, last, targets, ends = parts
        unpadded = torch.arange(len(items), device=items.device) < count
        correction = torch.where(unpadded, -self.log_chance[items], NEVER)
        # Exponential time decay of the examples' weights. The padding session ends at 0, and gets none.
        age = 1 - ends / len(self.sessions.items)
        weights = (-self.recency * age).exp() * (ends > 0)
        batch = Batch(rows, columns, ages, last)
        return Step(items, batch, targets, weights / weights.sum(), correction, (pair_rows, pair_columns), in_prefix)

    def _whole_sessions(self, prefixes: Prefixes) -> tuple[Indices, Indices, Indices]:
        """As `Prefixes.entries`, but with the items that are still to come as well, at ages below 0."""
        session_ends = self.sessions.offsets[np.searchsorted(self.sessions.offsets, prefixes.ends, "right")]
        starts = np.maximum(prefixes.starts, prefixes.ends - max(WINDOW, self.settings.max_length))
        rows, places = spans(starts, np.minimum(session_ends, prefixes.ends + WINDOW) - starts)
        return rows, prefixes.items[places], prefixes.ends[rows] - 1 - places

    def _draw(self, count: int) -> Indices:
        """Sample negatives, in proportion to the square root of their counts."""
        points = np.sort(self.random.random(count)) * self.negatives_cdf[-1]
        drawn: Indices = np.searchsorted(self.negatives_cdf, points, "right")
        return drawn


def _distinct(values: Indices) -> Indices:
    """As np.unique, whose hashing is several times slower at these sizes."""
    values = np.sort(values)
    distinct: Indices = values[np.diff(values, prepend=-1) > 0]
    return distinct


def _padded(arrays: Sequence[Indices], length: int, fills: Sequence[int]) -> list[Indices]:
    return [np.append(array, np.full(length - len(array), fill)) for array, fill in zip(arrays, fills, strict=True)]


def _rounded_up(size: int) -> int:
    return max(size, ROUND * math.ceil(SIZE_STEP ** math.ceil(math.log(size, SIZE_STEP)) / ROUND))
