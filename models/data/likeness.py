"""Which products are alternatives to one another, and therefore no complements."""

from functools import cached_property

import numpy as np

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Indices, Prefixes

LOOK_ALIKE = 0.55  # the cosine of two products' texts, or of their photos where they have no text
WIDEST_CATEGORY = 0.5  # one with more of the range, such as "Clothing", makes nothing alike
COMPARED = 12  # of a basket's newest items are compared by their content


class Likeness:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    @cached_property
    def kinds(self) -> Indices:
        """Each item's category, or 0 where that says nothing."""
        categories = self._catalogue.categories
        return categories * (np.bincount(categories)[categories] <= WIDEST_CATEGORY * len(categories))

    def look_alikes(self, prefixes: Prefixes) -> Flags:
        """(B, N): the items in a category of a non-empty prefix's, or, where it has none, that read or look like one.

        A category goes first, since the two halves of a set read alike.
        """
        rows, items, ages = prefixes.entries()
        has_kind = self.kinds[items] > 0
        present = np.zeros((len(prefixes), self.kinds.max() + 1), dtype=bool)
        present[rows, self.kinds[items]] = has_kind
        alike: Flags = present[:, self.kinds]
        by_content = ~has_kind & (ages < COMPARED)
        vectors = self._catalogue.vectors.get("text") or self._catalogue.vectors.get("image")
        if vectors and by_content.any():
            entries, others = np.nonzero(vectors.cosines(items[by_content]) >= LOOK_ALIKE)
            alike[rows[by_content][entries], others] = True
        return alike
