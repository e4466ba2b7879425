"""Category numbers, and price levels within a category (MMSBR, Eq. 3)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.sessions import Flags, Floats, Indices


@dataclass(frozen=True)
class Coding:
    """How categories and prices become the numbers that a model reads. It stays as it is for the model's life."""

    names: list[str | None]  # of the categories, by number; 0 stands for none, and for one that is not here
    lowest: Floats  # each category's price range, NaN where it has none
    highest: Floats
    levels: int

    @classmethod
    def fit(cls, names: list[str | None], categories: pa.Array, prices: Floats, known: Flags, levels: int) -> Self:
        """Only `known` items set their category's range."""
        lowest = np.full(len(names), np.nan)
        highest = np.full(len(names), np.nan)
        coding = cls(names, lowest, highest, levels)
        numbers = coding.numbers(categories)[known]
        np.fmin.at(lowest, numbers, prices[known])
        np.fmax.at(highest, numbers, prices[known])
        return coding

    def extended(self, later: Self) -> Self:
        """With the categories and price ranges that only a `later` coding has. The numbers that this one gives stay."""
        names = list(dict.fromkeys([*self.names, *later.names]))
        numbers = {name: number for number, name in enumerate(names)}
        ranges = np.full((2, len(names)), np.nan)
        ranges[:, [numbers[name] for name in later.names]] = later.lowest, later.highest
        priced = np.flatnonzero(~np.isnan(self.lowest))
        ranges[:, priced] = self.lowest[priced], self.highest[priced]
        return type(self)(names, ranges[0], ranges[1], self.levels)

    def numbers(self, categories: pa.Array) -> Indices:
        found = pc.index_in(categories, pa.array(self.names, pa.string()), skip_nulls=True)
        numbers: Indices = found.fill_null(0).to_numpy()
        return numbers

    def price_levels(self, prices: Floats, numbers: Indices) -> Indices:
        """Levels from 1, and 0 where the price is NaN. A price outside its range gets the nearest level."""
        priced = ~np.isnan(prices)
        width = (self.highest - self.lowest)[numbers]
        # A category with one price, or none that is known, has no cheap or dear end.
        middle = np.full(len(prices), 0.5)
        share = np.divide(prices - self.lowest[numbers], width, out=middle, where=priced & (width > 0))
        return np.where(priced, np.clip(np.floor(share * self.levels), 0, self.levels - 1) + 1, 0).astype(np.int64)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        ranges = table["lowest"].to_numpy(), table["highest"].to_numpy()
        return cls(table["category"].to_pylist(), *ranges, table["levels"][0].as_py())

    def to_arrow(self) -> pa.Table:
        names = pa.array(self.names, pa.string())
        levels = [self.levels] * len(self.names)
        return pa.table({"category": names, "lowest": self.lowest, "highest": self.highest, "levels": levels})
