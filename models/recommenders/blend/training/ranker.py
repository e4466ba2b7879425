"""The second stage: a small network that corrects the retriever's scores, trained with a softmax over candidates."""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from windowshop.models.device import best_device, bfloat16_pays, fast_products
from windowshop.models.nn.layers import NEVER
from windowshop.models.oom import needing_memory
from windowshop.models.recommenders.base import State
from windowshop.models.recommenders.blend.kernels import Array
from windowshop.models.recommenders.blend.networks import RankerLayers
from windowshop.models.recommenders.blend.training.functions import TORCH
from windowshop.models.training.optimiser import AdamW

LEARNING_RATE = 0.005  # it falls linearly to zero
NEGATIVES = 20  # an example keeps this many of the best candidates, and samples as many from the rest
STANDARDISING_EXAMPLES = 2000  # about so many give the features' means and standard deviations


def lists(features: Array, base_scores: Array, worth: Array, random: np.random.Generator) -> tuple[Array, ...]:
    """An example for each candidate that has some `worth`. They are best first: (B, C, F), (B, C), (B, C).

    Each is a list of L candidates: the target, the best others, and a sample of the rest. Return the examples'
    features, base scores and weights.
    """
    count = worth.shape[1]
    rows, targets = (index[:, None] for index in worth.nonzero())  # (examples, 1) each
    is_best = np.arange(count) < NEGATIVES
    priorities = random.random((len(rows), count)) + is_best + 2 * (np.arange(count) == targets)
    columns = np.argsort(-priorities)[:, : 2 * NEGATIVES + 1]  # (examples, L)

    # The logQ correction: a sampled negative also counts for those that were left out.
    is_sampled = ~is_best[columns] & (columns != targets)
    sample_weight = max(count - NEGATIVES, 1) / max(columns.shape[1] - NEGATIVES, 1)
    scores = base_scores[rows, columns].clip(NEVER) + np.float32(math.log(sample_weight)) * is_sampled
    return features[rows, columns], scores, worth[rows, targets][:, 0]


class RankerExamples:
    """A ring buffer of the newest `lists`."""

    features: Tensor  # (capacity, L, F), in float16
    base_scores: Tensor  # (capacity, L)
    weights: Tensor  # (capacity,)

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, features: Tensor, base_scores: Tensor, weights: Tensor) -> None:
        if not self.added:
            self.features = torch.empty(self.capacity, *features.shape[1:], dtype=torch.float16)
            self.base_scores = torch.empty(self.capacity, *base_scores.shape[1:])
            self.weights = torch.empty(self.capacity)
        slots = (self.added + torch.arange(min(len(weights), self.capacity))) % self.capacity
        self.features[slots] = features[: len(slots)].half()
        self.base_scores[slots] = base_scores[: len(slots)]
        self.weights[slots] = weights[: len(slots)]
        self.added += len(slots)


class Ranker(nn.Module):
    """The weights of `RankerLayers`. Untrained, it makes no correction, so that the retriever's scores stand."""

    def __init__(self, feature_count: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(feature_count))
        self.std = nn.Buffer(torch.ones(feature_count))
        self.input = nn.Linear(feature_count, width)
        self.hidden = nn.Linear(width, width // 2)
        self.output = nn.Linear(width // 2, 1, bias=False)
        nn.init.zeros_(self.output.weight)

    @classmethod
    def of(cls, state: State) -> Self:
        ranker = cls(*state["input.weight"].T.shape)
        ranker.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return ranker

    def state(self) -> State:
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}

    @needing_memory("Training the ranker")
    def fit(self, examples: RankerExamples, epochs: int, dropout_rate: float) -> None:
        count = len(examples)
        sample = examples.features[: count : max(1, count // STANDARDISING_EXAMPLES)].flatten(0, 1).float()
        if not self.output.weight.any():  # a ranker that trains on keeps its standardisation
            self.mean.copy_(sample.mean(0))
            self.std.copy_(sample.std(0, correction=0).clamp(min=0.1))

        device = best_device()
        parameters = self.to(device).state_dict(keep_vars=True)
        weights = examples.weights[:count] / examples.weights[:count].mean()
        batch_size = min(max(count // 100, 32), 256)
        dtype = torch.bfloat16 if bfloat16_pays(device, batch_size * examples.features[0].numel()) else torch.float32
        optimiser = AdamW(list(self.parameters()), torch.tensor(LEARNING_RATE, device=device), weight_decay=0.1)
        steps = epochs * math.ceil(count / batch_size)
        with fast_products(device):
            for _ in range(epochs):
                for rows in torch.split(torch.randperm(count), batch_size):
                    # The examples stay in main memory, so that no GPU is too small for them.
                    stored = examples.features, examples.base_scores, weights
                    features, base_scores, worth = (part.index_select(0, rows).to(device) for part in stored)
                    # One mask for all candidates of a session.
                    mask = dropout(torch.ones(len(rows), 1, self.input.out_features, device=device), dropout_rate)
                    layers = RankerLayers(*(layer.to(dtype) for layer in RankerLayers.of(parameters)))
                    scores = base_scores + layers.corrections(TORCH, features.to(dtype), mask.to(dtype))
                    targets = torch.zeros(len(rows), dtype=torch.int64, device=device)  # the first of each list
                    losses = cross_entropy(scores, targets, reduction="none")
                    (losses * worth).mean().backward()  # type: ignore[no-untyped-call]
                    optimiser.step()
                    optimiser.rate.sub_(LEARNING_RATE / steps)
        # A constant feature keeps its random weights, which would act once a changed catalogue makes it vary.
        self.cpu().input.weight.data[:, (sample == sample[0]).all(0)] = 0
