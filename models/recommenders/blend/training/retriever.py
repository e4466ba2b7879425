"""The retriever: a session becomes one embedding, whose cosine with each item's scores the whole catalogue."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Sessions
from windowshop.models.device import best_device, bfloat16_pays
from windowshop.models.id_network import SPREAD
from windowshop.models.nn.layers import best_columns, dropout, small_embedding
from windowshop.models.nn.network import Batch, ItemTable, Network, constant
from windowshop.models.oom import needing_memory
from windowshop.models.recommenders.blend.networks import attend, session_embedding
from windowshop.models.recommenders.blend.retrieval.items import SPACES
from windowshop.models.recommenders.blend.training.functions import TORCH
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings import BlendSettings
from windowshop.models.training.batches import batch_size

ATTENTION_WIDTH = 64
CONTENT_NEIGHBOURS = 6  # the items of most similar content, whose learned embeddings add to an item's own
MAX_NEIGHBOUR_POOL = 30_000  # of the most popular items, so that the search is linear in the catalogue's size
# Without content, a category's cold items all have one embedding. At unit length, each would bring up all others.
COLD_LENGTH = 0.25
SEARCH_CHUNK = 128  # items whose neighbours are sought at once
# Few steps leave the weights noisy. So training on aims at MIN_STEPS, and takes up to MAX_PADDED_EPOCHS to get there.
MIN_STEPS = 200
MAX_PADDED_EPOCHS = 2
REHEARSED = 2  # old sessions for each new one, lest they be forgotten
FEWEST_REHEARSED = 3000


class ContentEncoder(nn.Module):
    """An item's embedding and bias from its text and photo: directly, and through its content neighbours."""

    def __init__(self, catalogue: Catalogue, d: int) -> None:
        super().__init__()
        self.values = constant(catalogue.content())  # (N, width)
        size, width = self.values.shape
        # How far each item's text and photo are trusted, by what they show and whether they are real. It starts at 1.
        real = [catalogue.vectors.get(name) for name in SPACES]
        self.spaces = constant(np.repeat(range(len(real)), [one.values.shape[1] if one else 0 for one in real]))
        self.is_real = constant(np.stack([one.present if one else np.zeros(size, bool) for one in real], 1))
        self.modality_gate = nn.Parameter(torch.zeros(width + len(real) + 1, len(real)))  # the last row is its bias
        self.projection = nn.Parameter(nn.init.orthogonal_(torch.empty(width, d)))  # similar items start out similar
        self.mlp = nn.Sequential(nn.Linear(width, 4 * d), nn.ReLU(), nn.Linear(4 * d, d + 1))
        # How much of a neighbour's embedding, and of its bias, an item takes on.
        self.gate = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 2), nn.Sigmoid())
        self.neighbour_pool = nn.Buffer(torch.zeros(size, dtype=torch.bool))  # the items that may be neighbours
        self.neighbours = nn.Buffer(torch.zeros(size, CONTENT_NEIGHBOURS, dtype=torch.int64))  # the most similar first
        self.similarities = nn.Buffer(torch.zeros(size, CONTENT_NEIGHBOURS))  # their cosines; 0 for no neighbour

    def update_neighbours(self, pool: Tensor, changed: Tensor) -> None:
        """Follow a new neighbour `pool`, and the items whose content has `changed`. Both are masks, (N,)."""
        joined = pool & (changed | ~self.neighbour_pool)
        left = changed | ~pool
        stale = changed | left[self.neighbours].any(1)
        self.similarities[stale] = -1
        self._search(stale, pool)
        self._search(~stale, joined)  # only an item that joined the pool can displace one of their neighbours
        self.similarities.clamp_(min=0)
        self.neighbour_pool.copy_(pool)

    @needing_memory("The search for content neighbours")
    def _search(self, queries: Tensor, pool: Tensor) -> None:
        """Merge the most similar items of `pool` into the neighbours of `queries`. Both are masks, (N,)."""
        if not (queries.any() and pool.any()):
            return
        device = best_device()
        pool_items = pool.nonzero()[:, 0]
        pool_vectors = normalize(self.values[pool_items]).to(device)  # (pool, width)
        rough = pool_vectors.T.to(
            torch.bfloat16 if bfloat16_pays(device, SEARCH_CHUNK * len(pool_items)) else torch.float32
        )
        pool_columns = torch.where(pool, pool.cumsum(0) - 1, -1)  # (N,); -1 outside the pool
        for rows in torch.split(queries.nonzero()[:, 0], SEARCH_CHUNK):
            vectors = normalize(self.values[rows]).to(device)
            cosines = vectors.to(rough.dtype) @ rough  # (rows, pool)
            in_pool = (pool_columns[rows] >= 0).nonzero()[:, 0]
            cosines[in_pool, pool_columns[rows][in_pool]] = -1  # no item is its own neighbour
            roughly, columns = best_columns(cosines, min(2 * CONTENT_NEIGHBOURS, len(pool_items)))
            best_cosines = (pool_vectors[columns] * vectors[:, None]).sum(2).masked_fill(roughly == -1, -1)
            similarities = torch.cat([self.similarities[rows], best_cosines.to(rows.device)], 1)
            neighbours = torch.cat([self.neighbours[rows], pool_items[columns.to(rows.device)]], 1)
            self.similarities[rows], kept = similarities.topk(CONTENT_NEIGHBOURS)
            self.neighbours[rows] = neighbours.gather(1, kept)

    def forward(self, items: Tensor, warm: Tensor, offsets: ItemTable, biases: ItemTable) -> Tensor:
        """(n,) and (n, 1) to (n, D + 1): an embedding and then a bias."""
        values = self.values[items]
        described = pad(4 * torch.cat([values, self.is_real[items]], 1), (0, 1), value=1)
        values = values * (2 * (described @ self.modality_gate).sigmoid()).index_select(1, self.spaces)
        neighbours = self.neighbours[items]  # (n, K)
        similarities = self.similarities[items]  # (n, K)
        # The constant factors below set how fast each part learns beside the others.
        gate_inputs = [
            10 * (similarities - 0.8),
            10 * (similarities - similarities[:, :1]),
            warm.expand_as(similarities).float(),
        ]
        gates = self.gate(torch.stack(gate_inputs, 2)) * (similarities > 0)[..., None]  # (n, K, 2)
        # With strided gates a CPU would multiply item by item, at a tenth of the speed.
        offset_gates = gates[:, None, :, 0].contiguous()  # (n, 1, K)
        borrowed = offset_gates @ TORCH.take(offsets.weight, neighbours.flatten()).unflatten(0, neighbours.shape)
        embedding = 3 * values @ self.projection + 0.5 * borrowed[:, 0]  # the neighbours learn nothing from it
        bias = 0.3 * (gates[..., 1:] * biases(neighbours)).sum(1)
        encoded: Tensor = torch.cat([embedding, bias], 1) + 0.3 * self.mlp(4 * values)
        return encoded


