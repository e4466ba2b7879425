"""The `light` preset's pseudo-image: an image vector predicted from the text vector."""

import numpy as np

from windowshop.models.catalogue import Vectors
from windowshop.models.encoders.pca import unit_length
from windowshop.models.sessions import Flags, Indices

FOLDS = 5
PENALTY = 1.0


def predict_images(text: Vectors, image: Vectors, folds: Indices, known: Flags) -> Vectors:
    """Cross-fitted ridge regression: an item's prediction comes from the `known` items of the other folds.

    A fit that had seen the item's own photo would hand the contrastive task its answer.
    """
    from sklearn.linear_model import Ridge

    inputs, outputs = unit_length(text.values), unit_length(image.values)
    predicted, present = np.zeros_like(outputs), np.zeros_like(text.present)
    for fold in range(FOLDS):
        wanted, teachers = text.present & (folds == fold), text.present & image.present & known & (folds != fold)
        if wanted.any() and teachers.any():
            fitted = Ridge(PENALTY).fit(inputs[teachers], outputs[teachers])
            predicted[wanted] = fitted.predict(inputs[wanted]).reshape(wanted.sum(), -1)
            present |= wanted
    return Vectors(predicted, present)
