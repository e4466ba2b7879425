"""What the neural recommenders share: a network, the trainer, and item vectors worked out once."""

import logging
from abc import abstractmethod
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from windowshop.models.data.catalogue import Catalogue, grown
from windowshop.models.data.sessions import Flags, Floats, Indices, Prefixes, Sessions
from windowshop.models.device import best_device
from windowshop.models.evaluation.metrics import accuracy
from windowshop.models.nn.layers import best_columns, by_column
from windowshop.models.nn.network import Batch, Network
from windowshop.models.oom import Passes, largest_fitting
from windowshop.models.recommenders.base import Recommender, State
from windowshop.models.settings import NeuralSettings
from windowshop.models.training.batches import SMALLEST_BATCH, batch_size
from windowshop.models.training.progress import Training
from windowshop.models.training.trainer import Trainer

S = TypeVar("S", bound=NeuralSettings)

ITEMS_PER_CHUNK = 1024
VALIDATION_EXAMPLES = 20_000  # enough to tell epochs apart
SCORES_PER_CHUNK = {"cpu": 2_800_000, "cuda": 150_000_000}


class NeuralRecommender(Recommender[S]):
    Settings = NeuralSettings

    @abstractmethod
    def build(self, seen: Flags) -> Network:
        """A fresh network. `seen` marks the items that occur in training."""

    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        self.seen = sessions.counts(len(self.catalogue)) > 0
        torch.manual_seed(self.seed)
        self.network = self.build(self.seen)
        self.network.observe(sessions)
        return self._learn(sessions, validation, epochs or self.settings.max_epochs, resumed=False)

    def _learn(self, sessions: Sessions, validation: Sessions | None, epochs: int, *, resumed: bool) -> Training:
        examples = validation.examples().sample(VALIDATION_EXAMPLES, self.seed) if validation else None

        def validate(network: Network) -> dict[str, float]:
            self._use(network)
            return accuracy(self, examples) if examples else {}

        def train(size: int) -> tuple[Network, Training]:
            # Free the network and the vectors of an attempt that ran out of memory.
            self.network = start
            self.vectors = torch.empty(0)
            if size < wanted:
                start.rewind(weights)
            settings = self.settings.model_copy(update={"batch_size": size})
            trainer = Trainer(start, settings, sessions, len(self.catalogue), self.repeats, self.seed)
            return trainer.run(epochs, validate if examples else None, resumed=resumed)

        start = self.network
        wanted = batch_size(self.settings, len(sessions.items) - len(sessions))
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in start.state_dict().items()}
        size, (network, training) = largest_fitting("Training", train, wanted, SMALLEST_BATCH)
        if size < wanted:
            logging.getLogger(__name__).warning("Memory ran out, so training took batches of %d, not %d.", size, wanted)
        self._use(network)
        return training

    def score(self, prefixes: Prefixes) -> Floats:
        return self.device_scores(prefixes).cpu().numpy()

    @torch.inference_mode()
    def device_scores(self, prefixes: Prefixes, excluded: Indices | None = None) -> Tensor:
        """(prefixes, items). With `excluded`, those items score -inf, as do a session's own without repeats."""
        device = self.vectors.device
        scores: Tensor = self.network(Batch.of(prefixes, self.settings.max_length, device), self.vectors)
        own = tuple(torch.as_tensor(part, device=device) for part in prefixes.entries()[:2])
        if self.repeats:
            scores[own] += self.network.repeat_bonus
        elif excluded is not None:
            scores[own] = -torch.inf
        if excluded is not None and len(excluded):
            scores.index_fill_(1, torch.as_tensor(excluded, device=device), -torch.inf)
        return scores

    def state(self) -> State:
        tensors = self.network.state_dict(prefix="network.") | {"vectors": self.vectors}
        arrays = {name: np.array(tensor.cpu().numpy(), order="C") for name, tensor in tensors.items()}
        return arrays | {"seen": self.seen}

    def restore(self, state: State) -> None:
        self.seen = grown(state["seen"], len(self.catalogue))
        network = self.build(self.seen)
        for name, tensor in network.state_dict(keep_vars=True).items():
            saved = torch.tensor(state[f"network.{name}"])
            # A row for each item, category or price level. One that is out of use is kept, since it may come back.
            if saved.shape != tensor.shape:
                saved = torch.cat([saved, torch.zeros_like(tensor.data[len(saved) :])])
            tensor.data = saved.to(tensor.dtype)
        self.network = network.to(best_device()).eval()
        self.vectors = by_column(torch.tensor(state["vectors"], device=best_device()))

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        model = super().with_catalogue(catalogue)
        model._use(model.network)
        return model

    def _chunk_size(self) -> int:
        return max(48, min(4096, SCORES_PER_CHUNK[best_device().type] // len(self.catalogue)))

    def _top(self, prefixes: Prefixes, k: int, excluded: Indices) -> tuple[Indices, Floats]:
        scores, items = best_columns(self.device_scores(prefixes, excluded), k)
        return items.cpu().numpy(), scores.cpu().numpy()

    @torch.inference_mode()
    def _use(self, network: Network) -> None:
        """Score with `network`, and embed the catalogue with it into `self.vectors`: (items, width)."""
        self.network = network.eval()
        items = torch.arange(len(self.catalogue), device=best_device())
        passes = Passes("Embedding the items", ITEMS_PER_CHUNK)
        # Filled in place: chunks that waited to be joined would pin ten times their size in a fragmented heap.
        for rows, vectors in passes.over(len(items), lambda rows: (rows, network.embed(items[rows]))):
            if not rows.start:
                self.vectors = by_column(vectors.new_empty(len(items), vectors.shape[1]))
            self.vectors[rows] = vectors
