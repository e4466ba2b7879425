"""MMSBR: Zhang et al., "Beyond Co-occurrence: Multi-modal Session-based Recommendation", IEEE TKDE 36(4).

Equation numbers are the paper's. docs/models.md lists each departure from it, and why.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, normalize, pad

from windowshop.models.data.catalogue import Catalogue, Vectors
from windowshop.models.data.sessions import Flags
from windowshop.models.nn.layers import NEVER, Mlps, TransformerLayer, as_distance_target, distances, dropout
from windowshop.models.nn.network import Batch, ItemTable, Network, Step, constant
from windowshop.models.recommenders.neural import NeuralRecommender
from windowshop.models.settings import MmsbrSettings

View = Callable[[Tensor], Tensor]

DESCRIPTIONS = ("image", "text")
CONTRAST_ITEMS = 512  # of a step's items; the loss is quadratic in them
CONTRAST_TEMPERATURE = 0.1


class Modality(nn.Module):
    """Eq. 1-2: the items' photos or texts, and the pseudo-modality that is contrasted with them."""

    def __init__(self, real: Vectors, pseudo: Vectors | None, d: int) -> None:
        super().__init__()
        self.real, self.present = constant(real.values), constant(real.present)
        self.pseudo = constant(pseudo.values) if pseudo else None
        self.paired = constant(real.present & (pseudo.present if pseudo else False))
        self.projection = nn.Linear(real.values.shape[1], d, bias=False)
        nn.init.orthogonal_(self.projection.weight)  # items that look alike start alike

    def forward(self, items: Tensor) -> Tensor:
        projected: Tensor = self.projection(self.real[items])
        return projected

    def contrastive_loss(self, items: Tensor) -> Tensor | float:
        if (pseudo := self.pseudo) is None:
            return 0.0
        return contrast(items, self.paired, self, lambda chosen: self.projection(pseudo[chosen]))


def contrast(items: Tensor, paired: Tensor, first: View, second: View) -> Tensor:
    """Eq. 4-6: InfoNCE between two views, over a sample of the items that have both."""
    luck = torch.rand(len(items), device=items.device) + paired[items]
    items = items[luck.topk(min(CONTRAST_ITEMS, len(items))).indices]
    similarities = normalize(first(items)) @ normalize(second(items)).T / CONTRAST_TEMPERATURE
    paired = paired[items]
    losses = -similarities.masked_fill(~paired, NEVER).log_softmax(1).diagonal()
    return (losses * paired).sum() / paired.sum().clamp(min=1)


class PivotTransformer(nn.Module):
    """Eq. 7-15: a pivot passes between the image's features and the text's, and gathers from both."""

    def __init__(self, settings: MmsbrSettings) -> None:
        super().__init__()
        d = settings.width
        self.features = nn.ModuleList(Mlps(settings.features, d, d) for _ in DESCRIPTIONS)
        self.pivot = nn.Parameter(0.1 * torch.randn(settings.pivots, d))
        self.layers = nn.ModuleList(TransformerLayer(d, settings.heads) for _ in range(2 * settings.layers))
        self.readout = Mlps(1, settings.pivots * d, d)

    def forward(self, inputs: list[Tensor], present: list[Tensor], offsets: Tensor) -> Tensor:
        """An item that lacks a modality skips its layers: a CPU saves the work, and a GPU keeps its shapes fixed."""
        everyone = torch.arange(len(offsets), device=offsets.device)
        owners = [everyone if offsets.is_cuda else everyone[has] for has in present]
        inputs = [vectors.index_select(0, rows) for vectors, rows in zip(inputs, owners, strict=True)]
        features = [mlps(vectors) for mlps, vectors in zip(self.features, inputs, strict=True)]  # Eq. 7-8
        pivot = self.pivot + offsets[:, None]
        for depth, layer in enumerate(self.layers):
            m = depth % 2
            before = pivot.index_select(0, owners[m])
            # Nothing reads the features after their last layer.
            skip = features[m].shape[1] if depth >= len(self.layers) - 2 else 0
            tokens = layer(torch.cat([features[m], before], 1), skip)  # Eq. 11, 13
            features[m], after = tokens.tensor_split([-len(self.pivot)], 1)
            change = (after - before) * present[m][owners[m], None, None]
            pivot = pivot.index_add(0, owners[m], change, alpha=0.5)  # Eq. 12, 14
        fused: Tensor = self.readout(pivot.flatten(1))[:, 0] + pivot.mean(1)  # Eq. 15
        return fused


