"""MGS: Lai et al., "An Attribute-Driven Mirror Graph Network for Session-based Recommendation", SIGIR 2022."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from windowshop.models.data.sessions import Flags, Indices, Sessions
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.attention import Bands
from windowshop.models.nn.item_graphs import Neighbours, counted
from windowshop.models.nn.layers import NEVER, small_embedding
from windowshop.models.nn.network import Batch, Network, Step
from windowshop.models.nn.readouts import SoftAttention
from windowshop.models.nn.segments import softmax_by, sum_by
from windowshop.models.nn.sequences import is_longest, subset
from windowshop.models.nn.session_graphs import paired, unpaired
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import MgsSettings


class SessionGraph:
    """A node for each distinct item, as old as its latest visit. An edge is a loop (0), in (1), out (2) or both (3)."""

    def __init__(self, batch: Batch) -> None:
        keys, node = paired(batch.rows, batch.items).unique(return_inverse=True)  # type: ignore[no-untyped-call]
        ages = torch.zeros_like(keys).scatter_reduce(0, node, batch.ages, "amin", include_self=False)
        self.nodes = Batch(*unpaired(keys), ages, node[batch.last])
        moves = (batch.ages > 0) & (node != node.roll(-1))
        before = node[moves]
        after = node.roll(-1)[moves]
        incoming = paired(before, after)
        outgoing = paired(after, before)
        edges = torch.cat([paired(node, node), incoming, outgoing]).unique()  # type: ignore[no-untyped-call]
        self.sources, self.targets = unpaired(edges)
        self.kinds = torch.isin(edges, incoming) + 2 * torch.isin(edges, outgoing)


class DualRefinement(nn.Module):
    """A node attends to its neighbours and moves towards its mirror; then the mirrors attend to the nodes."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.kinds = small_embedding(4, d, 1 / d)
        self.q1 = nn.Linear(d, d, bias=False)
        self.k1 = nn.Linear(d, d, bias=False)
        self.q2 = nn.Linear(d, d, bias=False)
        self.k2 = nn.Linear(d, d, bias=False)

    def forward(self, graph: SessionGraph, bands: Bands, x: Tensor, mirrors: Tensor) -> tuple[Tensor, Tensor]:
        """The nodes' vectors `x` and their `mirrors` are (nodes, d), before and after."""
        sent = x.index_select(0, graph.sources)  # (edges, d)
        logits = (self.kinds(graph.kinds) * sent * x.index_select(0, graph.targets)).sum(1, keepdim=True)  # (edges, 1)
        x = sum_by(graph.targets, softmax_by(graph.targets, leaky_relu(logits, 0.2), len(x)) * sent, len(x))
        alpha = (self.q1(x) * self.k1(mirrors)).sum(1, keepdim=True) / x.shape[1] ** 0.5  # (nodes, 1)
        x = x.lerp(mirrors, alpha.sigmoid())
        return x, bands.attend(self.q2(mirrors), self.k2(x), mirrors)


class MgsNetwork(IdNetwork):
    def __init__(self, settings: MgsSettings, categories: Indices, seen: Flags) -> None:
        super().__init__(settings, seen)
        d = self.d
        self.settings = settings
        self.categories = categories
        self.peers = Neighbours(len(seen), settings.neighbours)
        self.own = nn.Parameter(torch.randn(d))
        self.peer = nn.Parameter(torch.randn(d))
        self.layers = nn.ModuleList(DualRefinement(d) for _ in range(settings.layers))
        self.highway = nn.Linear(2 * d, d, bias=False)
        self.gate = nn.Linear(2 * d, d, bias=False)
        self.ages = small_embedding(settings.max_length, d)
        self.attention = SoftAttention(d, keys=2)

    def observe(self, sessions: Sessions) -> None:
        """Draw each item's peers from those of its category that occur in training."""
        members = np.flatnonzero(self.seen.numpy() & (self.categories > 0))
        members = members[np.argsort(self.categories[members], kind="stable")]
        first, end = (np.searchsorted(self.categories[members], self.categories, side) for side in ("left", "right"))
        items = np.flatnonzero(end > first).repeat(self.settings.neighbours)
        drawn = members[np.random.default_rng(0).integers(first[items], end[items])]
        self.peers.fill(counted(items, drawn, (len(self.seen), len(self.seen))))

    def mirrors(self, items: Tensor, ids: Tensor, among: Tensor | bool = True) -> Tensor:
        """Attention over an item's peers, or over those places that `among` marks. With none, it mirrors itself.

        `ids` and the result are (items, d).
        """
        peers = self.peers.around(items, self.ids)
        peers.weights = peers.weights * among
        logits = leaky_relu((ids @ self.own)[:, None] + peers.products(self.peer), 0.2)  # (items, neighbours)
        return peers.attended(logits).where(peers.weights.any(1, keepdim=True), ids)

    def embed(self, items: Tensor) -> Tensor:
        """(items, 2d + 1): the ID vector, the bias and the mirror."""
        ids = self.ids(items)
        return torch.cat([self.scorable(items, ids), self.mirrors(items, ids)], 1)

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        graph = SessionGraph(batch)
        nodes = graph.nodes
        bands = Bands(graph.nodes, self.settings.max_length)
        initial = self.inputs(nodes, vectors)  # (nodes, d)
        mirrors = self.as_input(vectors.index_select(0, nodes.items)[:, -self.d :])  # (nodes, d)
        x = initial
        for layer in self.layers:
            x, mirrors = layer(graph, bands, x, mirrors)
        x = x.lerp(initial, self.highway(torch.cat([initial, x], 1)).sigmoid())
        with_position = x + self.ages(nodes.ages)
        last = x.index_select(0, nodes.last)  # (sessions, d)
        beta = self.attention(nodes, torch.cat([with_position, mirrors], 1), last)  # (nodes, 1)
        general = nodes.sum(beta * with_position)  # (sessions, d)
        gate = 1 - self.gate(torch.cat([general, last], 1)).sigmoid()
        return general.lerp(last, self.settings.last_item_weight * gate)

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor:
        """Each node's mirror from a random half of its peers must find, in its session, that from the other half."""
        nodes = SessionGraph(subset(step.batch, is_longest(step.batch))).nodes
        items = step.items[nodes.items]
        ids = vectors.index_select(0, nodes.items)[:, : self.d]  # (nodes, d)
        half = torch.randperm(self.settings.neighbours, device=items.device) % 2 == 0
        first = normalize(self.mirrors(items, ids, half))
        second = normalize(self.mirrors(items, ids, ~half))
        bands = Bands(nodes, self.settings.max_length)
        temperature = self.settings.temperature
        logits = bands.queries(first) @ bands.keys(second).mT / temperature  # (blocks, size, window)
        logits = logits.where(bands.visible, NEVER)
        losses = bands.entries(logits.logsumexp(2)) - (first * second).sum(1) / temperature
        return self.settings.contrast_weight * (losses * self.peers.weights[items].any(1)).sum() / len(nodes.last)


class Mgs(NeuralRecommender[MgsSettings]):
    def build(self, seen: Flags) -> Network:
        return MgsNetwork(self.settings, self.catalogue.categories, seen)
