"""MMSBR: Zhang et al., "Beyond Co-occurrence: Multi-modal Session-based Recommendation", IEEE TKDE 36(4).

An item has descriptive information (a photo and a text) and numerical information (a price). In the paper's order:

    Eq. 1-6    pseudo-modality contrastive learning refines the image and text embeddings
    Eq. 7-15   a hierarchical pivot transformer fuses them into one embedding, e
    Eq. 16-17  vanilla attention pools a session's e into its session embedding
    Eq. 18-24  Wasserstein self-attention pools its Gaussian price embeddings into an acceptable price range
    Eq. 25-27  the score and the loss

Shapes: n items, B sessions, E entries (the items of a batch's sessions, end to end), and the paper's d (width),
C (features of a modality) and T (pivots). docs/models.md lists each departure from the paper, and why.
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

View = Callable[[Tensor], Tensor]  # items, (n,), to embeddings, (n, d)

DESCRIPTIVE = ("image", "text")  # the modalities that describe an item
CONTRAST_ITEMS = 512  # of a step's items; the loss is quadratic in them
CONTRAST_TEMPERATURE = 0.1


class Modality(nn.Module):
    """Eq. 1-2: the items' image or text embeddings, and the pseudo-modality that is contrasted with them."""

    def __init__(self, real: Vectors, pseudo: Vectors | None, d: int) -> None:
        super().__init__()
        self.real = constant(real.values)
        self.present = constant(real.present)
        self.pseudo = constant(pseudo.values) if pseudo else None
        self.has_both = constant(real.present & (pseudo.present if pseudo else False))
        self.projection = nn.Linear(real.values.shape[1], d, bias=False)
        nn.init.orthogonal_(self.projection.weight)  # similar items start out similar

    def forward(self, items: Tensor) -> Tensor:
        """(n,) to (n, d)."""
        projected: Tensor = self.projection(self.real[items])
        return projected

    def contrastive_loss(self, items: Tensor) -> Tensor | float:
        if (pseudo := self.pseudo) is None:
            return 0.0
        return info_nce(items, self.has_both, self, lambda sample: self.projection(pseudo[sample]))


def info_nce(items: Tensor, has_both: Tensor, first: View, second: View) -> Tensor:
    """Eq. 4-6: the contrastive loss between two views, over a sample of the `items` that have both."""
    # The sample has a fixed size, for a GPU's sake. Items that lack a view only fill it up, and are masked.
    priorities = torch.rand(len(items), device=items.device) + has_both[items]
    sample = items[priorities.topk(min(CONTRAST_ITEMS, len(items))).indices]
    mask = has_both[sample]
    logits = normalize(first(sample)) @ normalize(second(sample)).T / CONTRAST_TEMPERATURE  # (sample, sample)
    losses = -logits.masked_fill(~mask, NEVER).log_softmax(1).diagonal()
    return (losses * mask).sum() / mask.sum().clamp(min=1)


class PivotTransformer(nn.Module):
    """Eq. 7-15: a pivot passes between the image's features and the text's, and gathers from both."""

    def __init__(self, settings: MmsbrSettings) -> None:
        super().__init__()
        d = settings.width
        self.features = nn.ModuleList(Mlps(settings.features, d, d) for _ in DESCRIPTIVE)
        self.pivot = nn.Parameter(0.1 * torch.randn(settings.pivots, d))
        self.layers = nn.ModuleList(TransformerLayer(d, settings.heads) for _ in range(2 * settings.layers))
        self.readout = Mlps(1, settings.pivots * d, d)

    def forward(self, inputs: list[Tensor], present: list[Tensor], offsets: Tensor) -> Tensor:
        """Each modality's embeddings, (n, d), and mask, (n,), and the pivot's offsets, (n, d), to (n, d)."""
        # An item that lacks a modality skips its layers. A CPU leaves its row out; a GPU masks it, for fixed shapes.
        all_rows = torch.arange(len(offsets), device=offsets.device)
        rows = [all_rows if offsets.is_cuda else all_rows[mask] for mask in present]
        inputs = [embeddings.index_select(0, kept) for embeddings, kept in zip(inputs, rows, strict=True)]
        z = [mlps(embeddings) for mlps, embeddings in zip(self.features, inputs, strict=True)]  # Eq. 7-8: (rows, C, d)
        pivot = self.pivot + offsets[:, None]  # (n, T, d)
        for depth, layer in enumerate(self.layers):
            m = depth % 2  # the layers alternate between image and text
            pivot_in = pivot.index_select(0, rows[m])
            is_last = depth >= len(self.layers) - 2  # nothing reads a modality's features after its last layer
            tokens = layer(torch.cat([z[m], pivot_in], 1), skip=z[m].shape[1] if is_last else 0)  # Eq. 11, 13
            z[m], pivot_out = tokens.tensor_split([-len(self.pivot)], 1)
            change = (pivot_out - pivot_in) * present[m][rows[m], None, None]
            pivot = pivot.index_add(0, rows[m], change, alpha=0.5)  # Eq. 12, 14: the mean of the two
        fused: Tensor = self.readout(pivot.flatten(1))[:, 0] + pivot.mean(1)  # Eq. 15
        return fused


