"""Alternatives to a product. Each kind of evidence adds to the score, so any of them may be missing."""

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Floats, Indices, Prefixes
from windowshop.models.placements.explanations import Evidence, Kind
from windowshop.models.placements.sales import OFTEN, Sales

# What each is worth at most.
LIKE_CONTENT = 2.0  # the mean cosine of the texts and the photos
SAME_CATEGORY = 0.5
VIEWED_WITH = 0.3
SAME_PRICE = 0.15
SELLS_NOW = 0.001
# For each modality, the reason and the cosine from which it holds.
ALIKE: dict[str, tuple[Kind, float]] = {"text": ("reads_like", 0.7), "image": ("looks_like", 0.75)}
NEAR_PRICE = 0.8  # the lower as a share of the higher


class Similar:
    def __init__(self, catalogue: Catalogue, sales: Sales) -> None:
        self._sales = sales
        self._vectors = {name: catalogue.vectors[name] for name in ALIKE if name in catalogue.vectors}
        self._present = np.array([catalogue.vectors[name].present for name in self._vectors], dtype=np.float32)
        self._categories = catalogue.categories
        if (names := catalogue.listing.get("category_name")) is not None and names.null_count < len(names):
            # The model has no number for a category that is newer than its training.
            self._categories = names.combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy() + 1
        prices = catalogue.listing["price"].to_numpy() if "price" in catalogue.listing else np.zeros(len(catalogue))
        self._prices = np.where(prices > 0, prices, np.nan).astype(np.float32)
        viewed = sales.viewed_with
        self._reach = np.sqrt(np.diff(np.concatenate([[0], viewed.counts.cumsum()])[viewed.offsets]).clip(1))

    def score(self, prefixes: Prefixes) -> Floats:
        """(B, N): for the last item of each non-empty prefix."""
        products = prefixes.items[prefixes.ends - 1]
        categories = self._categories[products, None]
        scores: Floats = SELLS_NOW * self._sales.standing + SAME_PRICE * self._price_ratios(
            products[:, None], slice(None)
        )
        scores += SAME_CATEGORY * ((categories == self._categories) & (categories > 0))
        if self._vectors:
            cosines = sum(vectors.cosines(products) for vectors in self._vectors.values())
            scores += LIKE_CONTENT * cosines / (self._present[:, products].T @ self._present).clip(1)
        rows, partners, counts = self._sales.viewed_with.of(products)
        strengths = counts / self._reach[partners]  # a best seller is seen beside everything
        strongest = np.zeros(len(products))
        np.maximum.at(strongest, rows, strengths)
        scores[rows, partners] += VIEWED_WITH * strengths / strongest[rows] * counts / (counts + OFTEN)
        scores[np.arange(len(products)), products] = -np.inf
        return scores

    def evidence(self, product: int, items: Indices) -> list[list[Evidence]]:
        """For each of `items`, what holds between it and the `product`. There may be nothing."""
        _, partners, counts = self._sales.viewed_with.of(np.array([product]))
        holds = {
            ALIKE[name][0]: vectors.cosines(np.array([product]), items)[0] >= ALIKE[name][1]
            for name, vectors in self._vectors.items()
        }
        holds["same_category"] = (self._categories[items] == self._categories[product]) & (self._categories[items] > 0)
        holds["often_with"] = np.isin(items, partners[counts >= OFTEN])
        holds["priced_like"] = self._price_ratios(product, items) >= NEAR_PRICE
        return [[(kind, product) for kind in holds if holds[kind][place]] for place in range(len(items))]

    def _price_ratios(self, products: Indices | int, others: Indices | slice) -> Floats:
        """The lower price as a share of the higher, or 0 where one is unknown."""
        ratios = self._prices[products] / self._prices[others]
        lower: Floats = np.fmax(np.minimum(ratios, 1 / ratios), 0)
        return lower
