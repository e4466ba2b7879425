"""The placements' tasks and the objectives, on a log that is small enough to work out on paper."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Sessions
from windowshop.models.data.timeline import DAY, PURCHASE, VIEW, Timeline
from windowshop.models.errors import ModelError
from windowshop.models.evaluation import tasks
from windowshop.models.evaluation.metrics import evaluate
from windowshop.models.placements.evaluation import evaluate_placements
from windowshop.models.recommenders.baselines.spop import SPop
from windowshop.models.settings import SPopSettings
from windowshop.models.trial import Split

ITEMS = 60
KINDS = 1 + np.arange(ITEMS) // 20
ANN, BOB, CY = 7, 8, 9
# The part, the customer and the items, one visit a day. A negative item is only viewed.
VISITS = [
    *[("train", 0, list(range(11, 0, -1)))] * 3,  # the best sellers, of which 1 sold last
    ("train", 0, [21, 41]),
    ("train", ANN, [35, 55]),
    (None, BOB, [56]),
    ("validation", ANN, [36, -37]),
    ("test", ANN, [35, -22, 1, 36]),
    (None, BOB, [56]),
    ("test", CY, [21, 41, 59]),
    ("test", ANN, [-2, 55]),
]


def split_of(visits):
    events, sessions = [], []
    for number, (part, customer, items) in enumerate(visits):
        places = list(range(len(events), len(events) + len(items)))
        sessions += [{"part": part, "items": list(map(abs, items)), "first_target": 1, "places": places}] * bool(part)
        events += [
            {"visit": number, "customer": customer, "item": abs(item), "type": VIEW if item < 0 else PURCHASE}
            | {"time": int(1e6 * (number * DAY + step))}
            for step, item in enumerate(items)
        ]
    table = pa.Table.from_pylist(sessions)
    catalogue = replace(Catalogue.of([str(item) for item in range(ITEMS)]), categories=KINDS)
    timeline = Timeline.from_arrow(pa.Table.from_pylist(events), table)
    return Split.of(table, catalogue, repeats=False, published=False, timeline=timeline)


SPLIT = split_of(VISITS)


class Rising(SPop):
    """Always lists the items from the lowest up."""

    def __init__(self, catalogue=SPLIT.catalogue):
        super().__init__(SPopSettings(), catalogue, repeats=False)

    def score(self, prefixes):
        return np.tile(-np.arange(ITEMS, dtype=float), (len(prefixes), 1))


def questions(task):
    """For each: the history, the prefix and the right answers."""
    rows, events, in_session = task.prefixes.context.known()
    return [
        (
            events.items[(rows == row) & ~in_session].tolist(),
            task.prefixes[row : row + 1].entries()[1].tolist(),
            {int(pair) & 0xFFFF for pair in task.right if pair >> 32 == number},
        )
        for row, number in enumerate(task.questions)
    ]


def test_for_you_asks_each_returning_customer_once_and_shows_nothing_of_the_period():
    found = questions(tasks.customers_purchases(SPLIT.test))
    assert found == [([35, 55, 36, 37], [], {35, 1, 36, 55}), ([56], [], {56})]
    assert questions(tasks.customers_purchases(SPLIT.validation)) == [([35, 55], [], {36})]


def test_together_asks_for_the_products_that_bring_a_new_category_to_a_basket():
    found = questions(tasks.completing_baskets(SPLIT.test, KINDS))
    assert [(prefix, right) for _, prefix, right in found] == [([35], {1}), ([21], {41})]


def test_similar_asks_from_one_product_and_shows_nothing_else_of_the_session():
    assert questions(tasks.alternatives(SPLIT.test, KINDS)) == [([35, 55, 36, 37], [35], {22, 36}), ([], [41], {59})]


def test_the_figures_match_a_count_on_paper():
    scores = {(one.placement, one.shoppers): one for one in evaluate_placements(Rising(), SPLIT.train, SPLIT.test)}

    def figures(*key):
        return [scores[key].examples, scores[key].value, *scores[key].baselines.values()]

    # Of the targets 22, 1, 36, 41, 59 and 55, the model lists only 1. All that has sold fits in a list of 20: that is
    # 1, 41 and 55. Ann's own adds 36.
    assert figures("next", "all") == pytest.approx([6, 1 / 6, 3 / 6, 4 / 6, 3 / 6])
    assert figures("next", "new") == pytest.approx([2, 0, 1 / 2, 1 / 2, 1 / 2])
    assert figures("next", "returning") == pytest.approx([4, 1 / 4, 2 / 4, 3 / 4, 2 / 4])
    lead = scores["next", "all"].lead
    assert scores["next", "all"].best_baseline == "own most-bought"
    assert lead.value == pytest.approx(-3 / 6) and lead.low < -3 / 6 < lead.high
    assert scores["next", "all"].over_best_sellers.value == pytest.approx(-2 / 6)
    # Ann's own three and a best seller are bought, and Bob's own one.
    assert figures("for_you", "returning") == pytest.approx([2, (4 + 1) / 20, 1 / 20, (4 + 1) / 20])
    # 35 was bought with 55, which leaves room for the best seller 1; and 21 with 41.
    assert figures("together", "all") == pytest.approx([2, 1, 1 / 2, 1, 1, 1 / 2, 1 / 2])
    # Of the visits' purchases, only Ann's first has one of the ten best sellers.
    assert figures("trending", "all") == pytest.approx([4, 1 / 4, 1 / 4])
    # The category of 35 has 21 and then the unsold 20, 22 and so on. That of 41 does not get as far as 59.
    assert figures("similar", "all")[::2] == pytest.approx([2, 1 / 2])


def test_a_filter_on_the_baskets_categories_can_win_the_task_for_next():
    split = split_of([*VISITS[:7], ("test", CY, [1, 21])])
    [together] = [one for one in evaluate_placements(Rising(), split.train, split.test) if one.placement == "together"]
    assert (together.baselines["next"], together.baselines["next of other categories"]) == (0, 1)


def test_tasks_that_the_data_cannot_support_are_left_out():
    anonymous = split_of([(part, 0, items) for part, _, items in VISITS])
    model = Rising(Catalogue.of(SPLIT.catalogue.ids))
    scores = evaluate_placements(model, anonymous.train, anonymous.test)
    assert [(one.placement, one.shoppers) for one in scores] == [("next", "all"), ("trending", "all")]
    assert evaluate_placements(model, Sessions.of([[1, 2]]), Sessions.of([[2, 1]])) == []


def test_next_is_sliced_by_shopper_and_weighted_by_revenue():
    prices = np.where(np.arange(ITEMS) == 1, 30.0, 10.0)
    split = split_of([*VISITS[:6], ("validation", ANN, [36, 37]), *VISITS[7:]]).valued("revenue", prices)
    found = evaluate(Rising(), split.test.examples(), np.ones(ITEMS, dtype=bool))
    # 22 was only viewed. Item 1 is the one hit, beside 36 and 55 for Ann, and 41 and 59 for Cy.
    assert (found.metrics["examples"], found.metrics["hit@20"]) == pytest.approx((5, 30 / 70))
    assert [found.slices[f"{kind} shoppers"]["hit@20"] for kind in ("new", "returning")] == pytest.approx([0, 30 / 50])
    assert evaluate_placements(Rising(), split.train, split.test)[0].value == pytest.approx(30 / 70)


def test_an_objective_that_the_data_cannot_support_says_what_is_missing():
    prices = np.ones(ITEMS)
    with pytest.raises(ModelError, match="needs prices"):
        SPLIT.valued("revenue", prices * np.nan)
    with pytest.raises(ModelError, match="validation part"):
        SPLIT.valued("purchases", prices)
    only_views = split_of([(part, customer, [-abs(item) for item in items]) for part, customer, items in VISITS])
    with pytest.raises(ModelError, match="the log has none"):
        only_views.valued("purchases", prices)
