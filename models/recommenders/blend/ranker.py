"""The second stage: a small network that corrects the encoder's scores, trained on whole shortlists."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from windowshop.models.device import fast_products
from windowshop.models.nn.layers import NEVER
from windowshop.models.recommenders.blend.features import Shortlist

RIVALS = 20  # a lesson keeps this many of the best candidates, and as many drawn from the rest
DROPOUT = 0.2


class Lessons:
    """The newest shortlists that held their target, which comes first in each. They lie in one block of memory."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, shortlist: Shortlist, targets: Tensor) -> None:
        is_target = (shortlist.items == targets[:, None]) & shortlist.first.isfinite()
        rows, size = is_target.any(1).nonzero()[: self.capacity], is_target.shape[1]
        best = torch.arange(size, device=targets.device) < RIVALS
        luck = torch.rand(len(rows), size, device=targets.device) + best + 2 * is_target[rows[:, 0]]
        columns = luck.topk(min(2 * RIVALS + 1, size)).indices
        # A drawn candidate stands for those that were not.
        drawn = ~best[columns] & ~is_target[rows, columns]
        weight = max(size - RIVALS, 1) / max(columns.shape[1] - RIVALS, 1)
        first = shortlist.first[rows, columns].clamp(min=NEVER) + math.log(weight) * drawn
        signals = shortlist.signals[rows, columns].half()
        if not self.added:
            self.signals, self.first = (part.new_empty(self.capacity, *part.shape[1:]) for part in (signals, first))
        places = (self.added + torch.arange(len(rows), device=targets.device)) % self.capacity
        self.signals[places], self.first[places] = signals, first
        self.added += len(rows)


class Ranker(nn.Module):
    def __init__(self, signals: int, width: int) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(torch.zeros(signals)), nn.Buffer(torch.ones(signals))
        self.read, self.mix = nn.Linear(signals, width), nn.Linear(width, width // 2)
        self.judge = nn.Linear(width // 2, 1, bias=False)
        self.forget()

    def forget(self) -> None:
        """Agree with the encoder."""
        nn.init.zeros_(self.judge.weight)

    def forward(self, signals: Tensor, first: Tensor) -> Tensor:
        weight = self.read.weight / self.spread  # cheaper than standardising the signals
        hidden = (signals @ weight.T).add_(self.read.bias - weight @ self.mean).relu_()
        if self.training:  # one mask for a whole list
            hidden = hidden * dropout(torch.ones_like(hidden[:, :1]), DROPOUT)
        scores: Tensor = first + self.judge(self.mix(hidden).relu_())[..., 0]
        return scores

    def fit(self, lessons: Lessons, epochs: int) -> None:
        signals, first = lessons.signals[: len(lessons)], lessons.first[: len(lessons)]
        sample = signals[:: max(1, len(signals) // 2000)].flatten(0, 1).float()
        if not self.judge.weight.any():  # one that has learned already keeps its scales
            self.mean.copy_(sample.mean(0))
            self.spread.copy_(sample.std(0, correction=0).clamp(min=0.1))
        size = min(max(len(first) // 100, 32), 256)
        optimiser = torch.optim.AdamW(self.parameters(), 0.005, weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs * math.ceil(len(first) / size))
        self.train()
        with fast_products(signals.device):
            for _ in range(epochs):
                for rows in torch.split(torch.randperm(len(first), device=first.device), size):
                    scores = self(signals.index_select(0, rows).float(), first[rows])
                    optimiser.zero_grad()
                    cross_entropy(scores, torch.zeros_like(rows)).backward()  # type: ignore[no-untyped-call]
                    optimiser.step()
                    schedule.step()
        self.eval()
        # A signal that never varied kept its random weights, which would act once a changed catalogue varies it.
        self.read.weight.data[:, (sample == sample[0]).all(0)] = 0
