"""RMMCNN: Ji et al., "Multi-channel Convolutional Neural Network Feature Extraction for Session Based
Recommendation", Complexity 2021.

Section numbers are the paper's. docs/models.md says how the gaps in its text are filled.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.layers import passing, small_embedding
from windowshop.models.nn.network import Batch, Network
from windowshop.models.nn.readouts import LastItemReadout
from windowshop.models.nn.session_graphs import GatedGraph
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import RmmcnnSettings


class Channels(nn.Module):
    """Section 3.5: convolutions over the length × d matrix, with kernels [1,1,1,1], [1,1,1,2] and [1,3,1,1].

    Those are (height, width, in, out). Each is one item high, so an item's four feature maps depend on it alone.
    """

    def __init__(self, d: int) -> None:
        super().__init__()
        self.narrow = nn.Parameter(torch.tensor([1.0, 1.0, -1.0]))  # the first kernel, and the second's two outputs
        self.wide = nn.Parameter(torch.randn(3) / 3**0.5)
        self.biases = nn.Parameter(torch.zeros(4))
        self.merge = passing(d, 0, 0.5, -0.5, 0)  # relu(x) - relu(-x) is x

    def forward(self, x: Tensor) -> Tensor:
        """(entries, d) to (entries, d)."""
        left = pad(x[:, :-1], (1, 0))
        right = pad(x[:, 1:], (0, 1))
        wide = (x * self.wide[1]).addcmul_(left, self.wide[0]).addcmul_(right, self.wide[2])
        maps = [*(x * weight for weight in self.narrow), wide]
        features = torch.cat([m.add_(b) for m, b in zip(maps, self.biases, strict=True)], 1)  # (entries, 4d)
        merged: Tensor = self.merge(features.relu_())
        return merged


class RmmcnnNetwork(IdNetwork):
    static_shapes = True

    def __init__(self, settings: RmmcnnSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        self.external = GatedGraph(self.d, settings.steps) if settings.variant != "inter" else None  # 3.3 and 3.4
        self.internal = Channels(self.d) if settings.variant != "exter" else None
        self.ages = small_embedding(settings.max_length, self.d) if settings.positions else None
        self.readout = LastItemReadout(self.d)  # 3.6

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        x = self.inputs(batch, vectors)  # (entries, d), as are the features
        features = self.external(batch, x) if self.external else 0
        if self.internal:
            features = features + self.internal(x)
        if self.ages:
            features = features + self.ages(batch.ages)
        session: Tensor = self.readout(batch, features)  # (sessions, d)
        return session


class Rmmcnn(NeuralRecommender[RmmcnnSettings]):
    def build(self, seen: Flags) -> Network:
        return RmmcnnNetwork(self.settings, seen)
