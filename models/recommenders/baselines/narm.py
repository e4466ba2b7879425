"""NARM: Li et al., "Neural Attentive Session-based Recommendation", CIKM 2017."""

import torch
from torch import Tensor, nn

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.layers import dropout
from windowshop.models.nn.network import Batch, Network
from windowshop.models.nn.readouts import LastItemReadout
from windowshop.models.nn.sequences import lengths, longest_prefixes, positions
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import NarmSettings


class Recurrence(nn.Module):
    """A GRU's state after each entry."""

    def __init__(self, d: int) -> None:
        super().__init__()
        # Not nn.GRU: on a GPU, cuDNN rounds it in a way that depends on the batch.
        self.cell = nn.GRUCell(d, d)
        self.cell.weight_ih.data[2 * d :] = 0.5 * torch.eye(d)  # the state starts as a running mean of the items

    def forward(self, batch: Batch, x: Tensor) -> Tensor:
        """(entries, d) to (entries, d)."""
        # By position, and then longest session first: the sessions that go on are always the first rows of the state.
        steps = positions(batch)
        places = lengths(batch).argsort(descending=True).argsort()
        order = (steps * len(places) + batch.spread(places)).argsort()
        states = [x.new_zeros(len(places), x.shape[1])]  # for each position, (sessions that reach it, d)
        for step in x.index_select(0, order).split_with_sizes(steps.bincount().tolist()):
            states.append(self.cell(step, states[-1][: len(step)]))
        return torch.cat(states[1:]).index_select(0, order.argsort())


class NarmNetwork(IdNetwork):
    def __init__(self, settings: NarmSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        self.settings = settings
        self.gru = Recurrence(self.d)
        # The global encoder is the last state, the local one attends to all states, and the map is the bilinear B.
        self.readout = LastItemReadout(self.d)

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        longest, places = longest_prefixes(batch)
        states = self.gru(longest, self.inputs(longest, vectors)).index_select(0, places)  # (entries, d)
        last = states.index_select(0, batch.last)  # (sessions, d)
        alpha = self.readout.attention(batch, states, last)  # (entries, 1)
        attended = batch.sum((batch.softmax(alpha) if self.settings.softmax else alpha) * states)
        both = dropout(torch.cat([last, attended], 1), self.settings.output_dropout, self.training)
        session: Tensor = self.readout.w3(both)
        return session


class Narm(NeuralRecommender[NarmSettings]):
    def build(self, seen: Flags) -> Network:
        return NarmNetwork(self.settings, seen)
