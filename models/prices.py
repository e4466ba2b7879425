"""Price levels within a category (MMSBR, Eq. 3)."""

import numpy as np

from windowshop.models.sessions import Flags, Floats, Indices


def price_levels(prices: Floats, categories: Indices, known: Flags, levels: int) -> Indices:
    """Levels 1 to `levels`, and 0 where the price is NaN. Only `known` items set their category's range."""
    priced = ~np.isnan(prices)
    lowest, highest = np.full((2, categories.max() + 1), np.nan)
    np.fmin.at(lowest, categories[known], prices[known])
    np.fmax.at(highest, categories[known], prices[known])
    width = (highest - lowest)[categories]
    # A category with one price, or none that is known, has no cheap or dear end.
    share = np.divide(prices - lowest[categories], width, out=np.full(len(prices), 0.5), where=priced & (width > 0))
    return np.where(priced, np.clip(np.floor(share * levels), 0, levels - 1) + 1, 0).astype(np.int64)
