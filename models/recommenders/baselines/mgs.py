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

TEMPERATURE = 0.2


class SessionGraph:
    """A node for each distinct item, as old as its latest visit. An edge is a loop (0), in (1), out (2) or both (3)."""

    def __init__(self, batch: Batch) -> None:
        keys, node = paired(batch.rows, batch.items).unique(return_inverse=True)  # type: ignore[no-untyped-call]
        ages = torch.zeros_like(keys).scatter_reduce(0, node, batch.ages, "amin", include_self=False)
        self.nodes = Batch(*unpaired(keys), ages, node[batch.last])
        moves = (batch.ages > 0) & (node != node.roll(-1))
        before, after = node[moves], node.roll(-1)[moves]
        incoming, outgoing = paired(before, after), paired(after, before)
        edges = torch.cat([paired(node, node), incoming, outgoing]).unique()  # type: ignore[no-untyped-call]
        self.sources, self.targets = unpaired(edges)
        self.kinds = torch.isin(edges, incoming) + 2 * torch.isin(edges, outgoing)


class DualRefinement(nn.Module):
    """A node attends to its neighbours and moves towards its mirror; then the mirrors attend to the nodes."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.kinds = small_embedding(4, d, 1 / d)
        self.q1, self.k1, self.q2, self.k2 = (nn.Linear(d, d, bias=False) for _ in range(4))

    def forward(self, graph: SessionGraph, bands: Bands, x: Tensor, mirrors: Tensor) -> tuple[Tensor, Tensor]:
        sent = x.index_select(0, graph.sources)
        logits = (self.kinds(graph.kinds) * sent * x.index_select(0, graph.targets)).sum(1, keepdim=True)
        x = sum_by(graph.targets, softmax_by(graph.targets, leaky_relu(logits, 0.2), len(x)) * sent, len(x))
        alpha = (self.q1(x) * self.k1(mirrors)).sum(1, keepdim=True) / x.shape[1] ** 0.5
        x = x.lerp(mirrors, alpha.sigmoid())
        return x, bands.attend(self.q2(mirrors), self.k2(x), mirrors)


class MgsNetwork(IdNetwork):
    def __init__(self, settings: MgsSettings, categories: Indices, seen: Flags) -> None:
        super().__init__(settings, seen)
        d, self.settings, self.categories = self.d, settings, categories
        self.peers = Neighbours(len(seen), settings.neighbours)
        self.own, self.peer = nn.Parameter(torch.randn(d)), nn.Parameter(torch.randn(d))
        self.layers = nn.ModuleList(DualRefinement(d) for _ in range(settings.layers))
        self.highway, self.gate = nn.Linear(2 * d, d, bias=False), nn.Linear(2 * d, d, bias=False)
        self.ages, self.attention = small_embedding(settings.max_length, d), SoftAttention(d, keys=2)

    def observe(self, sessions: Sessions) -> None:
        """Draw each item's peers from those of its category that occur in training."""
        members = np.flatnonzero(self.seen.numpy() & (self.categories > 0))
        members = members[np.argsort(self.categories[members], kind="stable")]
        first, end = (np.searchsorted(self.categories[members], self.categories, side) for side in ("left", "right"))
        items = np.flatnonzero(end > first).repeat(self.settings.neighbours)
        drawn = members[np.random.default_rng(0).integers(first[items], end[items])]
        self.peers.fill(counted(items, drawn, (len(self.seen), len(self.seen))))

    def mirrors(self, items: Tensor, ids: Tensor, among: Tensor | bool = True) -> Tensor:
        """Attention over an item's peers, or over those places that `among` marks. With none, it mirrors itself."""
        peers = self.peers.around(items, self.ids)
        peers.weights = peers.weights * among
        logits = leaky_relu((ids @ self.own)[:, None] + peers.products(self.peer), 0.2)
        return peers.attended(logits).where(peers.weights.any(1, keepdim=True), ids)

    def embed(self, items: Tensor) -> Tensor:
        ids = self.ids(items)
        return torch.cat([self.scorable(items, ids), self.mirrors(items, ids)], 1)

    def encode(self, batch: Batch, vectors: Tensor) -> Tensor:
        graph = SessionGraph(batch)
        nodes, bands = graph.nodes, Bands(graph.nodes, self.settings.max_length)
        x = first = self.inputs(nodes, vectors)
        mirrors = self.as_input(vectors.index_select(0, nodes.items)[:, -self.d :])
        for layer in self.layers:
            x, mirrors = layer(graph, bands, x, mirrors)
        x = x.lerp(first, self.highway(torch.cat([first, x], 1)).sigmoid())
        placed, last = x + self.ages(nodes.ages), x.index_select(0, nodes.last)
        general = nodes.sum(self.attention(nodes, torch.cat([placed, mirrors], 1), last) * placed)
        return last.lerp(general, self.gate(torch.cat([general, last], 1)).sigmoid())

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor:
        """Each node's mirror from a random half of its peers must find, in its session, that from the other half."""
        nodes = SessionGraph(subset(step.batch, is_longest(step.batch))).nodes
        items, ids = step.items[nodes.items], vectors.index_select(0, nodes.items)[:, : self.d]
        half = torch.randperm(self.settings.neighbours, device=items.device) % 2 == 0
        first, second = (normalize(self.mirrors(items, ids, among)) for among in (half, ~half))
        bands = Bands(nodes, self.settings.max_length)
        logits = (bands.queries(first) @ bands.keys(second).mT / TEMPERATURE).where(bands.visible, NEVER)
        losses = bands.entries(logits.logsumexp(2)) - (first * second).sum(1) / TEMPERATURE
        return self.settings.contrast_weight * (losses * self.peers.weights[items].any(1)).sum() / len(nodes.last)


class Mgs(NeuralRecommender[MgsSettings]):
    def build(self, seen: Flags) -> Network:
        return MgsNetwork(self.settings, self.catalogue.categories, seen)
