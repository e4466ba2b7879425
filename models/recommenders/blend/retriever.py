"""The first stage: a session becomes one vector, which scores the whole catalogue."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Sessions
from windowshop.models.device import best_device
from windowshop.models.id_network import SPREAD, small_embedding
from windowshop.models.nn.layers import Gelu, best_columns, dropout
from windowshop.models.nn.network import Batch, ItemTable, Network, constant
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings import BlendSettings
from windowshop.models.training.batches import batch_size

ATTENTION_WIDTH = 64
MIN_STEPS, MAX_LATER_EPOCHS = 200, 2  # of training on; fewer steps leave the weights noisy
KIN = 6  # the items of most similar content, from which an item borrows
MAX_LENDERS = 30_000  # kin are sought among the most popular items, so the search grows in line with the catalogue


class Content(nn.Module):
    """An item's vector and bias as far as its text and photo tell: directly, and through what its kin have learned."""

    def __init__(self, catalogue: Catalogue, d: int) -> None:
        super().__init__()
        self.values = constant(catalogue.content())
        size, width = self.values.shape
        self.projection = nn.Parameter(nn.init.orthogonal_(torch.empty(width, d)))  # alike items start alike
        self.mlp = nn.Sequential(nn.Linear(width, 4 * d), nn.ReLU(), nn.Linear(4 * d, d + 1))
        self.trust = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 2), nn.Sigmoid())
        self.lenders = nn.Buffer(torch.zeros(size, dtype=torch.bool))
        self.kin, self.kinship = nn.Buffer(torch.zeros(size, KIN, dtype=torch.int64)), nn.Buffer(torch.zeros(size, KIN))

    def find_kin(self, lenders: Tensor, changed: Tensor) -> None:
        """Bring each item's kin up to date with new `lenders`, and with the items whose content has `changed`."""
        joined, left = lenders & (changed | ~self.lenders), changed | ~lenders
        anew = changed | left[self.kin].any(1)
        self.kinship[anew] = -1
        self._compare(anew, lenders)
        self._compare(~anew, joined)  # for them, no other lender can displace one of their kin
        self.kinship.clamp_(min=0)
        self.lenders.copy_(lenders)

    def _compare(self, seekers: Tensor, lenders: Tensor) -> None:
        if not (seekers.any() and lenders.any()):
            return
        device, among = best_device(), lenders.nonzero()[:, 0]
        theirs, places = normalize(self.values[among]).T.to(device), torch.where(lenders, lenders.cumsum(0) - 1, -1)
        for rows in torch.split(seekers.nonzero()[:, 0], 128):
            alike = normalize(self.values[rows]).to(device) @ theirs
            lending = (places[rows] >= 0).nonzero()[:, 0]
            alike[lending, places[rows][lending]] = -1  # no item is its own kin
            kinship, kin = (found.to(rows.device) for found in best_columns(alike, min(KIN, len(among))))
            self.kinship[rows], best = torch.cat([self.kinship[rows], kinship], 1).topk(KIN)
            self.kin[rows] = torch.cat([self.kin[rows], among[kin]], 1).gather(1, best)

    def forward(self, items: Tensor, familiar: Tensor, offsets: ItemTable, biases: ItemTable) -> Tensor:
        # The factors set how fast each part learns beside the others.
        values, kin, kinship = self.values[items], self.kin[items], self.kinship[items]
        closeness = 10 * (kinship - 0.8), 10 * (kinship - kinship[:, :1]), familiar.expand_as(kinship).float()
        trust = self.trust(torch.stack(closeness, 2)) * (kinship > 0)[..., None]
        # With strided weights a CPU would multiply item by item, at a tenth of the speed.
        vector = 3 * values @ self.projection + 0.5 * (trust[:, None, :, 0].contiguous() @ offsets(kin))[:, 0]
        bias = 0.3 * (trust[..., 1:] * biases(kin)).sum(1)
        described: Tensor = torch.cat([vector, bias], 1) + 0.3 * self.mlp(4 * values)
        return described


