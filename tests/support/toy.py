"""A catalogue of six shelves whose sessions keep to one shelf. The last item of each shelf is never bought."""

from dataclasses import replace

import numpy as np

from windowshop.models.data.catalogue import MODALITIES, Catalogue, Vectors
from windowshop.models.data.sessions import Sessions

SHELVES, SHELF = 6, 10
ITEMS = SHELVES * SHELF


def catalogue(content=True, withheld=None):
    random = np.random.default_rng(0)
    centres = random.normal(size=(SHELVES, 8)).repeat(SHELF, axis=0)
    vectors = {}
    for name in MODALITIES if content else ():
        present = np.arange(ITEMS) % 7 != 0 if "image" in name else np.ones(ITEMS, dtype=bool)
        values = (centres + random.normal(0, 0.2, centres.shape)) / 8**0.5 * present[:, None]
        vectors[name] = Vectors(values.astype(np.float32), present)
    ids = [f"{item:03}" for item in range(ITEMS)]
    return Catalogue(
        ids, random.integers(0, 5, ITEMS), random.integers(0, 3, ITEMS), np.arange(ITEMS) != withheld, vectors
    )


def sessions(count, seed=0):
    random = np.random.default_rng(seed)
    shelves = random.integers(0, SHELVES, count)
    return Sessions.of([shelf * SHELF + random.choice(SHELF - 1, 3, replace=False) for shelf in shelves])


def walks(count, seed=0):
    """Sessions that step seven items on each time, which no shelf, text or price gives away."""
    starts = np.random.default_rng(seed).integers(0, ITEMS, count)
    return Sessions.of([(start + 7 * np.arange(3)) % ITEMS for start in starts])


def with_new_items(old, like):
    """`old` with copies of the items `like` at its end, the last one in a new category and at a new price level."""
    table = old.to_arrow()
    longer = Catalogue.from_arrow(table.take([*range(len(old)), *like]))
    levels, categories = longer.price_levels.copy(), longer.categories.copy()
    levels[-1], categories[-1] = levels.max() + 1, categories.max() + 1
    return replace(
        longer, ids=[*old.ids, *(f"new {item}" for item in like)], price_levels=levels, categories=categories
    )
