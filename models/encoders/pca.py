"""One PCA for each modality, fitted on real vectors and applied to the pseudo ones too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Flags, Floats
from windowshop.models.encoders.moments import Moments, lengths

ROUNDING = 1e-11  # unit vectors whose variance is below this are all the same


@dataclass(frozen=True)
class Pca:
    mean: Floats
    components: Floats  # scaled so that a reduced vector's mean square length is 1
    explained: Floats  # each component's share of the variance

    @classmethod
    def fit(cls, values: Floats, rows: Flags, dimensions: int) -> Self | None:
        """None where the vectors do not vary, as when every item has the same photo."""
        moments = Moments.of(values, rows=rows)
        scatter = moments.scatter()
        if scatter.trace() <= ROUNDING * moments.count:
            return None
        count, (spreads, axes) = min(dimensions, moments.count - 1), np.linalg.eigh(scatter)
        spreads, axes = spreads[::-1][:count].clip(0), axes.T[::-1][:count]
        # An axis has no sign of its own, and machines would choose differently.
        axes = axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(1, keepdims=True), 1))
        parts = moments.mean, axes / np.sqrt(spreads.sum() / (moments.count - 1)), spreads / scatter.trace()
        return cls(*(np.ascontiguousarray(part, dtype=np.float32) for part in parts))

    def reduce(self, vectors: Vectors) -> Vectors:
        # Scaled and centred after the product, which spares two copies of the full-width vectors.
        reduced = vectors.values @ self.components.T / lengths(vectors.values) - self.mean @ self.components.T
        return Vectors(reduced * vectors.present[:, None], vectors.present)

    def variance_kept(self, values: Floats, rows: Flags) -> float:
        """The lesser share: of how the items differ from one another, and from those that it was fitted on."""
        moments = Moments.of(values, rows=rows)
        axes = self.components / lengths(self.components)

        def kept(scatter: Floats) -> float:
            total = scatter.trace()
            return float((axes @ scatter * axes).sum() / total) if total > ROUNDING * moments.count else 1

        return min(kept(moments.scatter()), kept(moments.scatter(self.mean)))
