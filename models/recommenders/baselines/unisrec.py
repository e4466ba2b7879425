"""UniSRec: Hou et al., "Towards Universal Sequence Representation Learning for Recommender Systems", KDD 2022.

This is its transductive form, with text and IDs, trained from scratch.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Flags
from windowshop.models.nn.layers import dropout
from windowshop.models.nn.network import Network, constant
from windowshop.models.recommenders.baselines.sasrec import SasrecNetwork
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import UnisrecSettings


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
        x = dropout(x, self.dropout, self.training)
        whitened = torch.tensordot(x, self.w, 1) - (self.b * self.w).sum(0)  # (items, experts, d)
        mixed: Tensor = (logits.softmax(1)[:, :, None] * whitened).sum(1) * self.present[items, None]
        return mixed


class UnisrecNetwork(SasrecNetwork):
    def __init__(self, settings: UnisrecSettings, text: Vectors, seen: Flags) -> None:
        super().__init__(settings, seen)
        self.adaptor = Adaptor(text, settings)

    def embed(self, items: Tensor) -> Tensor:
        return self.scorable(items, self.unit(items, self.adaptor(items) + self.ids(items)))


class Unisrec(NeuralRecommender[UnisrecSettings]):
    def build(self, seen: Flags) -> Network:
        text = self.catalogue.vectors.get("text")
        return UnisrecNetwork(self.settings, text, seen) if text else SasrecNetwork(self.settings, seen)
