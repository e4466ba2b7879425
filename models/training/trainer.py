"""The one trainer for all neural models."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from windowshop.models.data.sessions import Sessions
from windowshop.models.device import best_device, fast_products
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.models.nn.layers import NEVER
from windowshop.models.nn.network import Network, Step
from windowshop.models.settings import NeuralSettings
from windowshop.models.training.batches import Batches, Packed
from windowshop.models.training.cuda_graphs import Replayed
from windowshop.models.training.optimiser import Optimiser
from windowshop.models.training.progress import Training

Validate = Callable[[Network], dict[str, float]]

WARM_UP_STEPS = 20
MIN_GAIN = 0.005  # a smaller relative gain on validation does not renew the patience
UPKEEPS = 32  # in an epoch. Only they visit every item's row, or wait for the device.


class _SoftmaxLoss(torch.autograd.Function):
    """Cross-entropy in one array. Autograd's would go through five, and take as long as the scores themselves."""

    @staticmethod
    def forward(context: Any, scores: Tensor, adjustments: Tensor, step: Step) -> Tensor:
        logits = (scores + step.shift).index_put_(step.certain, adjustments, accumulate=True)
        chances = torch.softmax(logits, 1, out=logits)
        context.chances, context.step = chances, step
        return -chances.gather(1, step.targets[:, None])[:, 0].clamp(min=1e-30).log() @ step.weights

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, Tensor, None]:
        step, weights = context.step, (outer[0] * context.step.weights)[:, None]
        gradient = context.chances.mul_(weights).scatter_add_(1, step.targets[:, None], -weights)
        return gradient, gradient[step.certain], None


class Trainer:
    def __init__(
        self, network: Network, settings: NeuralSettings, sessions: Sessions, size: int, repeats: bool, seed: int
    ) -> None:
        self.device = best_device()
        self.network = network.to(self.device).train()
        self.average = self.network.cloned().eval()
        self.settings, self.repeats = settings, repeats
        replayed = self.device.type == "cuda" and network.static_shapes
        self.batches = Batches(sessions, size, settings, self.device, padded=replayed, seed=seed)
        self.optimiser = Optimiser(self.network, settings, self.device)
        self.replayed = Replayed() if replayed else None
        self.total_loss = torch.zeros((), device=self.device)
        self.steps = self.steps_kept_up = 0

    def run(self, epochs: int, validate: Validate | None, *, resumed: bool = False) -> tuple[Network, Training]:
        """Return the averaged weights of the best epoch on validation, or of the last one without it."""
        self.resumed_span = resumed * epochs * self.batches.per_epoch / 2
        best, best_score, best_epoch, last_gain = self.average, -math.inf, epochs, 0
        curve: list[dict[str, float]] = []
        started = time.perf_counter()
        for epoch in range(1, epochs + 1):
            with fast_products(self.device):
                row = {"epoch": epoch, "loss": self._epoch(epoch, epochs)}
            row |= validate(self.average) if validate else {}
            curve.append(row | {"seconds": time.perf_counter() - started})
            if not validate:
                continue
            score = row[SELECTION_METRIC]
            if score > best_score * (1 + MIN_GAIN):
                last_gain = epoch
            if score > best_score:
                best, best_score, best_epoch = self.average.cloned(), score, epoch
            if epoch - last_gain >= self.settings.patience:
                break
        return best, Training(best_epoch, curve)

    def step(self, packed: Packed, rate: float) -> None:
        """Learn from one batch, without waiting for a GPU."""
        self.steps += 1
        self.optimiser.scale_rates(min(self.steps / WARM_UP_STEPS, rate))
        numbers = packed.numbers.pin_memory() if self.device.type == "cuda" else packed.numbers
        packed = Packed(numbers.to(self.device, non_blocking=True), packed.sizes)
        if self.replayed:
            self.replayed.run(self._learn, packed)
        else:
            self._learn(packed)

    def loss(self, step: Step) -> Tensor:
        """Softmax cross-entropy over the step's candidates, which are the only items embedded."""
        vectors = self.network.embed(step.items)
        # A candidate stands for all that were as likely to be drawn (logQ). The session's items, past and
        # to come, are always there, and stand for themselves.
        own = step.own * (self.network.repeat_bonus if self.repeats else NEVER)
        loss: Tensor = _SoftmaxLoss.apply(self.network(step.batch, vectors), own - step.shift[step.certain[1]], step)
        return loss + self.network.extra_loss(step, vectors)

    def _epoch(self, epoch: int, epochs: int) -> float:
        self.total_loss.zero_()
        length = self.batches.per_epoch
        for step, packed in enumerate(tqdm(self.batches.epoch(), f"Epoch {epoch}", length, False, disable=None), 1):
            left = 1 - self.steps / (epochs * length) if self.settings.anneal else 1
            self.step(packed, left)
            if step % math.ceil(length / UPKEEPS) == 0 or step == length:
                self._keep_up(epoch, left)
        return self.total_loss.item() / length

    def _learn(self, packed: Packed) -> None:
        loss = self.loss(self.batches.unpack(packed))
        loss.backward()  # type: ignore[no-untyped-call]
        self.total_loss += loss.detach()
        self.optimiser.step()

    @torch.no_grad()
    def _keep_up(self, epoch: int, rate: float) -> None:
        if not math.isfinite(loss := self.total_loss.item()):
            raise ModelError(
                f"Training stopped in epoch {epoch}: the loss is {loss}. "
                "Lower `learning_rate`, or look for non-finite values in the item features."
            )
        steps, self.steps_kept_up = self.steps - self.steps_kept_up, self.steps
        self.optimiser.decay(steps, rate * steps / self.batches.per_epoch)
        # Averaged weights do what a falling learning rate does, wherever early stopping ends the run.
        # The first steps' weights are poor, unless they come from earlier training.
        trusted = self.resumed_span or self.steps / 4
        span = max(1.0, min(self.settings.average_epochs * self.batches.per_epoch, trusted))
        share = 1 - (1 - 1 / span) ** steps
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), share)
