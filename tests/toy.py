"""A catalogue of six shelves whose sessions keep to one shelf. The last item of each shelf is never bought."""

import numpy as np

from windowshop.models.catalogue import MODALITIES, Catalogue, Vectors
from windowshop.models.sessions import Sessions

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
