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
from windowshop.models.nn.layers import passing, small_embedding
from windowshop.models.nn.network import Batch, Network, constant
from windowshop.models.nn.readouts import PositionalReadout
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings.baselines import CohhnSettings

REACH = 4  # places apart, at most, for items to count as sharing a session; all pairs would be quadratic in its length


class InterType(nn.Module):
    """A node gains what it gathered from the two other types, with a gate between them."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.gate = nn.Linear(3 * d, d)

    def forward(self, own: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return own + second.lerp(first, self.gate(torch.cat([own, first, second], 1)).sigmoid())


class Feature(nn.Module):
    """The nodes of one type, price level or category. A hyperedge joins each item to its node of both."""

    def __init__(self, of_item: Indices, d: int, neighbours: int) -> None:
        super().__init__()
        count = int(of_item.max()) + 1
        self.of_item, self.nodes = constant(of_item.astype("int64")), small_embedding(count, d, 0.02)
        self.members = Neighbours(count, neighbours)
        self.u = nn.Parameter(torch.zeros(2, d))  # the intra-type attention to items, and to the other feature
        self.inter_type = InterType(d)

    def observe(self, sessions: Sessions) -> None:
        shape = len(self.members.items), len(self.of_item)
        self.members.fill(counted(self.of_item.numpy()[sessions.items], sessions.items, shape))

    def start(self, items: Tensor) -> Tensor:
        vectors: Tensor = self.nodes(self.of_item[items])
        return vectors

    def forward(self, nodes: Tensor, *others: Callable[[Tensor], Tensor]) -> Tensor:
        """Dual-channel aggregation. `others` give an item's vectors of the two other types."""
        adjacent = (self.members.around(nodes, vectors_of) for vectors_of in others)
        gathered = (one.attended(one.products(u)) for one, u in zip(adjacent, self.u, strict=True))
        updated: Tensor = self.inter_type(self.nodes(nodes), *gathered)
        return updated


class PriceAttention(nn.Module):
    """Multi-head self-attention over a session's prices. Only its last output is used, so only the last one asks."""

    def __init__(self, d: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value = (nn.Linear(d, d, bias=False) for _ in range(3))

    def forward(self, batch: Batch, prices: Tensor) -> Tensor:
        parts = batch.spread(self.query(prices.index_select(0, batch.last))), self.key(prices), self.value(prices)
        q, k, v = (part.view(len(prices), self.heads, -1) for part in parts)
        alpha = batch.softmax((q * k).sum(2) / q.shape[2] ** 0.5)
        return batch.sum((alpha[:, :, None] * v).flatten(1))


class CoGuide(nn.Module):
    """The price preference and the interest each reshape the other."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.product, self.sum, self.gates = nn.Linear(d, d), nn.Linear(d, d), nn.Linear(2 * d, 2 * d)
        # They start by letting the interest through, and the price not yet.
        self.price, self.interest = passing(d, 0, 0, bias=0), passing(d, 0, 0, bias=1)

    def forward(self, price: Tensor, interest: Tensor) -> tuple[Tensor, Tensor]:
        merged = torch.cat([self.product(price * interest), self.sum(price + interest)], 1).tanh()
        r_p, r_i = self.gates(merged).sigmoid().chunk(2, 1)
        m_p = self.price(torch.cat([r_p * price, (1 - r_p) * interest], 1)).tanh()
        m_i = self.interest(torch.cat([r_i * interest, (1 - r_i) * price], 1)).tanh()
        return m_p * (price + m_i), m_i * (interest + m_p)


class CohhnNetwork(IdNetwork):
    def __init__(self, settings: CohhnSettings, catalogue: Catalogue, seen: Flags) -> None:
        super().__init__(settings, seen)
        d, neighbours = self.d, settings.neighbours
        self.known = constant(seen | (catalogue.price_levels > 0) | (catalogue.categories > 0))
        self.prices = Feature(catalogue.price_levels, d, neighbours)
        self.categories = Feature(catalogue.categories, d, neighbours)
        self.companions, self.inter_type = Neighbours(len(seen), neighbours), InterType(d)
        self.price_attention, self.readout = (
            PriceAttention(d, settings.heads),
            PositionalReadout(d, settings.max_length),
        )
        self.co_guide = CoGuide(d)

    def observe(self, sessions: Sessions) -> None:
        self.prices.observe(sessions)
        self.categories.observe(sessions)
        later = followers(sessions, len(self.seen))
        for distance in range(2, REACH + 1):
            later += followers(sessions, len(self.seen), distance)
        self.companions.fill(later + later.T)

    def price_nodes(self, levels: Tensor) -> Tensor:
        """Price hyperedges add the levels that share a session with a level, as its members' companions show them."""
        members, shares = self.prices.members.items[levels], self.prices.members.weights[levels]
        weights = (shares[:, :, None] * self.companions.weights[members]).flatten(1)
        nearby = Adjacent(self.companions.items[members].flatten(1), weights, self.prices.start)
        updated: Tensor = self.prices(levels, self.ids, self.categories.start) + nearby.mean()
        return updated

    def embed(self, items: Tensor) -> Tensor:
        levels, level = self.prices.of_item[items].unique(return_inverse=True)  # type: ignore[no-untyped-call]
        categories, category = self.categories.of_item[items].unique(return_inverse=True)  # type: ignore[no-untyped-call]
        prices = self.price_nodes(levels).index_select(0, level)
        groups = self.categories(categories, self.ids, self.prices.start).index_select(0, category)
        h = self.inter_type(self.ids(items), prices, groups) + self.companions.around(items, self.ids).mean()
        return torch.cat([self.scorable(items, self.unit(items, h * self.known[items, None])), prices], 1)

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        price = self.price_attention(batch, self.as_input(vectors.index_select(0, batch.items)[:, -self.d :]))
        price, interest = self.co_guide(price, self.readout(batch, self.inputs(batch, vectors)))
        return self.scores(interest, vectors).addmm_(price, vectors[:, -self.d :].T)


class Cohhn(NeuralRecommender[CohhnSettings]):
    def build(self, seen: Flags) -> Network:
        return CohhnNetwork(self.settings, self.catalogue, seen)
