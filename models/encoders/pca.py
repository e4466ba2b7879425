"""One PCA for each modality, fitted on real vectors and applied to the pseudo ones too."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from windowshop.models.catalogue import Vectors
from windowshop.models.sessions import Floats


def unit_length(values: Floats) -> Floats:
    scaled: Floats = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    return scaled


@dataclass(frozen=True)
class Pca:
    mean: Floats
    components: Floats  # scaled so that a reduced vector's mean square length is 1
    explained: Floats  # each component's share of the variance

    @classmethod
    def fit(cls, values: Floats, dimensions: int) -> Self | None:
        """None where the vectors do not vary, as when every item has the same photo."""
        from sklearn.decomposition import PCA

        if not (values != values[:1]).any():
            return None
        count = min(dimensions, len(values) - 1, values.shape[1])
        pca = PCA(count, svd_solver="covariance_eigh").fit(unit_length(values).astype(np.float64))
        parts = pca.mean_, pca.components_ / np.sqrt(pca.explained_variance_.sum()), pca.explained_variance_ratio_
        return cls(*(np.ascontiguousarray(part, dtype=np.float32) for part in parts))

    def reduce(self, vectors: Vectors) -> Vectors:
        reduced = (unit_length(vectors.values) - self.mean) @ self.components.T
        return Vectors(reduced * vectors.present[:, None], vectors.present)
