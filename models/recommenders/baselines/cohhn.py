"""CoHHN: Zhang et al., "Price DOES Matter! Modeling Price and Interest Preferences in Session-based
Recommendation", SIGIR 2022.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Indices, Sessions
from windowshop.models.id_network import IdNetwork
from windowshop.models.nn.item_graphs import Adjacent, Neighbours, counted, followers
from windowshop.models.nn.layers import dropout, passing, small_embedding
from windowshop.models.nn.network import Batch, Network, constant
from windowshop.models.nn.readouts import PositionalReadout
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import CohhnSettings

WINDOW = 4  # places apart, at most, for items to count as sharing a session; all pairs would be quadratic in its length


class InterType(nn.Module):
    """A node gains what it gathered from the two other types, with a gate between them."""

    def __init__(self, settings: CohhnSettings) -> None:
        super().__init__()
        self.dropout = settings.inter_dropout
        self.gate = nn.Linear(3 * settings.width, settings.width)

    def forward(self, own: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """The inputs and the result are (nodes, d)."""
        gate = self.gate(torch.cat([own, first, second], 1)).sigmoid()
        return dropout(own + second.lerp(first, gate), self.dropout, self.training)


class Feature(nn.Module):
    """The nodes of one type, price level or category. A hyperedge joins each item to its node of both."""

    def __init__(self, of_item: Indices, settings: CohhnSettings) -> None:
        super().__init__()
        d = settings.width
        self.dropout = settings.intra_dropout
        count = int(of_item.max()) + 1
        self.of_item = constant(of_item.astype("int64"))
        self.nodes = small_embedding(count, d, 0.02)
        self.members = Neighbours(count, settings.neighbours)
        self.u = nn.Parameter(torch.zeros(2, d))  # the intra-type attention to items, and to the other feature
        self.inter_type = InterType(settings)

    def observe(self, sessions: Sessions) -> None:
        shape = len(self.members.items), len(self.of_item)
        self.members.fill(counted(self.of_item.numpy()[sessions.items], sessions.items, shape))

    def initial(self, items: Tensor) -> Tensor:
        """The vector of each item's node, before aggregation: (items, d)."""
        vectors: Tensor = self.nodes(self.of_item[items])
        return vectors

    def forward(self, nodes: Tensor, *others: Callable[[Tensor], Tensor]) -> Tensor:
        """Dual-channel aggregation: (nodes, d). `others` give an item's vectors of the two other types."""
        adjacent = (self.members.around(nodes, vectors_of) for vectors_of in others)
        gathered = (one.attended(one.products(u)) for one, u in zip(adjacent, self.u, strict=True))
        dropped = (dropout(one, self.dropout, self.training) for one in gathered)
        updated: Tensor = self.inter_type(self.nodes(nodes), *dropped)
        return updated


class PriceAttention(nn.Module):
    """Multi-head self-attention over a session's prices. Only its last output is used, so there is one query."""

    def __init__(self, d: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(d, d, bias=False)
        self.key = nn.Linear(d, d, bias=False)
        self.value = nn.Linear(d, d, bias=False)

    def forward(self, batch: Batch, prices: Tensor) -> Tensor:
        """(entries, d) to (sessions, d)."""
        parts = batch.spread(self.query(prices.index_select(0, batch.last))), self.key(prices), self.value(prices)
        q, k, v = (part.view(len(prices), self.heads, -1) for part in parts)  # (entries, heads, d / heads)
        alpha = batch.softmax((q * k).sum(2) / q.shape[2] ** 0.5)  # (entries, heads)
        return batch.sum((alpha[:, :, None] * v).flatten(1))


class CoGuide(nn.Module):
    """The price preference and the interest each reshape the other."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.product = nn.Linear(d, d)
        self.sum = nn.Linear(d, d)
        self.gates = nn.Linear(2 * d, 2 * d)
        # They start by letting the interest through, and the price not yet.
        self.price = passing(d, 0, 0, bias=0)
        self.interest = passing(d, 0, 0, bias=1)

    def forward(self, price: Tensor, interest: Tensor) -> tuple[Tensor, Tensor]:
        """Both are (sessions, d), before and after."""
        merged = torch.cat([self.product(price * interest), self.sum(price + interest)], 1).tanh()  # (sessions, 2d)
        r_p, r_i = self.gates(merged).sigmoid().chunk(2, 1)
        m_p = self.price(torch.cat([r_p * price, (1 - r_p) * interest], 1)).tanh()
        m_i = self.interest(torch.cat([r_i * interest, (1 - r_i) * price], 1)).tanh()
        return m_p * (price + m_i), m_i * (interest + m_p)


class CohhnNetwork(IdNetwork):
    def __init__(self, settings: CohhnSettings, catalogue: Catalogue, seen: Flags) -> None:
        super().__init__(settings, seen)
        d = self.d
        self.price_hyperedges = settings.price_hyperedges
        self.known = constant(seen | (catalogue.price_levels > 0) | (catalogue.categories > 0))
        self.prices = Feature(catalogue.price_levels, settings)
        self.categories = Feature(catalogue.categories, settings)
        self.companions = Neighbours(len(seen), settings.neighbours)
        self.inter_type = InterType(settings)
        self.price_attention = PriceAttention(d, settings.heads)
        self.readout = PositionalReadout(d, settings.max_length)
        self.co_guide = CoGuide(d)

    def observe(self, sessions: Sessions) -> None:
        self.prices.observe(sessions)
        self.categories.observe(sessions)
        later = followers(sessions, len(self.seen))  # (items, items)
        for distance in range(2, WINDOW + 1):
            later += followers(sessions, len(self.seen), distance)
        self.companions.fill(later + later.T)

    def price_nodes(self, levels: Tensor) -> Tensor:
        """(levels, d). Price hyperedges add the levels of the items that share sessions with a level's own items."""
        updated: Tensor = self.prices(levels, self.ids, self.categories.initial)
        if not self.price_hyperedges:
            return updated
        members = self.prices.members.items[levels]  # (levels, neighbours)
        shares = self.prices.members.weights[levels]  # (levels, neighbours)
        weights = (shares[:, :, None] * self.companions.weights[members]).flatten(1)  # (levels, neighbours²)
        nearby = Adjacent(self.companions.items[members].flatten(1), weights, self.prices.initial)
        return updated + nearby.mean()

    def embed(self, items: Tensor) -> Tensor:
        """(items, 2d + 1): the item's node, its bias and its price level's node."""
        levels, level = self.prices.of_item[items].unique(return_inverse=True)  # type: ignore[no-untyped-call]
        categories, category = self.categories.of_item[items].unique(return_inverse=True)  # type: ignore[no-untyped-call]
        h_price = self.price_nodes(levels).index_select(0, level)  # (items, d)
        h_category = self.categories(categories, self.ids, self.prices.initial).index_select(0, category)  # (items, d)
        h_id = self.inter_type(self.ids(items), h_price, h_category) + self.companions.around(items, self.ids).mean()
        return torch.cat([self.scorable(items, self.unit(items, h_id * self.known[items, None])), h_price], 1)

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        prices = self.as_input(vectors.index_select(0, batch.items)[:, -self.d :])  # (entries, d)
        price = self.price_attention(batch, prices)  # (sessions, d)
        interest = self.readout(batch, self.inputs(batch, vectors))  # (sessions, d)
        price, interest = self.co_guide(price, interest)
        return self.scores(interest, vectors).addmm_(price, vectors[:, -self.d :].T)


class Cohhn(NeuralRecommender[CohhnSettings]):
    def build(self, seen: Flags) -> Network:
        return CohhnNetwork(self.settings, self.catalogue, seen)