class MlpFusion(nn.Module):
    """MMSBR_mlp: in place of the pivot, each modality goes through an MLP, and the two are concatenated."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(Mlps(1, d, d) for _ in DESCRIPTIVE)
        self.join = nn.Linear(2 * d, d)

    def forward(self, inputs: list[Tensor], present: list[Tensor], offsets: Tensor) -> Tensor:
        mapped = [mlp(x)[:, 0] * mask[:, None] for mlp, x, mask in zip(self.maps, inputs, present, strict=True)]
        fused: Tensor = self.join(torch.cat(mapped, 1)) + offsets
        return fused


class VanillaAttention(nn.Module):
    """Eq. 16-17: the session embedding."""

    def __init__(self, d: int, max_length: int) -> None:
        super().__init__()
        self.a1 = nn.Linear(d, d)
        self.a2 = nn.Linear(d, d, bias=False)
        self.u = nn.Linear(d, 1, bias=False)
        self.ages = nn.Embedding.from_pretrained(0.1 * torch.randn(max_length, d), freeze=False)  # type: ignore[no-untyped-call]

    def forward(self, batch: Batch, e: Tensor) -> Tensor:
        """(E, d) to (B, d)."""
        hidden = self.a1(e) + batch.spread(self.a2(batch.mean(e))) + self.ages(batch.ages)
        # Unit vectors have entries near 1/√d, which would leave the sigmoid all but linear.
        alpha = batch.softmax(self.u((hidden * e.shape[1] ** 0.5).sigmoid())[:, 0])  # Eq. 17: (E,)
        return batch.sum(alpha[:, None] * e)  # Eq. 16


class GaussianPrices(nn.Module):
    """Eq. 18-19: a mean and a diagonal variance from the price level and the category."""

    def __init__(self, catalogue: Catalogue, d: int) -> None:
        super().__init__()
        self.levels = constant(catalogue.price_levels)
        self.categories = constant(catalogue.categories)
        self.level = nn.Embedding(catalogue.price_levels.max() + 1, 2 * d)
        self.category = nn.Embedding(catalogue.categories.max() + 1, d)
        nn.init.normal_(self.level.weight, std=0.02)
        nn.init.normal_(self.category.weight, std=0.05)

    def forward(self, items: Tensor, priced: Tensor) -> tuple[Tensor, Tensor]:
        """(n,) to two of (n, d). An item that is not `priced` gets level 0, which is no price."""
        mean, variance = self.level(self.levels[items] * priced).chunk(2, 1)
        category = self.category(self.categories[items])
        return mean + category, positive(variance + category)


class WassersteinAttention(nn.Module):
    """Eq. 21-24: a session's acceptable price range. Only h_m is used, so the last item is the only query."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.eye(d).repeat(3, 2, 1, 1))  # A^Q, A^K and A^V, for means and for variances

    def forward(self, batch: Batch, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Two of (E, d) to two of (B, d)."""
        query, key, value = ((mean @ a_mean, positive((variance - 1) @ a_variance)) for a_mean, a_variance in self.maps)
        last_query = batch.spread(wasserstein_point(*query)[batch.last])  # (E, 2d)
        a = batch.softmax(-(last_query - wasserstein_point(*key)).norm(dim=1))[:, None]  # Eq. 22: (E, 1)
        value_mean, value_variance = value
        return batch.sum(a * value_mean), batch.sum(a**2 * value_variance)  # Eq. 23


class PointAttention(nn.Module):
    """MMSBR_de: prices as plain vectors, under ordinary self-attention."""

    def __init__(self, d: int) -> None:
        super().__init__()
        self.maps = nn.Parameter(torch.eye(d).repeat(3, 1, 1))

    def forward(self, batch: Batch, prices: Tensor) -> Tensor:
        """(E, d) to (B, d)."""
        query, key, value = prices @ self.maps
        a = batch.softmax((batch.spread(query[batch.last]) * key).sum(1) / prices.shape[1] ** 0.5)
        return batch.sum(a[:, None] * value)


def wasserstein_point(mean: Tensor, variance: Tensor) -> Tensor:
    """Two of (n, d) to (n, 2d). Eq. 20 is the Euclidean distance between these points; centring limits its rounding."""
    return torch.cat([mean, variance.sqrt() - 1], 1)


def positive(x: Tensor) -> Tensor:
    return elu(x) + 1 + 1e-6


class MmsbrNetwork(Network):
    static_shapes = True

    def __init__(self, settings: MmsbrSettings, catalogue: Catalogue, seen: Flags) -> None:
        super().__init__()
        d = settings.width
        vectors = catalogue.vectors
        self.settings = settings
        self.seen = constant(seen)
        # Where the data set has no photos or no texts at all, a learned table takes their place.
        self.sources = nn.ModuleList(
            Modality(vectors[name], vectors.get(f"pseudo_{name}"), d) if name in vectors else ItemTable(len(seen), d)
            for name in DESCRIPTIVE
        )
        self.modalities = [source for source in self.sources if isinstance(source, Modality)]
        self.offsets = ItemTable(len(seen), d + 1) if settings.item_offsets else None  # on the pivot, and on the score
        self.fusion = PivotTransformer(settings) if settings.fusion == "pivot" else MlpFusion(d)
        self.prices = GaussianPrices(catalogue, d)
        self.session_attention = VanillaAttention(d, settings.max_length)
        self.price_range = WassersteinAttention(d) if settings.price == "gaussian" else PointAttention(d)
        self.shared_space = nn.ModuleList(Mlps(1, d, d) for _ in DESCRIPTIVE if settings.contrast == "direct")

    def embed(self, items: Tensor) -> Tensor:
        """(n,) to (n, 3d + 3): e (d), a bias (1), the price's Wasserstein point (2d), and two terms for `distances`."""
        d = self.settings.width
        # Training shows some items as cold, with content alone, so that content learns to suffice.
        as_cold = torch.zeros_like(items, dtype=torch.bool)
        if self.training and self.modalities:
            as_cold = torch.rand(len(items), device=items.device) < self.settings.new_item_rate
        warm = (self.seen[items] & ~as_cold)[:, None]
        learned = self.offsets(items) * warm if self.offsets else torch.zeros(len(items), d + 1, device=items.device)
        offsets = learned[:, :d]
        bias = learned[:, d:]
        e = self._descriptive_embedding(items, warm, offsets)
        price = wasserstein_point(*self.prices(items, ~as_cold))
        return torch.cat([e, bias, as_distance_target(price)], 1)

    def _descriptive_embedding(self, items: Tensor, warm: Tensor, offsets: Tensor) -> Tensor:
        """e, of unit length: (n,), (n, 1) and (n, d) to (n, d)."""
        inputs = []
        present = []
        for name, source in zip(DESCRIPTIVE, self.sources, strict=True):
            if isinstance(source, Modality):
                inputs.append(source(items))
                present.append(source.present[items])
            else:
                inputs.append(source(items) * warm)
                present.append(torch.full_like(items, name not in self.settings.without, dtype=torch.bool))
        e = normalize(self.fusion(inputs, present, offsets))
        if self.settings.shortcut:
            content = (x for x, source in zip(inputs, self.sources, strict=True) if isinstance(source, Modality))
            e = normalize(sum(content, e + offsets))
        return e

    def forward(self, batch: Batch, vectors: Tensor) -> Tensor:
        """Eq. 25: the rows of `embed`, (n, 3d + 3), to logits, (B, n)."""
        d = self.settings.width
        entries = vectors.index_select(0, batch.items)
        e, _, mean, centred_std, _ = entries.tensor_split([d, d + 1, 2 * d + 1, 3 * d + 1], 1)  # (E, d) each
        session = self.session_attention(batch, dropout(e, self.settings.dropout, self.training))
        descriptions, prices = vectors.tensor_split([d + 1], 1)
        query = pad(self.settings.scale * normalize(session), (0, 1), value=1)  # the 1 multiplies the item's bias
        if "price" in self.settings.without:
            return query @ descriptions.T
        if self.settings.price == "point":
            return torch.cat([query, self.price_range(batch, mean)], 1) @ vectors[:, : 2 * d + 1].T
        price_range = wasserstein_point(*self.price_range(batch, mean, (centred_std + 1) ** 2))  # (B, 2d)
        # query @ descriptions.T - distances, in one pass.
        return torch.addmm(distances(price_range, prices), query, descriptions.T, beta=-1)

    def extra_loss(self, step: Step, vectors: Tensor) -> Tensor | float:
        """Eq. 27: λ times the contrastive loss."""
        weight = self.settings.contrast_weight
        if not weight:
            return 0.0
        if self.settings.contrast == "direct":
            return weight * self._direct_contrastive_loss(step.items)
        return weight * sum(modality.contrastive_loss(step.items) for modality in self.modalities)

    def _direct_contrastive_loss(self, items: Tensor) -> Tensor | float:
        """MMSBR-pse: an item's photo against its text, each through an MLP into a shared space."""
        if len(self.modalities) < 2:
            return 0.0
        image, text = self.modalities
        image_mlp, text_mlp = self.shared_space
        return info_nce(
            items,
            image.present & text.present,
            lambda sample: image_mlp(image(sample))[:, 0],
            lambda sample: text_mlp(text(sample))[:, 0],
        )


class Mmsbr(NeuralRecommender[MmsbrSettings]):
    def build(self, seen: Flags) -> Network:
        return MmsbrNetwork(self.settings, self.catalogue, seen)
