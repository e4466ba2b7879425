import tracemalloc

import numpy as np
import pytest

from windowshop.models.data.catalogue import Vectors
from windowshop.models.encoders.moments import BLOCK_ROWS
from windowshop.models.encoders.pca import Pca


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def every(values):
    return values, np.ones(len(values), dtype=bool)


def correlated(count, width, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(1, 1, (count, width)) @ random.normal(size=(width, width))).astype(np.float32)


def test_pca_keeps_distances_up_to_scale_and_masks_missing_items():
    values = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
    present = np.arange(50) > 0
    reduced = Pca.fit(values, present, 6).reduce(Vectors(values, present)).values
    scaled = unit(values[1:])
    ratios = np.linalg.norm(reduced[2:] - reduced[1], axis=1) / np.linalg.norm(scaled[1:] - scaled[0], axis=1)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-4)
    assert np.square(reduced[1:]).sum(1).mean() == pytest.approx(1, abs=0.03)
    assert not reduced[0].any()


@pytest.mark.parametrize("rows", [0, 1, 5, 20_000])
@pytest.mark.parametrize("vector", [[0.3, 1, 2, 3], [0, 0, 0, 0], correlated(1, 96)[0]])
def test_vectors_that_do_not_vary_have_no_pca(vector, rows):
    assert Pca.fit(*every(np.tile(np.float32(vector), (rows, 1))), 2) is None


@pytest.mark.parametrize(
    ("count", "dimensions", "found"),
    [
        pytest.param(20_000, 4, 4, id="many blocks"),
        pytest.param(BLOCK_ROWS + 1, 4, 4, id="a last block of one row"),
        pytest.param(5, 8, 4, id="fewer items than dimensions"),
        pytest.param(2, 8, 1, id="two items"),
        pytest.param(100, 64, 12, id="more dimensions than the width"),
    ],
)
def test_pca_finds_the_singular_vectors_of_the_chosen_rows(count, dimensions, found):
    values = correlated(2 * count, 12)
    rows = np.arange(2 * count) % 2 == 1
    chosen = unit(values[rows].astype(float))
    _, singular, axes = np.linalg.svd(chosen - chosen.mean(0), full_matrices=False)
    variances = singular**2 / (count - 1)
    axes = np.array([axis * np.sign(max(axis, key=abs)) for axis in axes[:found]])

    pca = Pca.fit(values, rows, dimensions)
    np.testing.assert_allclose(pca.mean, chosen.mean(0), atol=1e-6)
    np.testing.assert_allclose(pca.components, axes / np.sqrt(variances[:found].sum()), atol=1e-5)
    np.testing.assert_allclose(pca.explained, variances[:found] / variances.sum(), rtol=1e-4)
    assert {part.dtype for part in vars(pca).values()} == {np.dtype(np.float32)}


def test_repeated_vectors_give_every_dimension_and_the_spare_ones_explain_nothing():
    pca = Pca.fit(*every(np.tile(correlated(3, 12), (50, 1))), 5)
    assert pca.explained[:2].sum() == pytest.approx(1)
    np.testing.assert_allclose(pca.explained[2:], 0, atol=1e-9)
    np.testing.assert_allclose(unit(pca.components) @ unit(pca.components).T, np.eye(5), atol=1e-6)


def test_the_variance_kept_is_what_survives_the_projection():
    flat = np.pad(np.random.default_rng(0).normal(size=(200, 2)), ((0, 0), (0, 2)))
    pca = Pca.fit(*every(np.vstack([flat, -flat])), 2)
    assert pca.variance_kept(*every(flat)) == pytest.approx(1)
    assert pca.variance_kept(*every(np.array([[3.0, 0, 4, 0]]))) == pytest.approx(9 / 25)
    assert pca.variance_kept(flat, np.zeros(200, dtype=bool)) == 1


@pytest.mark.parametrize(("shift", "lesser"), [([4, 0, 0], "own"), ([0, 0, 4], "fitted")])
def test_the_variance_kept_is_the_lesser_share_about_the_items_own_mean_and_the_fitted_one(shift, lesser):
    pca = Pca(np.float32([0.1, 0.2, 0]), np.float32([[2, 0, 0], [0, 2, 0]]), np.float32([0.5, 0.4]))
    values = np.random.default_rng(0).normal(shift, 1, (2 * BLOCK_ROWS + 1, 3))
    shares = {}
    for name, centre in ("own", unit(values).mean(0)), ("fitted", pca.mean):
        squares = np.square(unit(values) - centre)
        shares[name] = squares[:, :2].sum() / squares.sum()
    assert min(shares, key=shares.get) == lesser
    assert pca.variance_kept(*every(values)) == pytest.approx(shares[lesser])


def test_fitting_and_checking_make_no_copy_of_the_vectors():
    values, rows = every(correlated(50 * BLOCK_ROWS, 32))
    Pca.fit(values[:9], rows[:9], 4)  # so that imports are not counted
    tracemalloc.start()
    try:
        Pca.fit(values, rows, 4).variance_kept(values, rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 3