class EncoderNetwork(Network):
    static_shapes = True

    def __init__(self, settings: BlendSettings, catalogue: Catalogue, seen: Flags) -> None:
        super().__init__()
        d = settings.width
        self.settings, self.seen = settings, constant(seen)
        self.categories, self.levels = constant(catalogue.categories), constant(catalogue.price_levels)
        self.offsets, self.biases = ItemTable(len(seen), d, SPREAD), ItemTable(len(seen), 1)
        self.category = ItemTable(catalogue.categories.max() + 1, d, SPREAD)
        self.level = small_embedding(catalogue.price_levels.max() + 1, d, 0.01)
        self.content = Content(catalogue, d) if catalogue.vectors else None
        self.new_bias = nn.Parameter(torch.zeros(()))

        self.ages = nn.Embedding(settings.max_length, ATTENTION_WIDTH)
        self.key, self.query = nn.Linear(d, ATTENTION_WIDTH), nn.Linear(2 * d, ATTENTION_WIDTH, bias=False)
        self.weigh = nn.Sequential(Gelu(), nn.Linear(ATTENTION_WIDTH, 1, bias=False))
        self.turn = nn.Linear(2 * d, d, bias=False)  # from what was seen to what comes next
        nn.init.zeros_(self.turn.weight)

    def observe(self, sessions: Sessions) -> None:
        if self.content:
            counts = torch.as_tensor(sessions.counts(len(self.seen)), device=self.seen.device)
            popular = counts.argsort(descending=True, stable=True).argsort() < MAX_LENDERS
            self.content.find_kin(popular & (counts > 0), torch.zeros_like(popular))

    def embed(self, items: Tensor) -> Tensor:
        familiar = self.seen[items, None]
        if self.training and self.content:  # so that content learns to suffice
            familiar = familiar & (torch.rand(familiar.shape, device=items.device) >= self.settings.new_item_rate)
        categories = self.categories[items]
        # Where prices come from sales, a new item has none.
        e = self.offsets(items) * familiar + self.level(self.levels[items] * familiar[:, 0])
        e = e + self.category(categories) * (categories > 0)[:, None]
        bias = torch.where(familiar, self.biases(items), self.new_bias)
        if self.content:
            described = self.content(items, familiar, self.offsets, self.biases)
            e, bias = e + described[:, :-1], bias + described[:, -1:]
        else:  # no step ever shows it a new item, so it cannot learn how far to trust a category alone
            bias = bias - self.settings.scale / 3 * ~familiar
        return torch.cat([normalize(e), bias], 1)

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        e = dropout(vectors.index_select(0, batch.items)[:, :-1], self.settings.dropout, self.training)
        last = e.index_select(0, batch.last)
        match = self.key(e) + batch.spread(self.query(torch.cat([last, batch.mean(e)], 1)))
        weights = batch.softmax(self.weigh(3 * match + self.ages(batch.ages))[:, 0])
        taste = self.taste(batch.sum(weights[:, None] * e), last)
        return pad(self.settings.scale * taste, (0, 1), value=1) @ vectors.T  # the 1 meets the item's bias

    def taste(self, pooled: Tensor, last: Tensor) -> Tensor:
        # With content, a sharp turn would lead away from the session's look-alikes, and lose the new ones.
        return normalize(pooled + (0.2 if self.content else 1) * self.turn(torch.cat([pooled, last], -1)), dim=-1)


class Encoder(NeuralRecommender[BlendSettings]):
    network: EncoderNetwork

    def build(self, seen: Flags) -> Network:
        return EncoderNetwork(self.settings, self.catalogue, seen)

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        encoder = self._moved_to(catalogue, self.seen)
        encoder._use(encoder.network)
        return encoder

    def knowing(self, sessions: Sessions, catalogue: Catalogue) -> Self:
        """A copy to which the items of `sessions` are familiar, and all others new."""
        encoder = self._introduced(sessions, catalogue)
        encoder._use(encoder.network)
        return encoder

    def _introduced(self, sessions: Sessions, catalogue: Catalogue) -> Self:
        """As `knowing`, but with the old item vectors, which training on replaces anyway."""
        encoder = self._moved_to(catalogue, sessions.counts(len(catalogue)) > 0)
        encoder.seed += 1  # training on should not repeat the last order of the sessions
        encoder.network.observe(sessions)
        return encoder

    def _moved_to(self, catalogue: Catalogue, seen: Flags) -> Self:
        encoder = self._untrained(catalogue)
        encoder.restore(self.state() | {"seen": seen})
        if (old := self.network.content) and (new := encoder.network.content):
            changed = torch.ones_like(new.lenders)
            changed[: len(old.values)] = (new.values[: len(old.values)] != old.values).any(1)
            new.find_kin(new.lenders, changed)
        return encoder

    def trained_on(self, sessions: Sessions, catalogue: Catalogue, epochs: int) -> Self:
        """A copy that has gone on to learn `sessions`, which hold those that this one knows."""
        encoder, examples = self._introduced(sessions, catalogue), len(sessions.items) - len(sessions)
        epochs = max(epochs, min(round(MIN_STEPS * batch_size(self.settings, examples) / examples), MAX_LATER_EPOCHS))
        encoder._learn(sessions, None, epochs, resumed=True)
        return encoder