class RetrieverNetwork(Network):
    static_shapes = True
    tolerates_bfloat16 = True

    def __init__(self, settings: BlendSettings, catalogue: Catalogue, seen: Flags) -> None:
        super().__init__()
        d = settings.width
        self.settings = settings
        self.seen = constant(seen)
        self.categories = constant(catalogue.categories)
        self.levels = constant(catalogue.price_levels)

        # An item's embedding and bias.
        self.offsets = ItemTable(len(seen), d, SPREAD)
        self.biases = ItemTable(len(seen), 1)
        self.category = ItemTable(catalogue.categories.max() + 1, d, SPREAD)
        self.level = small_embedding(catalogue.price_levels.max() + 1, d, 0.01)
        self.content = ContentEncoder(catalogue, d) if catalogue.vectors else None
        self.cold_bias = nn.Parameter(torch.zeros(()))

        # A session's embedding, for `networks.attend` and `networks.session_embedding`.
        self.ages = nn.Embedding(settings.max_length, ATTENTION_WIDTH)
        self.key = nn.Linear(d, ATTENTION_WIDTH)
        self.query = nn.Linear(2 * d, ATTENTION_WIDTH, bias=False)
        self.attention = nn.ModuleDict({"1": nn.Linear(ATTENTION_WIDTH, 1, bias=False)})  # a saved model's key
        self.projection = nn.Linear(2 * d, d, bias=False)  # from what was seen to what comes next
        nn.init.zeros_(self.projection.weight)

    def observe(self, sessions: Sessions) -> None:
        if self.content:
            counts = torch.as_tensor(sessions.counts(len(self.seen)), device=self.seen.device)
            popularity_ranks = counts.argsort(descending=True, stable=True).argsort()
            pool = (popularity_ranks < MAX_NEIGHBOUR_POOL) & (counts > 0)
            self.content.update_neighbours(pool, changed=torch.zeros_like(pool))

    def embed(self, items: Tensor) -> Tensor:
        """(n,) to (n, D + 1): an embedding, of unit length but for COLD_LENGTH, and then a bias."""
        warm = self.seen[items, None]  # (n, 1)
        if self.training and self.content:  # some warm items are shown as cold, so that content learns to suffice
            warm = warm & (torch.rand(warm.shape, device=items.device) >= self.settings.new_item_rate)
        categories = self.categories[items]
        levels = self.levels[items] * warm[:, 0]  # where prices come from sales, a cold item has none
        embedding = self.offsets(items) * warm + self.level(levels)
        embedding = embedding + self.category(categories) * (categories > 0)[:, None]
        bias = torch.where(warm, self.biases(items), self.cold_bias)
        if self.content:
            from_content = self.content(items, warm, self.offsets, self.biases)
            embedding = normalize(embedding + from_content[:, :-1])
            bias = bias + from_content[:, -1:]
        else:  # training shows no cold item, so `cold_bias` cannot learn, and a fixed penalty takes its place
            bias = bias - self.settings.scale / 3 * ~warm
            embedding = normalize(embedding) * torch.where(warm, 1, COLD_LENGTH)
        return torch.cat([embedding, bias], 1)

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        """(n, D + 1) to logits, (B, n)."""
        embeddings = vectors.index_select(0, batch.items)[:, :-1]  # (entries, D)
        embeddings = dropout(embeddings, self.settings.dropout, self.training)
        weights = dict(self.named_parameters())
        pooled, last = attend(TORCH, weights, batch, embeddings)
        sessions = session_embedding(TORCH, weights, pooled, last, bool(self.content))
        return pad(self.settings.scale * sessions, (0, 1), value=1) @ vectors.T  # the 1 multiplies the item's bias


