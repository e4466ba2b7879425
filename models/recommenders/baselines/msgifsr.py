"""MSGIFSR: Guo et al., "Learning Multi-granularity Consecutive User Intent Unit for Session-based Recommendation",
WSDM 2022.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from windowshop.models.data.sessions import Flags
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.layers import passing
from windowshop.models.nn.network import Batch, Network
from windowshop.models.nn.readouts import SoftAttention
from windowshop.models.nn.segments import softmax_by, sum_by
from windowshop.models.nn.sequences import positions
from windowshop.models.nn.session_graphs import paired, unpaired
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import MsgifsrSettings


class IntentGraph:
    """A node for each distinct run of 1 to `levels` items in a session: an intent unit. Shorter ones come first."""

    def __init__(self, batch: Batch, levels: int) -> None:
        place = positions(batch)
        self.ends: list[Tensor] = []  # for each level that some session reaches, an entry at which each unit ends
        ending: list[Tensor] = []  # for each of those levels, the unit that ends at each entry; -1 if none does
        within = [place[:0]] * levels  # the edges within each level
        between = [place[:0]]  # the edges between single items and longer units
        for k in range(1, min(levels, int(place.max()) + 1) + 1):
            ends = (place >= k - 1).nonzero()[:, 0]
            # A unit is one of the level below, and the item before that.
            keys = paired((ending[-1] if ending else batch.rows)[ends], batch.items[ends - k + 1])
            distinct, unit = keys.unique(return_inverse=True)  # type: ignore[no-untyped-call]
            ending.append(torch.full_like(place, -1).index_copy(0, ends, unit + sum(map(len, self.ends))))
            self.ends.append(torch.zeros_like(distinct).scatter_reduce(0, unit, ends, "amax"))

            preceded = ends[place[ends] >= k]
            followed = ends[batch.ages[ends] > 0]
            within[k - 1] = paired(ending[-1][preceded - 1], ending[-1][preceded])
            if k > 1:  # from the item before a unit, and to the item after it
                between.append(paired(ending[0][preceded - k], ending[-1][preceded]))
                between.append(paired(ending[-1][followed], ending[0][followed + 1]))
        # The sources and targets of each kind of edge: within each level, and between levels.
        self.edges = [unpaired(pairs.unique()) for pairs in (*within, torch.cat(between))]  # type: ignore[no-untyped-call]
        self.last = torch.stack(ending, 1)[batch.last]  # (sessions, levels reached): each level's last unit, or -1
        ends = torch.cat(self.ends)
        self.units = Batch(batch.rows[ends], batch.items[ends], batch.ages[ends], self.last[:, 0])

    def level_means(self, h: Tensor) -> Tensor:
        """For each unit, the mean of its session's units of the same length: (units, d) to (units, d)."""
        sessions = len(self.last)
        groups = self.units.rows + torch.cat([torch.full_like(ends, k * sessions) for k, ends in enumerate(self.ends)])
        sums = sum_by(groups, h, sessions * len(self.ends))
        return sums.index_select(0, groups) / groups.bincount()[groups, None]


class EdgeAttention(nn.Module):
    """Graph attention along one kind of edge in one direction. It gives each edge's weighted message for each head."""

    def __init__(self, d: int, heads: int) -> None:
        super().__init__()
        self.message = nn.Linear(d, heads * d, bias=False)
        self.source = nn.Linear(d, heads, bias=False)
        self.target = nn.Linear(d, heads, bias=False)

    def forward(self, h: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
        """(units, d) to (edges, heads, d)."""
        sent = h.index_select(0, sources)  # (edges, d)
        logits = leaky_relu(self.source(sent) + self.target(h).index_select(0, targets), 0.2)
        alpha = softmax_by(targets, logits, len(h))  # (edges, heads)
        messages: Tensor = alpha[:, :, None] * self.message(sent).view(*alpha.shape, h.shape[1])
        return messages


class HeterogeneousLayer(nn.Module):
    """A unit gains the largest, over the heads, of all its messages, and a mean of its session's units."""

    def __init__(self, settings: MsgifsrSettings) -> None:
        super().__init__()
        self.level_means = settings.level_means
        kinds = 2 * (settings.levels + 1)
        self.attentions = nn.ModuleList(EdgeAttention(settings.width, settings.heads) for _ in range(kinds))

    def forward(self, graph: IntentGraph, h: Tensor) -> Tensor:
        """(units, d) to (units, d)."""
        edges = graph.edges + [(targets, sources) for sources, targets in graph.edges]
        messages = torch.cat([attention(h, *kind) for attention, kind in zip(self.attentions, edges, strict=True)])
        receivers = torch.cat([targets for _, targets in edges])
        received = sum_by(receivers, messages.flatten(1), len(h))  # (units, heads · d)
        mean = graph.level_means(h) if self.level_means else graph.units.spread(graph.units.mean(h))
        return h + received.view(len(h), -1, h.shape[1]).amax(1) + mean


class MsgifsrNetwork(IdNetwork):
    def __init__(self, settings: MsgifsrSettings, seen: Flags) -> None:
        super().__init__(settings, seen)
        d = self.d
        self.levels = settings.levels
        self.normalise_units = settings.normalise_units
        self.cells = nn.ModuleList(nn.GRUCell(d, d) for _ in range(self.levels - 1))
        self.layers = nn.ModuleList(HeterogeneousLayer(settings) for _ in range(settings.layers))
        self.attentions = nn.ModuleList(SoftAttention(d) for _ in range(self.levels))
        self.joins = nn.ModuleList(passing(d, 0.5, 1) for _ in range(self.levels))
        self.fusion = nn.Parameter(torch.zeros(self.levels))

    def unit_vectors(self, graph: IntentGraph, x: Tensor) -> Tensor:
        """(entries, d) to (units, d).

        A longer unit is the mean of its items, which ignores their order, plus a GRU's reading, which does not.
        """
        levels = [x.index_select(0, graph.ends[0])]
        for k, ends in enumerate(graph.ends[1:], 2):
            members = [x.index_select(0, ends - back) for back in reversed(range(k))]
            state = torch.zeros_like(members[0])
            for member in members:
                state = self.cells[k - 2](member, state)
            levels.append(torch.stack(members).mean(0) + state)
        return torch.cat(levels)

    def normalised(self, h: Tensor) -> Tensor:
        """At the length of the input vectors."""
        return normalize(h) * self.d**0.5 if self.normalise_units else h

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        graph = IntentGraph(batch, self.levels)
        h = self.normalised(self.unit_vectors(graph, self.inputs(batch, vectors)))  # (units, d)
        for layer in self.layers:
            h = layer(graph, h)
        h = self.normalised(h)
        intents = []  # for each level, (sessions, d)
        for last, attention, join in zip(graph.last.T, self.attentions, self.joins, strict=False):
            local = h.index_select(0, last.clamp(min=0))  # (sessions, d)
            gamma = graph.units.softmax(attention(graph.units, h, local)[:, 0])
            global_ = graph.units.sum(gamma[:, None] * h)  # (sessions, d)
            intents.append(normalize(join(torch.cat([local, global_], 1))))
        # Intent fusion ranking: a weighted sum of the levels' scores, over the levels that the session reaches.
        alpha = self.fusion[: len(intents)].where(graph.last >= 0, -torch.inf).softmax(1)  # (sessions, levels reached)
        return (alpha[:, :, None] * torch.stack(intents, 1)).sum(1)


class Msgifsr(NeuralRecommender[MsgifsrSettings]):
    def build(self, seen: Flags) -> Network:
        return MsgifsrNetwork(self.settings, seen)
