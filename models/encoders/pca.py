"""One PCA for each modality, fitted on real vectors and applied to the pseudo ones too."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Flags, Floats
from windowshop.models.encoders.moments import equivalent_rows, lengths, moments, unit_blocks, unit_length

MIN_VARIANCE = 1e-11  # unit vectors whose variance is below this differ only by rounding
MOST_SPREAD = 100  # between two singular values, for whitening; an axis without variance must not be blown up


@dataclass(frozen=True)
class Pca:
    mean: Floats  # (width,)
    components: Floats  # (dimensions, width), scaled so that a reduced vector's mean square length is 1
    explained: Floats  # (dimensions,): each component's share of the variance

    @classmethod
    def fit(cls, values: Floats, rows: Flags, dimensions: int, *, whiten: bool = False) -> Self | None:
        """From the `rows` of `values` (items, width). None where they do not vary, as when all have the same photo.

        `whiten` divides each axis by the root of its singular value, or else a few broad traits decide every cosine.
        """
        from sklearn.decomposition import PCA  # slow to import, and most runs fit nothing

        count = int(rows.sum())
        samples = equivalent_rows(moments(values, rows=rows), count)
        if len(samples) * samples.var(0).sum() <= MIN_VARIANCE * count:
            return None
        # scikit-learn makes each axis's largest entry positive, so that all machines choose the same signs.
        fitted = PCA(min(dimensions, count - 1, values.shape[1]), svd_solver="covariance_eigh").fit(samples)
        singular = fitted.singular_values_
        factors = 1 / np.sqrt(singular.clip(singular[0] / MOST_SPREAD)) if whiten else np.ones(len(singular))
        scale = np.sqrt(np.square(singular * factors).sum() / (count - 1))
        parts = fitted.mean_, fitted.components_ * factors[:, None] / scale, fitted.explained_variance_ratio_
        return cls(*(np.ascontiguousarray(part, dtype=np.float32) for part in parts))

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        """It takes its own cells out of a row of `pca.parquet`."""
        return cls(*(np.array(row.pop(part.name), dtype=np.float32) for part in fields(cls)))

    def reduce(self, vectors: Vectors) -> Vectors:
        # Scaled and centred after the product, which spares two copies of the full-width vectors.
        reduced = vectors.values @ self.components.T  # (items, dimensions)
        reduced /= lengths(vectors.values)
        reduced -= self.mean @ self.components.T
        reduced *= vectors.present[:, None]
        return Vectors(reduced, vectors.present)

    def as_query(self, vector: Floats) -> Floats:
        """(width,) to (dimensions,). Its products with reduced vectors rank them as `vector` ranks the full ones."""
        query: Floats = self.components @ vector / np.square(self.components).sum(1)
        return query

    def variance_kept(self, values: Floats, rows: Flags) -> float:
        """The lesser share: of how the items differ from one another, and from those that it was fitted on."""
        count = int(rows.sum())
        axes = unit_length(self.components).astype(np.float64)
        shift = np.zeros(len(self.mean))  # from the fitted mean to these items' own
        kept = total = 0.0  # sums of squares about the fitted mean
        for block in unit_blocks(values, rows=rows):
            block -= self.mean
            shift += block.sum(0) / count
            kept += _sum_of_squares(block @ axes.T)
            total += _sum_of_squares(block)

        def share(part: float, whole: float) -> float:
            return part / whole if whole > MIN_VARIANCE * count else 1

        about_own_mean = share(kept - count * _sum_of_squares(axes @ shift), total - count * _sum_of_squares(shift))
        return min(about_own_mean, share(kept, total))


def _sum_of_squares(values: Floats) -> float:
    return float(np.vdot(values, values))
