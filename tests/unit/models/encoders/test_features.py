import numpy as np
import pyarrow as pa
import pytest

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.price_levels import Coding
from windowshop.models.encoders.pca import Pca
from windowshop.models.encoders.ridge import FOLDS, CrossFit


def test_price_levels_follow_equation_3_within_each_category():
    prices = np.array([10, 12.4, 15, 20, 1000, 7, np.nan, 99, 1])
    categories = np.array([1, 1, 1, 1, 2, 3, 1, 1, 1])
    known = np.arange(9) < 7  # the last two lie outside the range, and do not stretch it
    coding = Coding.fit([None, "1", "2", "3"], pa.array(map(str, categories)), prices, known, 10)
    assert coding.price_levels(prices, categories).tolist() == [1, 3, 6, 10, 6, 6, 0, 10, 1]


def test_pca_keeps_distances_up_to_scale_and_masks_missing_items():
    values = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
    present = np.arange(50) > 0
    reduced = Pca.fit(values, present, 6).reduce(Vectors(values, present)).values
    unit = values[1:] / np.linalg.norm(values[1:], axis=1, keepdims=True)
    ratios = np.linalg.norm(reduced[2:] - reduced[1], axis=1) / np.linalg.norm(unit[1:] - unit[0], axis=1)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)
    assert np.square(reduced[1:]).sum(1).mean() == pytest.approx(1, abs=0.03)
    assert not reduced[0].any()


@pytest.mark.parametrize("rows", [0, 1, 5, 20_000])
def test_vectors_that_do_not_vary_have_no_pca(rows):
    assert Pca.fit(*every(np.tile(np.float32([0.3, 1, 2, 3]), (rows, 1))), 2) is None


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def test_pca_finds_the_singular_vectors_of_more_rows_than_one_block():
    values = np.random.default_rng(0).normal(1, [3, 2, 1, 0.5], (20_000, 4)).astype(np.float32)
    pca, centred = Pca.fit(*every(values), 2), unit(values) - unit(values).mean(0)
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    np.testing.assert_allclose(np.abs(unit(pca.components) @ axes[:2].T), np.eye(2), atol=1e-4)
    np.testing.assert_allclose(pca.explained, singular[:2] ** 2 / np.square(singular).sum(), rtol=1e-4)


def test_the_variance_kept_is_what_survives_the_projection():
    flat = np.pad(np.random.default_rng(0).normal(size=(200, 2)), ((0, 0), (0, 2)))
    pca = Pca.fit(*every(np.vstack([flat, -flat])), 2)
    assert pca.variance_kept(*every(flat)) == pytest.approx(1)
    assert pca.variance_kept(*every(np.array([[3.0, 0, 4, 0]]))) == pytest.approx(9 / 25)


def test_ridge_is_the_least_squares_fit_of_the_other_folds_with_a_free_intercept():
    random = np.random.default_rng(0)
    text, photos, folds = random.normal(1, 1, (60, 5)), random.normal(1, 1, (60, 3)), random.integers(-1, FOLDS, 60)
    others = (folds >= 0) & (folds != 2)
    inputs = np.vstack([np.pad(unit(text[others]), ((0, 0), (0, 1)), constant_values=1), np.eye(5, 6)])
    expected = np.linalg.lstsq(inputs, np.vstack([unit(photos[others]), np.zeros((5, 3))]))[0]
    fitted = CrossFit.fit(text, photos, folds)
    np.testing.assert_allclose(np.vstack([fitted.weights[2], fitted.intercepts[2]]), expected, atol=1e-6)


def test_ridge_learns_the_map_but_never_from_the_items_own_photo():
    random = np.random.default_rng(0)
    text, folds = random.normal(size=(300, 5)).astype(np.float32), np.arange(300) % FOLDS
    photos = np.roll(text, 1, axis=1)
    predicted = CrossFit.fit(text, photos, folds).predict(text, folds)
    np.testing.assert_allclose(predicted, photos / np.linalg.norm(photos, axis=1, keepdims=True), atol=0.05)

    photos[0] *= -1
    changed = CrossFit.fit(text, photos, folds).predict(text, folds)
    assert (changed[0] == predicted[0]).all() and (changed[1] != predicted[1]).any()


def every(values):
    return values, np.ones(len(values), dtype=bool)
