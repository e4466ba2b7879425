import math
from dataclasses import replace

import numpy as np
import pytest

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Sessions
from windowshop.models.evaluation.metrics import accuracy, evaluate
from windowshop.models.evaluation.topk import top_items
from windowshop.models.recommenders.baselines.spop import SPop
from windowshop.models.settings import SPopSettings


class Fixed(SPop):
    """Gives every session the same scores."""

    def __init__(self, scores, repeats=True):
        super().__init__(SPopSettings(), Catalogue.of([str(item) for item in range(len(scores))]), repeats=repeats)
        self.scores = np.array(scores, dtype=float)

    def score(self, prefixes):
        return np.tile(self.scores, (len(prefixes), 1))


def test_metrics_and_slices_match_a_count_on_paper():
    # Item i has rank i + 1, so the four targets have ranks 1, 3, 15 and 25.
    examples = Sessions.of([[29, 0], [29, 2, 14], [29, 24]]).examples()
    result = evaluate(Fixed(range(30, 0, -1)), examples, seen=np.arange(30) != 14)
    assert result.metrics == pytest.approx(
        {
            "examples": 4,
            "hit@10": 2 / 4,
            "hit@20": 3 / 4,
            "mrr@10": (1 + 1 / 3) / 4,
            "mrr@20": (1 + 1 / 3 + 1 / 15) / 4,
            "ndcg@10": (1 + 1 / 2) / 4,
            "ndcg@20": (1 + 1 / 2 + 1 / 4) / 4,
            "coverage@10": 10 / 30,
            "coverage@20": 20 / 30,
        }
    )
    sizes = {name: found["examples"] for name, found in result.slices.items()}
    assert sizes == {"seen target": 3, "unseen target": 1, "length 1": 3, "length 2-3": 1}
    assert result.slices["unseen target"]["mrr@20"] == pytest.approx(1 / 15)


def test_ties_and_nan_count_against_the_model():
    examples = Sessions.of([[5, 0]]).examples()
    assert accuracy(Fixed([1, 1, 1, 0, 0, 0]), examples)["mrr@20"] == pytest.approx(1 / 3)
    assert accuracy(Fixed([math.nan, 0, 0, 0, 0, 0]), examples)["hit@20"] == 0


def test_a_sessions_own_items_make_way_only_where_repeats_are_dropped():
    examples = Sessions.of([[0, 1]]).examples()
    assert accuracy(Fixed([3, 2, 1], repeats=True), examples)["mrr@20"] == 0.5
    assert accuracy(Fixed([3, 2, 1], repeats=False), examples)["mrr@20"] == 1


@pytest.mark.parametrize("seed", range(20))
def test_top_items_agrees_with_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(0, 50, (7, random.integers(1, 5000))).astype(float)
    scores[random.random(scores.shape) < random.random()] = -np.inf
    k = int(random.integers(1, 40))
    assert (top_items(scores, k)[0] == np.argsort(-scores, axis=1, kind="stable")[:, :k]).all()


def test_examples_start_at_each_sessions_first_target():
    whole = Sessions.of([[1, 2, 3, 4], [5, 6]])
    examples = Sessions(whole.items, whole.offsets, np.array([2, 1])).examples()
    assert examples.targets.tolist() == [3, 4, 6]
    rows, items, ages = examples.entries(newest=2)
    assert (rows.tolist(), items.tolist(), ages.tolist()) == ([0, 0, 1, 1, 2], [1, 2, 2, 3, 5], [1, 0, 1, 0, 0])


def test_each_target_counts_by_its_weight_and_a_worthless_one_not_at_all():
    # The targets have ranks 1, 3, 15 and 25, and are worth 1, 0, 3 and 4.
    sessions = replace(Sessions.of([[29, 0], [29, 2, 14], [29, 24]]), weights=np.array([9, 1, 9, 0, 3, 9, 4.0]))
    model = Fixed(range(30, 0, -1))
    result = evaluate(model, sessions.examples(), seen=np.arange(30) != 14)
    expected = {"examples": 3, "hit@10": 1 / 8, "hit@20": 4 / 8, "mrr@20": (1 + 3 / 15) / 8, "ndcg@20": (1 + 3 / 4) / 8}
    for found in result.metrics, accuracy(model, sessions.examples()):
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert result.slices["seen target"]["hit@20"] == pytest.approx(1 / 5)