class Retriever(NeuralRecommender[BlendSettings]):
    network: RetrieverNetwork

    def build(self, seen: Flags) -> Network:
        return RetrieverNetwork(self.settings, self.catalogue, seen)

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        retriever = self._copy(catalogue, self.seen)
        retriever._use(retriever.network)
        return retriever

    def with_warm_items(self, sessions: Sessions) -> Self:
        """A copy, not trained further, to which the items of `sessions` are warm and all others cold."""
        retriever = self._copy_for_sessions(sessions)
        retriever._use(retriever.network)
        return retriever

    def trained_on(self, sessions: Sessions, epochs: int) -> Self:
        """A copy that has gone on to learn `sessions`, which include those that this one has learned."""
        retriever = self._copy_for_sessions(sessions)
        examples = len(sessions.items) - len(sessions)
        epochs_for_min_steps = round(MIN_STEPS * batch_size(self.settings, examples) / examples)
        retriever._learn(sessions, None, max(epochs, min(epochs_for_min_steps, MAX_PADDED_EPOCHS)), resumed=True)
        return retriever

    def trained_on_new(self, sessions: Sessions, is_new: Flags) -> Self:
        """Likewise, from one pass over the new sessions and a sample of the others."""
        chance = max(REHEARSED * is_new.sum(), FEWEST_REHEARSED) / max(1, (~is_new).sum())
        if chance >= 1:
            return self.trained_on(sessions, 1)
        retriever = self._copy_for_sessions(sessions)
        sample = sessions.chosen(is_new | (np.random.default_rng(retriever.seed).random(len(sessions)) < chance))
        share = len(sample.items) / len(sessions.items)
        retriever.settings = self.settings.model_copy(update={"item_decay": share * self.settings.item_decay})
        retriever._learn(sample, None, 1, resumed=True)
        retriever.settings = self.settings
        return retriever

    def _copy_for_sessions(self, sessions: Sessions) -> Self:
        """With the warm items and the neighbour pool of `sessions`."""
        retriever = self._copy(self.catalogue, sessions.counts(len(self.catalogue)) > 0)
        retriever.seed += 1  # training on should not repeat the last order of the sessions
        torch.manual_seed(retriever.seed)
        retriever.network.observe(sessions)
        return retriever

    def _copy(self, catalogue: Catalogue, seen: Flags) -> Self:
        """The same weights on another catalogue. The item vectors are stale until `_use` or training renews them."""
        retriever = self._untrained(catalogue)
        retriever.restore(self.state() | {"seen": seen})
        old = self.network.content
        new = retriever.network.content
        if old and new:
            changed = torch.ones_like(new.neighbour_pool)
            changed[: len(old.values)] = (new.values[: len(old.values)] != old.values).any(1)
            new.update_neighbours(new.neighbour_pool, changed)
        return retriever
