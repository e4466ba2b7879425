import tracemalloc

import numpy as np
import pytest
from scipy import stats

from windowshop.models.statistics import Interval, Resampled, holm


def hits(*runs):
    return np.concatenate([np.full(count, float(value)) for value, count in runs])


def clustered(random, sessions):
    """Each session has its own chance of a hit, 0.3 on average, so its examples tend to agree."""
    owners = np.repeat(np.arange(sessions), random.integers(1, 9, sessions))
    return (random.random(len(owners)) < random.beta(0.3, 0.7, sessions)[owners]).astype(float), owners


@pytest.mark.parametrize(("found", "examples"), [(0, 1), (1, 1), (0, 30), (7, 30), (30, 30), (120, 400)])
def test_independent_hits_get_the_clopper_pearson_interval(found, examples):
    interval = Resampled({"a": [hits((1, found), (0, examples - found))]}, np.arange(examples)).interval("a")
    exact = stats.binomtest(found, examples).proportion_ci(method="exact")
    assert interval.value == pytest.approx(found / examples)
    assert (interval.low, interval.high) == pytest.approx((exact.low, exact.high), abs=0.006)


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (6, 0), (15, 5), (3, 12), (10, 9)])
def test_independent_hits_get_mcnemars_exact_test(wins, losses):
    a, b = (hits((first, wins), (1 - first, losses), (1, 20), (0, 40)) for first in (1, 0))
    difference = Resampled({"a": [a], "b": [b]}, np.arange(len(a))).difference("a", "b")
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert difference.value == pytest.approx((wins - losses) / len(a))
    assert difference.p == pytest.approx(exact, rel=0.2)
    assert difference.significant == (exact < 0.05) == (difference.low > 0 or difference.high < 0)


def test_copies_of_an_example_within_its_session_add_no_certainty():
    gains = hits((1, 12), (0, 28))
    once = Resampled({"a": [gains]}, np.arange(40)).interval("a")
    copied = Resampled({"a": [np.tile(gains, 10)]}, np.tile(np.arange(40) * 7, 10)).interval("a")
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_many_sessions_match_the_cluster_robust_standard_error():
    gains, owners = clustered(np.random.default_rng(0), 30_000)
    interval = Resampled({"a": [gains]}, owners).interval("a")
    error = np.linalg.norm(np.bincount(owners, gains - gains.mean())) / len(gains)
    assert interval.high - interval.low == pytest.approx(2 * 1.96 * error, rel=0.08)


def test_intervals_cover_the_truth_and_equal_models_are_seldom_told_apart():
    random, covered, told_apart = np.random.default_rng(1), [], []
    for seed in range(200):
        a, owners = clustered(random, 40)
        b = (random.random(len(owners)) < random.beta(0.3, 0.7, 40)[owners]).astype(float)
        found = Resampled({"a": [a], "b": [b]}, owners, seed)
        covered.append(found.interval("a").low <= 0.3 <= found.interval("a").high)
        told_apart.append(found.difference("a", "b").significant)
    assert 0.93 <= np.mean(covered) < 1
    assert 0 < np.mean(told_apart) <= 0.07


def test_the_spread_between_seeds_widens_the_interval_to_students():
    means, sessions = [0.30, 0.34, 0.32, 0.38], np.arange(20_000)
    found = Resampled({"a": (np.full(20_000, mean) for mean in means), "b": [np.full(20_000, 0.31)]}, sessions)
    assert found.by_seed["a"] == pytest.approx(means)
    low, high = stats.t.interval(0.95, 3, np.mean(means), stats.sem(means))
    assert (found.interval("a").low, found.interval("a").high) == pytest.approx((low, high), abs=0.003)
    assert found.difference("a", "b").p == pytest.approx(stats.ttest_1samp(means, 0.31).pvalue, rel=0.1)


def test_identical_models_and_a_single_session_prove_nothing():
    gains, owners = clustered(np.random.default_rng(2), 100)
    same = Resampled({"a": [gains], "b": [gains]}, owners).difference("a", "b")
    assert (same.value, same.p) == (0, 1) and same.low < 0 < same.high
    lone = Resampled({"a": [np.ones(50)], "b": [np.zeros(50)]}, np.zeros(50, dtype=int))
    assert lone.difference("a", "b").p > 0.9 and lone.interval("a").low < 0.05


def test_holm_matches_a_worked_example():
    corrected = holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005, "e": 0.6, "f": 0.7})
    assert list(corrected) == list("abcdef")
    assert list(corrected.values()) == pytest.approx([0.05, 0.12, 0.12, 0.03, 1, 1])


def test_comparisons_with_one_model_are_corrected_and_seeded():
    gains = {"best": [hits((1, 30), (0, 30))]} | {name: [hits((1, 24), (0, 36))] for name in "abc"}
    found = Resampled(gains, np.arange(60))
    assert found.difference("a", "best").significant and not found.against("best")["a"].significant
    assert found.against("best")["a"].p == pytest.approx(3 * found.difference("a", "best").p)
    assert found.against("best") == Resampled(gains, np.arange(60)).against("best")


def test_memory_does_not_grow_with_the_number_of_models():
    def peak(models):
        sessions = np.arange(300_000)
        tracemalloc.start()
        Resampled({str(model): (sessions % 3 / 2 for _ in range(2)) for model in range(models)}, sessions)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(15) < 1.3 * peak(1)


def test_a_negative_scale_swaps_the_limits():
    assert Interval(0.25, 0.125, 0.5).scaled(-100) == Interval(-25, -50, -12.5)


def test_a_weight_counts_as_that_many_copies_of_the_example_in_its_session():
    random = np.random.default_rng(0)
    gains = {name: [random.random(60)] for name in "ab"}
    sessions, weights = np.arange(60) // 2, random.integers(1, 9, 60)
    weighted = Resampled(gains, sessions, weights=0.01 * weights)
    copied = Resampled({name: [run.repeat(weights)] for name, [run] in gains.items()}, sessions.repeat(weights))
    assert vars(weighted.interval("a")) == pytest.approx(vars(copied.interval("a")))
    assert vars(weighted.difference("a", "b")) == pytest.approx(vars(copied.difference("a", "b")))
