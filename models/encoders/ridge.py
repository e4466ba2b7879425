"""The pseudo-image of `light` and `joint`: an image vector predicted from a text vector."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np

from windowshop.models.data.sessions import Floats, Indices
from windowshop.models.encoders.moments import equivalent_rows, moments, unit_length

FOLDS = 5
PENALTY = 1.0
TOWER_SHARE = 0.4  # of how a text differs from others in a joint space, what its photo is expected to share


@dataclass(frozen=True)
class CrossFit:
    """A ridge regression for each fold, fitted on the items of the other folds.

    A fit that had seen the item's own photo would hand the contrastive task its answer.
    """

    weights: Floats  # (folds, text width, image width)
    intercepts: Floats  # (folds, image width)

    @classmethod
    def fit(cls, text: Floats, image: Floats, folds: Indices, *, same_space: bool = False) -> Self:
        """From `text` (items, text width) to `image` (items, image width).

        The items must lie in two folds or more. One whose fold is -1 is left out. In the `same_space`, a fit
        on few items does little more than shift the texts to the photos' mean, which closes the modality gap.
        """
        from sklearn.linear_model import Ridge  # slow to import, and most runs fit nothing

        width = text.shape[1]
        weights = np.empty((FOLDS, width, image.shape[1]), dtype=np.float32)
        intercepts = np.empty((FOLDS, image.shape[1]), dtype=np.float32)
        prior = TOWER_SHARE * np.eye(width) if same_space else np.zeros(weights.shape[1:])
        sums = [moments(text, image, rows=folds == fold) for fold in range(FOLDS)]
        for fold in range(FOLDS):
            others = [other for other in range(FOLDS) if other != fold]
            count = int(np.isin(folds, others).sum())
            samples = equivalent_rows(reduce(add, (sums[other] for other in others)), count)
            samples[:, width:] -= samples[:, :width] @ prior
            fitted = Ridge(PENALTY, solver="cholesky").fit(samples[:, :width], samples[:, width:])
            weights[fold] = prior + fitted.coef_.reshape(-1, width).T
            intercepts[fold] = fitted.intercept_
            del samples  # before the next fold's are made
        return cls(weights, intercepts)

    def predict(self, text: Floats, folds: Indices) -> Floats:
        """From `text` (items, text width) to (items, image width), each item by its own fold's regression."""
        predicted = self.intercepts[folds]
        for fold, weights in enumerate(self.weights):
            predicted[folds == fold] += unit_length(text[folds == fold]) @ weights
        return predicted