class MlpFusion(nn.Module):
    """MMSBR_mlp: each modality goes through an MLP, and the two are concatenated."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.maps, self.join = nn.ModuleList(Mlps(1, d, d) for _ in DESCRIPTIONS), nn.Linear(2 * d, d)

    def forward(self, inputs: list[Tensor], present: list[Tensor], offsets: Tensor) -> Tensor:
        mapped = [mlp(x)[:, 0] * has[:, None] for mlp, x, has in zip(self.maps, inputs, present, strict=True)]
        fused: Tensor = self.join(torch.cat(mapped, 1)) + offsets
        return fused


class VanillaAttention(nn.Module):
    """Eq. 16-17: a session's taste."""

    def __init__(self, d: int, max_length: int) -> None:
        super().__init__()
        self.a1, self.a2, self.u = nn.Linear(d, d), nn.Linear(d, d, bias=False), nn.Linear(d, 1, bias=False)
        self.ages = nn.Embedding.from_pretrained(0.1 * torch.randn(max_length, d), freeze=False)  # type: ignore[no-untyped-call]

    def forward(self, batch: Batch, e: Tensor) -> Tensor:
        hidden = self.a1(e) + batch.spread(self.a2(batch.mean(e))) + self.ages(batch.ages)
        # Unit vectors have entries near 1/√d, which would leave the sigmoid all but linear.
        alpha = batch.softmax(self.u((hidden * e.shape[1] ** 0.5).sigmoid())[:, 0])
        return batch.sum(alpha[:, None] * e)


