"""STAMP: Liu et al., "Short-Term Attention/Memory Priority Model for Session-based Recommendation", KDD 2018."""

import torch
from torch import Tensor

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.layers import passing
from windowshop.models.nn.network import Batch, Network
from windowshop.models.nn.readouts import SoftAttention
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import StampSettings


class StampNetwork(IdNetwork):
    static_shapes = True

    def __init__(self, settings: StampSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        self.attention = SoftAttention(self.d, contexts=2)
        # The last click starts as an open gate: a product of two vectors around zero would resemble neither.
        self.general = passing(self.d, 0.3, bias=0)
        self.current = passing(self.d, 0, bias=1)

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        x = self.inputs(batch, vectors)  # (entries, d)
        m_t = x.index_select(0, batch.last)  # the last click, (sessions, d)
        m_s = batch.mean(x)  # the general interest, (sessions, d)
        m_a = batch.sum(self.attention(batch, x, torch.cat([m_t, m_s], 1)) * x)  # the attention memory, (sessions, d)
        # Its product with an item's vector is the paper's trilinear score.
        return torch.tanh(self.general(m_a)) * torch.tanh(self.current(m_t))


class Stamp(NeuralRecommender[StampSettings]):
    def build(self, seen: Flags) -> Network:
        return StampNetwork(self.settings, seen)
