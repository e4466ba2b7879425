"""The second stage: a small network that corrects the retriever's scores, trained with a softmax over candidates."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from windowshop.models.device import fast_products
from windowshop.models.nn.layers import NEVER

NEGATIVES = 20  # an example keeps this many of the best candidates, and samples as many from the rest
STANDARDISING_EXAMPLES = 2000  # about so many give the features' means and standard deviations


class RankerExamples:
    """A ring buffer of the newest examples. Each is a list of L candidates: the target, and then its negatives."""

    features: Tensor  # (capacity, L, F), in float16
    base_scores: Tensor  # (capacity, L)
    weights: Tensor  # (capacity,)

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, features: Tensor, base_scores: Tensor, worth: Tensor) -> None:
        """Take each candidate that has some `worth` as a target. They are best first: (B, C, F), (B, C), (B, C)."""
        device = worth.device
        count = worth.shape[1]
        rows, targets = worth.nonzero()[: self.capacity].chunk(2, 1)  # (examples, 1) each
        is_best = torch.arange(count, device=device) < NEGATIVES
        # The target comes first, then the best candidates, and then the rest in random order.
        is_target = torch.arange(count, device=device) == targets
        priorities = torch.rand(len(rows), count, device=device) + is_best + 2 * is_target
        columns = priorities.topk(min(2 * NEGATIVES + 1, count)).indices  # (examples, L)

        # The logQ correction: a sampled negative also counts for those that were left out.
        is_sampled = ~is_best[columns] & (columns != targets)
        sample_weight = max(count - NEGATIVES, 1) / max(columns.shape[1] - NEGATIVES, 1)
        base_scores = base_scores[rows, columns].clamp(min=NEVER) + math.log(sample_weight) * is_sampled
        features = features[rows, columns].half()

        if not self.added:
            self.features = features.new_empty(self.capacity, *features.shape[1:])
            self.base_scores = base_scores.new_empty(self.capacity, *base_scores.shape[1:])
            self.weights = base_scores.new_empty(self.capacity)
        slots = (self.added + torch.arange(len(rows), device=device)) % self.capacity
        self.features[slots] = features
        self.base_scores[slots] = base_scores
        self.weights[slots] = worth[rows, targets][:, 0]
        self.added += len(rows)


class Ranker(nn.Module):
    def __init__(self, feature_count: int, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(feature_count))
        self.std = nn.Buffer(torch.ones(feature_count))
        self.input = nn.Linear(feature_count, width)
        self.hidden = nn.Linear(width, width // 2)
        self.output = nn.Linear(width // 2, 1, bias=False)
        self.reset()

    def reset(self) -> None:
        """Make no correction, so that the retriever's scores stand."""
        nn.init.zeros_(self.output.weight)

    def forward(self, features: Tensor, base_scores: Tensor, dropout_rate: float = 0) -> Tensor:
        """(B, C, F) and (B, C) to (B, C)."""
        # Folding the standardisation into the first layer is cheaper than applying it to the features.
        weight = self.input.weight / self.std
        activations = (features @ weight.T).add_(self.input.bias - weight @ self.mean).relu_()  # (B, C, width)
        if dropout_rate:  # one mask for all candidates of a session
            activations = activations * dropout(torch.ones_like(activations[:, :1]), dropout_rate)
        scores: Tensor = base_scores + self.output(self.hidden(activations).relu_())[..., 0]
        return scores

    def fit(self, examples: RankerExamples, epochs: int, dropout_rate: float) -> None:
        count = len(examples)
        features = examples.features[:count]
        sample = features[:: max(1, count // STANDARDISING_EXAMPLES)].flatten(0, 1).float()  # (candidates, F)
        if not self.output.weight.any():  # a ranker that trains on keeps its standardisation
            self.mean.copy_(sample.mean(0))
            self.std.copy_(sample.std(0, correction=0).clamp(min=0.1))

        weights = examples.weights[:count] / examples.weights[:count].mean()
        batch_size = min(max(count // 100, 32), 256)
        optimiser = torch.optim.AdamW(self.parameters(), lr=0.005, weight_decay=0.1, fused=True)
        steps = epochs * math.ceil(count / batch_size)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, start_factor=1, end_factor=0, total_iters=steps)
        with fast_products(features.device):
            for _ in range(epochs):
                for rows in torch.split(torch.randperm(count, device=features.device), batch_size):
                    scores = self(features.index_select(0, rows).float(), examples.base_scores[rows], dropout_rate)
                    targets = torch.zeros_like(rows)  # the first of each list
                    optimiser.zero_grad()
                    losses = cross_entropy(scores, targets, reduction="none")
                    (losses * weights[rows]).mean().backward()  # type: ignore[no-untyped-call]
                    optimiser.step()
                    schedule.step()
        # A constant feature keeps its random weights, which would act once a changed catalogue makes it vary.
        is_constant = (sample == sample[0]).all(0)
        self.input.weight.data[:, is_constant] = 0