class GaussianPrices(nn.Module):
    """Eq. 18-19: a mean and a variance from the price level and the category."""

    def __init__(self, catalogue: Catalogue, d: int) -> None:
        super().__init__()
        self.levels, self.categories = constant(catalogue.price_levels), constant(catalogue.categories)
        self.level = nn.Embedding(catalogue.price_levels.max() + 1, 2 * d)
        self.category = nn.Embedding(catalogue.categories.max() + 1, d)
        nn.init.normal_(self.level.weight, std=0.02)
        nn.init.normal_(self.category.weight, std=0.05)

    def forward(self, items: Tensor, priced: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = self.level(self.levels[items] * priced).chunk(2, 1)
        category = self.category(self.categories[items])
        return mean + category, positive(variance + category)


class WassersteinAttention(nn.Module):
    """Eq. 21-24: a session's acceptable price range. Only h_m is used, so only the last item asks."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.eye(d).repeat(3, 2, 1, 1))  # A^Q, A^K and A^V, for means and for variances

    def forward(self, batch: Batch, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = ((mean @ a_mean, positive((variance - 1) @ a_variance)) for a_mean, a_variance in self.maps)
        asking = batch.spread(wasserstein_point(*query)[batch.last])
        a = batch.softmax(-(asking - wasserstein_point(*key)).norm(dim=1))[:, None]  # Eq. 22
        return batch.sum(a * value[0]), batch.sum(a**2 * value[1])  # Eq. 23


class PointAttention(nn.Module):
    """MMSBR_de: prices as plain vectors, under ordinary self-attention."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.eye(d).repeat(3, 1, 1))

    def forward(self, batch: Batch, prices: Tensor) -> Tensor:
        query, key, value = prices @ self.maps
        a = batch.softmax((batch.spread(query[batch.last]) * key).sum(1) / prices.shape[1] ** 0.5)
        return batch.sum(a[:, None] * value)


def wasserstein_point(mean: Tensor, variance: Tensor) -> Tensor:
    """Eq. 20 is the Euclidean distance between these points. Centring them keeps its rounding small."""
    return torch.cat([mean, variance.sqrt() - 1], 1)


def positive(x: Tensor) -> Tensor:
    return elu(x) + 1 + 1e-6


class MmsbrNetwork(Network):
    static_shapes = True

    def __init__(self, settings: MmsbrSettings, catalogue: Catalogue, seen: Flags) -> None:
        super().__init__()
        d, vectors = settings.width, catalogue.vectors
        self.settings, self.seen = settings, constant(seen)
        # Where the data set has no photos or no texts at all, a learned table takes their place.
        self.sources = nn.ModuleList(
            Modality(vectors[name], vectors.get(f"pseudo_{name}"), d) if name in vectors else ItemTable(len(seen), d)
            for name in DESCRIPTIONS
        )
        self.modalities = [source for source in self.sources if isinstance(source, Modality)]
        self.offsets = ItemTable(len(seen), d + 1) if settings.item_offsets else None  # on the pivot, and on the score
        self.fusion = PivotTransformer(settings) if settings.fusion == "pivot" else MlpFusion(d)
        self.prices = GaussianPrices(catalogue, d)
        self.taste = VanillaAttention(d, settings.max_length)
        self.price_range = WassersteinAttention(d) if settings.price == "gaussian" else PointAttention(d)
        self.shared_space = nn.ModuleList(Mlps(1, d, d) for _ in DESCRIPTIONS if settings.contrast == "direct")

    def embed(self, items: Tensor) -> Tensor:
        # Some items are shown as a new one would be, with content alone, so that content learns to suffice.
        as_new = torch.zeros_like(items, dtype=torch.bool)
        if self.training and self.modalities:
            as_new = torch.rand(len(items), device=items.device) < self.settings.new_item_rate
        familiar = (self.seen[items] & ~as_new)[:, None]
        d = self.settings.width
        learned = (
            self.offsets(items) * familiar if self.offsets else torch.zeros(len(items), d + 1, device=items.device)
        )
        offsets, bias = learned[:, :d], learned[:, d:]

        inputs, present = [], []
        for name, source in zip(DESCRIPTIONS, self.sources, strict=True):
            if isinstance(source, Modality):
                inputs.append(source(items))
                present.append(source.present[items])
            else:
                inputs.append(source(items) * familiar)
                present.append(torch.full_like(as_new, name not in self.settings.without))
        e = normalize(self.fusion(inputs, present, offsets))
        if self.settings.shortcut:
            content = (x for x, source in zip(inputs, self.sources, strict=True) if isinstance(source, Modality))
            e = normalize(sum(content, e + offsets))
        price = wasserstein_point(*self.prices(items, ~as_new))
        return torch.cat([e, bias, as_distance_target(price)], 1)

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        d = self.settings.width
        e, _, mean, deviation, _ = vectors.index_select(0, batch.items).tensor_split(
            [d, d + 1, 2 * d + 1, 3 * d + 1], 1
        )
        taste = self.taste(batch, dropout(e, self.settings.dropout, self.training))
        descriptions, prices = vectors.tensor_split([d + 1], 1)
        query = pad(self.settings.scale * normalize(taste), (0, 1), value=1)  # the 1 meets the item's bias
        if "price" in self.settings.without:
            return query @ descriptions.T
        if self.settings.price == "point":
            return torch.cat([query, self.price_range(batch, mean)], 1) @ vectors[:, : 2 * d + 1].T
        price_range = wasserstein_point(*self.price_range(batch, mean, (deviation + 1) ** 2))
        return torch.addmm(distances(price_range, prices), query, descriptions.T, beta=-1)  # Eq. 25

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor | float:
        if not self.settings.contrast_weight:
            return 0.0
        if self.settings.contrast == "pseudo":
            return self.settings.contrast_weight * sum(
                m.contrastive_loss(step.items) for m in self.modalities
            )  # Eq. 27
        if len(self.modalities) < 2:
            return 0.0
        (image, text), (from_image, from_text) = self.modalities, self.shared_space
        views = (lambda items: from_image(image(items))[:, 0]), (lambda items: from_text(text(items))[:, 0])
        return self.settings.contrast_weight * contrast(step.items, image.present & text.present, *views)


class Mmsbr(NeuralRecommender[MmsbrSettings]):
    def build(self, seen: Flags) -> Network:
        return MmsbrNetwork(self.settings, self.catalogue, seen)
