"""What the neural recommenders share: a network, the trainer, and item vectors worked out once."""

from abc import abstractmethod
from typing import TypeVar

import numpy as np
import torch

from windowshop.models.device import best_device
from windowshop.models.evaluator import accuracy
from windowshop.models.network import Batch, Network
from windowshop.models.recommenders.base import Recommender, State, Training
from windowshop.models.sessions import Flags, Floats, Prefixes, Sessions
from windowshop.models.settings import NeuralSettings
from windowshop.models.trainer import Trainer

S = TypeVar("S", bound=NeuralSettings)

ITEMS_PER_CHUNK = 1024
VALIDATION_EXAMPLES = 20_000  # enough to tell epochs apart


class NeuralRecommender(Recommender[S]):
    @abstractmethod
    def build(self, seen: Flags) -> Network:
        """A fresh network. `seen` marks the items that occur in training."""

    def fit(self, sessions: Sessions, validation: Sessions | None = None, *, epochs: int | None = None) -> Training:
        self.seen = sessions.counts(len(self.catalogue)) > 0
        examples = validation.examples().sample(VALIDATION_EXAMPLES, self.seed) if validation else None

        def validate(network: Network) -> dict[str, float]:
            self._use(network)
            return accuracy(self, examples) if examples else {}

        torch.manual_seed(self.seed)
        trainer = Trainer(self.build(self.seen), self.settings, sessions, len(self.catalogue), self.repeats, self.seed)
        network, training = trainer.run(epochs or self.settings.max_epochs, validate if examples else None)
        self._use(network)
        return training

    @torch.inference_mode()
    def score(self, prefixes: Prefixes) -> Floats:
        batch = Batch.of(prefixes, self.settings.max_length, self.vectors.device)
        scores: Floats = self.network(batch, self.vectors).cpu().numpy()
        if self.repeats:
            rows, items, _ = prefixes.entries()
            scores[rows, items] += self.network.repeat_bonus.item()
        return scores

    def state(self) -> State:
        tensors = self.network.state_dict(prefix="network.") | {"vectors": self.vectors}
        return {name: np.array(tensor.cpu().numpy()) for name, tensor in tensors.items()} | {"seen": self.seen}

    def restore(self, state: State) -> None:
        self.seen = state["seen"]
        self.network = self.build(self.seen).to(best_device()).eval()
        self.network.load_state_dict(
            {name: torch.tensor(state[f"network.{name}"]) for name in self.network.state_dict()}
        )
        self.vectors = torch.tensor(state["vectors"], device=best_device())

    @torch.inference_mode()
    def _use(self, network: Network) -> None:
        self.network = network.eval()
        items = torch.arange(len(self.catalogue), device=best_device())
        self.vectors = torch.cat([network.embed(chunk) for chunk in torch.split(items, ITEMS_PER_CHUNK)])
