"""UniSRec: Hou et al., "Towards Universal Sequence Representation Learning for Recommender Systems", KDD 2022.

This is its transductive form, with text and IDs, trained from scratch.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Flags
from windowshop.models.nn.layers import Gelu, dropout
from windowshop.models.nn.network import Network, constant
from windowshop.models.recommenders.baselines.sasrec import SasrecNetwork
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import UnisrecSettings

ACTIVATIONS: dict[str, type[nn.Module]] = {"gelu": Gelu, "relu": nn.ReLU}


class Adaptor(nn.Module):
    """A mixture of experts, each a parametric whitening (x - b) W of the text's vector, under a noisy gate."""

    def __init__(self, text: Vectors, settings: UnisrecSettings) -> None:
        super().__init__()
        self.text = constant(text.values)  # (catalogue, inputs)
        self.present = constant(text.present)
        self.dropout = settings.dropout
        experts = settings.experts
        inputs = text.values.shape[1]
        # One rotation for all, so that items which read alike start alike. The gate's noise sets the experts apart.
        rotation = nn.init.orthogonal_(torch.empty(inputs, 1, settings.width))
        self.w = nn.Parameter(rotation.repeat(1, experts, 1))  # (inputs, experts, d)
        self.b = nn.Parameter(torch.zeros(inputs, experts, 1))
        self.gate = nn.Linear(inputs, experts, bias=False)
        self.noise = nn.Linear(inputs, experts, bias=False)

    def forward(self, items: Tensor) -> Tensor:
        """The adapted text of each item, or zeros where it has none: (items, d)."""
        x = self.text[items]  # (items, inputs)
        logits = self.gate(x)  # (items, experts)
        if self.training:
            logits = logits + torch.randn_like(logits) * softplus(self.noise(x))
        # Each expert has its own dropout mask. Weighing their inputs lets one product whiten and mix them.
        copies = dropout(x[:, :, None].expand(-1, -1, logits.shape[1]), self.dropout, self.training)
        weighted = (copies - self.b[:, :, 0]) * logits.softmax(1)[:, None]  # (items, inputs, experts)
        mixed: Tensor = torch.tensordot(weighted, self.w, 2) * self.present[items, None]
        return mixed


class UnisrecNetwork(SasrecNetwork):
    def __init__(self, settings: UnisrecSettings, text: Vectors, seen: Flags) -> None:
        super().__init__(settings, seen, ACTIVATIONS[settings.activation])
        self.adaptor = Adaptor(text, settings)

    def embed(self, items: Tensor) -> Tensor:
        return self.scorable(items, self.unit(items, self.adaptor(items) + self.ids(items)))


class Unisrec(NeuralRecommender[UnisrecSettings]):
    def build(self, seen: Flags) -> Network:
        text = self.catalogue.vectors.get("text")
        if not text:
            return SasrecNetwork(self.settings, seen, ACTIVATIONS[self.settings.activation])
        return UnisrecNetwork(self.settings, text, seen)
