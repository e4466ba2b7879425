"""The one trainer for all neural models."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from windowshop.models.data.sessions import Sessions
from windowshop.models.device import best_device, bfloat16_pays, fast_products
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.models.nn.layers import NEVER
from windowshop.models.nn.network import Network, Step
from windowshop.models.settings import NeuralSettings
from windowshop.models.training.batches import Batches, Packed, batch_size
from windowshop.models.training.cuda_graphs import CudaGraphs
from windowshop.models.training.optimiser import Optimiser
from windowshop.models.training.progress import Training

Validate = Callable[[Network], dict[str, float]]

WARM_UP_STEPS = 20
MIN_GAIN = 0.005  # a smaller relative gain on validation does not renew the patience
DENSE_UPDATES = 32  # in an epoch. Only they visit every item's row, or wait for the device.


class _SoftmaxLoss(torch.autograd.Function):
    """Cross-entropy in one array. Autograd's would go through five, and take as long as the scores themselves."""

    @staticmethod
    def forward(context: Any, scores: Tensor, adjustments: Tensor, step: Step) -> Tensor:
        """`scores` is (sessions, candidates). `adjustments` are added to the pairs of `step.in_session`."""
        logits = scores + step.correction.to(scores.dtype)
        logits.index_put_(step.in_session, adjustments.to(scores.dtype), accumulate=True)
        probabilities = torch.softmax(logits, 1, out=logits)
        context.probabilities = probabilities
        context.step = step
        return -probabilities.gather(1, step.targets[:, None])[:, 0].float().clamp(min=1e-30).log() @ step.weights

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor, Tensor, None]:
        step = context.step
        weights = (outer[0] * step.weights)[:, None].to(context.probabilities.dtype)  # (sessions, 1)
        gradient = context.probabilities.mul_(weights).scatter_add_(1, step.targets[:, None], -weights)
        return gradient, gradient[step.in_session], None


class Trainer:
    """Sampled softmax over every prefix, with a moving average of the weights and early stopping."""

    def __init__(
        self, network: Network, settings: NeuralSettings, sessions: Sessions, size: int, repeats: bool, seed: int
    ) -> None:
        self.device = best_device()
        self.network = network.to(self.device).train()
        self.average = self.network.cloned().eval()
        self.settings = settings
        self.repeats = repeats
        graphed = self.device.type == "cuda" and network.static_shapes
        products = batch_size(settings, len(sessions.items) - len(sessions)) * size
        self.in_bfloat16 = network.tolerates_bfloat16 and bfloat16_pays(self.device, products)
        self.batches = Batches(sessions, size, settings, self.device, padded=graphed or self.in_bfloat16, seed=seed)
        self.optimiser = Optimiser(self.network, settings, self.device)
        self.cuda_graphs = CudaGraphs() if graphed else None
        self.total_loss = torch.zeros((), device=self.device)
        self.steps = 0
        self.last_dense_update = 0  # the step that it followed

    def run(self, epochs: int, validate: Validate | None, *, resumed: bool = False) -> tuple[Network, Training]:
        """Return the averaged weights of the best epoch on validation, or of the last one without it."""
        self.resumed_span = resumed * epochs * self.batches.per_epoch / 2
        best = self.average
        best_score = -math.inf
        best_epoch = epochs
        last_gain = 0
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
                best = self.average.cloned()
                best_score = score
                best_epoch = epoch
            if epoch - last_gain >= self.settings.patience:
                break
        return best, Training(best_epoch, curve)

    def step(self, packed: Packed, rate: float) -> None:
        """Learn from one batch, without waiting for a GPU."""
        self.steps += 1
        self.optimiser.scale_rates(min(self.steps / WARM_UP_STEPS, rate))
        numbers = packed.numbers.pin_memory() if self.device.type == "cuda" else packed.numbers
        packed = Packed(numbers.to(self.device, non_blocking=True), packed.sizes)
        if self.cuda_graphs:
            self.cuda_graphs.run(self._learn, packed)
        else:
            self._learn(packed)

    def loss(self, step: Step) -> Tensor:
        """Softmax cross-entropy over the step's candidates, which are the only items embedded."""
        with torch.autocast("cpu", enabled=self.in_bfloat16, cache_enabled=False):
            vectors = self.network.embed(step.items)  # (candidates, width)
            scores = self.network(step.batch, vectors)
        bonus = step.in_prefix * (self.network.repeat_bonus if self.repeats else NEVER)
        # The session's items, past and to come, are not sampled, so their logQ correction is taken back.
        _, columns = step.in_session
        loss: Tensor = _SoftmaxLoss.apply(scores, bonus - step.correction[columns], step)
        return loss + self.network.extra_loss(step, vectors)

    def _epoch(self, epoch: int, epochs: int) -> float:
        self.total_loss.zero_()
        length = self.batches.per_epoch
        batches = tqdm(self.batches.epoch(), desc=f"Epoch {epoch}", total=length, leave=False, disable=None)
        for step, packed in enumerate(batches, 1):
            rate = 1 - self.steps / (epochs * length) if self.settings.anneal else 1
            self.step(packed, rate)
            if step % math.ceil(length / DENSE_UPDATES) == 0 or step == length:
                self._dense_update(epoch, rate)
        return self.total_loss.item() / length

    def _learn(self, packed: Packed) -> None:
        loss = self.loss(self.batches.unpack(packed))
        loss.backward()  # type: ignore[no-untyped-call]
        self.total_loss += loss.detach()
        self.optimiser.step()

    @torch.no_grad()
    def _dense_update(self, epoch: int, rate: float) -> None:
        """Check the loss, decay the item rows and average the weights, for all steps since the last time."""
        if not math.isfinite(loss := self.total_loss.item()):
            raise ModelError(
                f"Training stopped in epoch {epoch}: the loss is {loss}. "
                "Lower `learning_rate`, or look for non-finite values in the item features."
            )
        steps = self.steps - self.last_dense_update
        self.last_dense_update = self.steps
        self.optimiser.decay(steps, rate * steps / self.batches.per_epoch)
        # Averaged weights do what a falling learning rate does, wherever early stopping ends the run.
        # The first steps' weights are poor, unless they come from earlier training.
        longest_span = self.resumed_span or self.steps / 4
        span = max(1.0, min(self.settings.average_epochs * self.batches.per_epoch, longest_span))
        share = 1 - (1 - 1 / span) ** steps
        torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), share)
