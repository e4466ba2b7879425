"""All that a PCA or a ridge regression needs to know of some vectors, however many they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from windowshop.models.data.catalogue import ROWS_PER_BLOCK
from windowshop.models.data.sessions import Flags, Floats


def lengths(values: Floats) -> Floats:
    """A column to divide the rows by, which is never zero."""
    found: Floats = np.maximum(np.sqrt(np.einsum("ij,ij->i", values, values)), np.finfo(np.float32).tiny)[:, None]
    return found


def unit_length(values: Floats) -> Floats:
    return values / lengths(values)


@dataclass(frozen=True)
class Moments:
    count: int
    sums: Floats
    products: Floats

    @classmethod
    def of(cls, *matrices: Floats, rows: Flags | None = None) -> Self:
        """Of the `rows` of each matrix, scaled to unit length and laid side by side."""
        chosen = np.arange(len(matrices[0])) if rows is None else np.flatnonzero(rows)
        width = sum(matrix.shape[1] for matrix in matrices)
        sums, products = np.zeros(width), np.zeros((width, width))
        for start in range(0, len(chosen), ROWS_PER_BLOCK):
            parts = [unit_length(matrix[chosen[start : start + ROWS_PER_BLOCK]]) for matrix in matrices]
            block = np.concatenate(parts, axis=1, dtype=np.float64)
            sums += block.sum(0)
            products += block.T @ block
        return cls(len(chosen), sums, products)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.count + other.count, self.sums + other.sums, self.products + other.products)

    @property
    def mean(self) -> Floats:
        return self.sums / max(self.count, 1)

    def scatter(self, centre: Floats | None = None) -> Floats:
        """The sum of (x - centre)ᵀ(x - centre). By default the centre is the mean."""
        away = self.mean - (self.mean if centre is None else centre)
        return self.products + self.count * (np.outer(away, away) - np.outer(self.mean, self.mean))
