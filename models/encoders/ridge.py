"""The `light` preset's pseudo-image: an image vector predicted from the text vector."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from windowshop.models.data.sessions import Floats, Indices
from windowshop.models.encoders.moments import Moments, unit_length

FOLDS = 5
PENALTY = 1.0


@dataclass(frozen=True)
class CrossFit:
    """A ridge regression for each fold, fitted on the items of the other folds.

    A fit that had seen the item's own photo would hand the contrastive task its answer.
    """

    weights: Floats  # fold, text dimension, image dimension
    intercepts: Floats  # fold, image dimension

    @classmethod
    def fit(cls, text: Floats, image: Floats, folds: Indices) -> Self:
        """The items must lie in two folds or more. One whose fold is -1 teaches nothing."""
        parts, d = [Moments.of(text, image, rows=folds == fold) for fold in range(FOLDS)], text.shape[1]
        weights, intercepts = [], []
        for fold in range(FOLDS):
            others = reduce(add, parts[:fold] + parts[fold + 1 :])
            scatter, mean = others.scatter(), others.mean
            weights.append(np.linalg.solve(scatter[:d, :d] + PENALTY * np.eye(d), scatter[:d, d:]))
            intercepts.append(mean[d:] - mean[:d] @ weights[-1])
        return cls(np.array(weights, dtype=np.float32), np.array(intercepts, dtype=np.float32))

    def predict(self, text: Floats, folds: Indices) -> Floats:
        predicted = self.intercepts[folds]
        for fold, weights in enumerate(self.weights):
            predicted[folds == fold] += unit_length(text[folds == fold]) @ weights
        return predicted
