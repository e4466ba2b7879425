"""The one trainer for all neural models."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from windowshop.models.device import best_device
from windowshop.models.errors import ModelError
from windowshop.models.evaluator import SELECTION_METRIC
from windowshop.models.network import Batch, ItemTable, Network
from windowshop.models.recommenders.base import Training
from windowshop.models.sessions import Floats, Indices, Prefixes, Sessions
from windowshop.models.settings import NeuralSettings

Validate = Callable[[Network], dict[str, float]]

WARM_UP_STEPS = 20
MIN_GAIN = 0.005  # a smaller relative gain on validation does not renew the patience


def batch_size(settings: NeuralSettings, examples: int) -> int:
    """Large batches share the cost of embedding their items; small data needs small ones, to get enough steps."""
    return settings.batch_size or min(max(examples // 64, 32), 1024)


def chance_in_batch(sessions: Sessions, size: int, steps_per_epoch: float) -> Floats:
    """For each item, given that each of its occurrences falls into one batch of the epoch."""
    return 1 - (1 - 1 / steps_per_epoch) ** sessions.counts(size)


class Trainer:
    def __init__(
        self, network: Network, settings: NeuralSettings, sessions: Sessions, size: int, repeats: bool, seed: int
    ) -> None:
        self.device = best_device()
        self.network = network.to(self.device).train()
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.settings, self.sessions, self.repeats = settings, sessions, repeats
        self.random = np.random.default_rng(seed)
        examples = len(sessions.items) - len(sessions)
        self.batch_size = batch_size(settings, examples)
        self.steps_per_epoch = math.ceil(examples / self.batch_size)
        self.steps = 0
        self.chance_in_batch = chance_in_batch(sessions, size, self.steps_per_epoch)
        self.columns = np.zeros(size, dtype=np.int64)

        tables = [module.weight for module in network.modules() if isinstance(module, ItemTable)]
        # Set by epoch: a fixed decay for each step would make a large data set forget its rare items.
        decay = 1 - math.exp(-settings.item_decay / self.steps_per_epoch)
        groups: list[dict[str, Any]] = [
            {"params": tables, "lr": settings.item_learning_rate, "weight_decay": decay / settings.item_learning_rate},
            # One number that has several units to travel, in few steps.
            {"params": [network.repeat_bonus], "lr": settings.item_learning_rate, "weight_decay": 0},
        ]
        apart = {*tables, network.repeat_bonus}
        groups.append({"params": [weight for weight in network.parameters() if weight not in apart]})
        self.optimiser = torch.optim.AdamW(
            groups, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.schedule = torch.optim.lr_scheduler.LinearLR(self.optimiser, 1 / WARM_UP_STEPS, total_iters=WARM_UP_STEPS)

    def run(self, epochs: int, validate: Validate | None) -> tuple[Network, Training]:
        """Return the averaged weights of the best epoch on validation, or of the last one without it."""
        best, best_score, best_epoch, last_gain = self.average, -math.inf, epochs, 0
        curve: list[dict[str, float]] = []
        started = time.perf_counter()
        for epoch in range(1, epochs + 1):
            row = {"epoch": epoch, "loss": self._epoch(epoch)} | (validate(self.average) if validate else {})
            curve.append(row | {"seconds": time.perf_counter() - started})
            if not validate:
                continue
            score = row[SELECTION_METRIC]
            if score > best_score * (1 + MIN_GAIN):
                last_gain = epoch
            if score > best_score:
                best, best_score, best_epoch = copy.deepcopy(self.average), score, epoch
            if epoch - last_gain >= self.settings.patience:
                break
        return best, Training(best_epoch, curve)

    def _epoch(self, epoch: int) -> float:
        # A session's prefixes share their items, so keeping them in one batch leaves fewer items to embed.
        batches = self.sessions.every_prefix(self.random.permutation(len(self.sessions))).chunks(self.batch_size)
        total = 0.0
        for prefixes in tqdm(batches, f"Epoch {epoch}", self.steps_per_epoch, leave=False, disable=None):
            loss = self._loss(prefixes)
            total += loss.item()
            if not math.isfinite(total):
                raise ModelError(
                    f"Training stopped in epoch {epoch}: the loss is {total}. "
                    "Lower `learning_rate`, or look for non-finite values in the item features."
                )
            self.optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimiser.step()
            self.schedule.step()
            self._update_average()
        return total / self.steps_per_epoch

    def _loss(self, prefixes: Prefixes) -> Tensor:
        """Softmax cross-entropy over the step's candidates, which are the only items embedded."""
        rows, own_items, _ = prefixes.entries()
        if self.settings.candidates == "catalogue":
            candidates, log_chance = np.arange(len(self.columns)), np.zeros(len(self.columns))
        else:
            candidates = np.unique(np.concatenate([own_items, prefixes.targets]))
            log_chance = np.log(self.chance_in_batch[candidates])
        self.columns[candidates] = np.arange(len(candidates))
        items, targets = self._tensor(candidates), self._tensor(self.columns[prefixes.targets])
        # Each pair once: assigned twice, it would get the gradient twice.
        pairs = np.unique(rows * len(candidates) + self.columns[own_items])
        own = self._tensor(pairs // len(candidates)), self._tensor(pairs % len(candidates))

        batch = Batch.of(prefixes, self.settings.max_length, self.device, self.columns)
        scores = self.network(batch, self.network.embed(items))
        # A candidate stands for all that were as likely to be drawn (logQ). The target and the session's own
        # items are always there, and stand for themselves.
        shift = torch.as_tensor(-log_chance, dtype=scores.dtype, device=self.device).repeat(len(prefixes), 1)
        shift[torch.arange(len(prefixes), device=self.device), targets] = 0
        shift[own] = self.network.repeat_bonus if self.repeats else -math.inf
        return cross_entropy(scores + shift, targets) + self.network.extra_loss(items)

    @torch.no_grad()
    def _update_average(self) -> None:
        """Averaged weights do what a falling learning rate does, wherever early stopping ends the run."""
        self.steps += 1
        span = max(1.0, min(self.settings.average_epochs * self.steps_per_epoch, self.steps / 4))
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), 1 / span)

    def _tensor(self, indices: Indices) -> Tensor:
        return torch.as_tensor(indices, dtype=torch.int64, device=self.device)
