import tracemalloc

import numpy as np
import pytest

from windowshop.models.encoders.moments import BLOCK_ROWS
from windowshop.models.encoders.ridge import FOLDS, CrossFit


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


@pytest.mark.parametrize(
    "folds",
    [
        pytest.param(np.random.default_rng(0).integers(-1, FOLDS, 60), id="some items left out"),
        pytest.param(np.arange(FOLDS * (BLOCK_ROWS + 1)) % FOLDS, id="a last block of one row"),
        pytest.param(np.tile([1, 3], 20), id="empty folds"),
        pytest.param(np.array([0, 4, 4, 4]), id="fewer items than the width"),
    ],
)
def test_ridge_is_the_least_squares_fit_of_the_other_folds_with_a_free_intercept(folds):
    random = np.random.default_rng(0)
    text = random.normal(1, 1, (len(folds), 5))
    photos = random.normal(1, 1, (len(folds), 3)) + text[:, :3]
    fitted = CrossFit.fit(text, photos, folds)
    for fold in range(FOLDS):
        others = (folds >= 0) & (folds != fold)
        # The last five rows are the penalty on the weights.
        inputs = np.vstack([np.pad(unit(text[others]), ((0, 0), (0, 1)), constant_values=1), np.eye(5, 6)])
        expected = np.linalg.lstsq(inputs, np.vstack([unit(photos[others]), np.zeros((5, 3))]))[0]
        np.testing.assert_allclose(np.vstack([fitted.weights[fold], fitted.intercepts[fold]]), expected, atol=1e-6)


def test_ridge_learns_the_map_but_never_from_the_items_own_photo():
    text = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)
    folds = np.arange(300) % FOLDS
    photos = np.roll(text, 1, axis=1)
    predicted = CrossFit.fit(text, photos, folds).predict(text, folds)
    np.testing.assert_allclose(predicted, unit(photos), atol=0.05)

    photos[0] *= -1
    changed = CrossFit.fit(text, photos, folds).predict(text, folds)
    assert (changed[0] == predicted[0]).all() and (changed[1] != predicted[1]).any()


def test_where_all_items_have_the_same_photo_that_photo_is_predicted():
    text = np.random.default_rng(0).normal(size=(50, 5)).astype(np.float32)
    folds = np.arange(50) % FOLDS
    photos = np.tile(np.float32([3, 0, 4]), (50, 1))
    np.testing.assert_allclose(CrossFit.fit(text, photos, folds).predict(text, folds), photos / 5, atol=1e-6)


def test_fitting_makes_no_copy_of_the_vectors():
    text, photos = np.random.default_rng(0).random((2, 50 * BLOCK_ROWS, 32), dtype=np.float32)
    folds = np.arange(len(text)) % FOLDS
    CrossFit.fit(text[:9], photos[:9], folds[:9])  # so that imports are not counted
    tracemalloc.start()
    try:
        CrossFit.fit(text, photos, folds)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < text.nbytes / 2
