"""`blend` with a timeline: its features against values worked out by hand, what it learns, and that nothing leaks."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Prefixes, Sessions
from windowshop.models.data.timeline import CART, DAY, PURCHASE, VIEW, Context, Events, Timeline
from windowshop.models.evaluation.metrics import accuracy
from windowshop.models.recommenders import create
from windowshop.models.recommenders.blend.features.of_shoppers import NEVER
from windowshop.models.recommenders.blend.habits import Habits, Profile
from windowshop.models.settings import BlendSettings

ITEMS = 120
SHELF = 10
MINUTE = 60


def sessions_of(visits):
    """Each visit is a customer, its day, and its events as (item, type), a minute apart. Repeats are dropped."""
    rows = []
    sessions = []
    for number, (customer, day, events) in enumerate(visits):
        places = {item: len(rows) + at for at, (item, _) in reversed(list(enumerate(events)))}
        items = sorted(places, key=places.get)
        if len(items) > 1:
            sessions.append({"items": items, "places": [places[item] for item in items], "first_target": 1})
        for at, (item, kind) in enumerate(events):
            time = round((day * DAY + at * MINUTE) * 1e6)
            rows.append({"visit": number, "customer": customer, "item": item, "type": kind, "time": time})
    table = pa.Table.from_pylist(sessions)
    return Sessions.from_arrow(table, Timeline.from_arrow(pa.Table.from_pylist(rows), table))


def regulars(count):
    """Each customer views a shelf, and then buys two of their own three favourites and what goes with the first."""
    random = np.random.default_rng(0)
    favourites = [random.choice(ITEMS, 3, replace=False).tolist() for _ in range(60)]
    visits = []
    for number in range(count):
        customer = int(random.integers(60))
        first, second, _ = random.permutation(favourites[customer]).tolist()
        shelf = int(random.integers(ITEMS // SHELF)) * SHELF
        views = [(shelf + int(item), VIEW) for item in random.choice(SHELF, 2, replace=False)]
        bought = [(item, PURCHASE) for item in (first, (first + 3 * SHELF) % ITEMS, second)]
        visits.append((customer + 1, number / 20, views + bought))
    return sessions_of(visits), favourites


@pytest.fixture(scope="module")
def shop():
    sessions, favourites = regulars(1200)
    catalogue = replace(Catalogue.of([str(item) for item in range(ITEMS)]), categories=1 + np.arange(ITEMS) // SHELF)
    model = create(BlendSettings(width=16, max_epochs=2, shortlist=40, negatives=64), catalogue, repeats=False)
    model.fit(sessions[:1100])
    return model, sessions[1100:], favourites


def test_the_features_of_one_shopper():
    visits = [
        (7, 0, [(1, PURCHASE), (2, VIEW)]),
        (8, 1, [(1, PURCHASE), (3, VIEW)]),
        (7, 10, [(1, PURCHASE)]),
        (7, 20, [(2, VIEW), (3, VIEW), (3, CART), (4, VIEW)]),
    ]
    sessions = sessions_of(visits)
    profile = Profile.of(sessions.past())
    assert profile == Profile((VIEW, CART, PURCHASE), has_customers=True, longest_pause=MINUTE)
    habits = Habits.of(sessions, 5, profile)
    assert habits.columns["repurchase_rate"][1] == pytest.approx(1 / (2 + 1 + 2))
    assert habits.columns["repurchase_interval"][1] == pytest.approx(np.log(11))

    model = create(BlendSettings(width=4, max_epochs=1), Catalogue.of(list("01234")), repeats=True)
    model.fit(sessions)
    candidates = model.generator.generate("next", sessions.examples()[-1:], None)  # just before item 4
    found = dict(
        zip(model.features.names, model.features(candidates)[0, candidates.items[0].argsort()[1:]].T, strict=True)
    )
    expected = {
        "earlier_purchase": np.log([3, 1, 1, 1]),
        "earlier_7d_purchase": np.log1p([0.5 ** (20 / 7) + 0.5 ** (10 / 7), 0, 0, 0]),
        "is_in_cart": [0, 0, 1, 0],
        "freshness_of_view": [0, NEVER - np.log(3), NEVER - np.log(2), 0],
        "days_since_last": np.log([11, 21, 1, 1]),
        "own_interval": np.log([11, 1, 1, 1]),
        "share_of_last_visits": [1, 1 / 3, 0, 0],
        "history_visits": [np.log(3)],
        "session_repeats": [np.log(2)],
        "last_is_cart": [1],
        "minutes_between_last_two": [np.log(2)],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[f"shopper.{name}"], np.broadcast_to(values, 4), atol=2e-3, err_msg=name)


def test_popularity_decays_by_the_clock_and_survives_a_stray_date():
    visits = [(0, 0, [(0, VIEW), (2, VIEW)])] * 30 + [(0, day, [(1, VIEW), (2, VIEW)]) for day in range(1, 11)]
    for stray in [], [(0, 20_000, [(3, VIEW), (2, VIEW)])]:
        sessions = sessions_of(visits + stray)
        columns = Habits.of(sessions, 4, Profile.of(sessions.past())).columns
        assert columns["share_1d"][1] > columns["share_1d"][0] > 0
        assert columns["share_30d"][0] > columns["share_30d"][1]


def test_knowing_the_customer_helps_and_bare_ids_still_work(shop):
    model, later, _ = shop
    examples = later.examples()
    bare = accuracy(model, replace(examples, context=None))["hit@10"]
    assert accuracy(model, examples)["hit@10"] > bare + 0.15
    assert bare > 0.6


def test_a_customer_without_events_gets_their_favourites_and_why(shop):
    model, later, favourites = shop
    openings = later.openings()
    items, _ = model.top_for("for_you", openings, 6)
    customers = later.timeline.customers[later.timeline.visits(later.places[later.offsets[:-1]])]
    assert np.mean([len({*row} & {*favourites[who - 1]}) for row, who in zip(items, customers, strict=True)]) > 2.5
    assert model.reasons(openings[:1], items[:1], "for_you")[0][0][0].kind == "bought_before"


def test_complements_come_from_orders_and_never_from_the_same_shelf(shop):
    model, _, favourites = shop
    bought = sorted({item for own in favourites for item in own})
    items, _ = model.top_for("together", Prefixes.of([[item] for item in bought]), 5)
    assert (items // SHELF != np.array(bought)[:, None] // SHELF).all()
    assert np.mean([(item + 3 * SHELF) % ITEMS in row for item, row in zip(bought, items, strict=True)]) > 0.9


def test_no_later_event_changes_a_score(shop):
    model, later, _ = shop
    for row in range(0, 300, 37):
        example = later.examples()[row : row + 1]
        context = example.context
        events = context.events
        is_later = events.times > context.now[0]
        changed = replace(
            events, items=np.where(is_later, 0, events.items), types=np.where(is_later, CART, events.types)
        )
        assert is_later[context.ends[0]]
        np.testing.assert_array_equal(
            model.score(example), model.score(replace(example, context=replace(context, events=changed)))
        )


def test_a_history_holds_nothing_of_an_overlapping_session_that_came_later():
    long_visit = [(item, VIEW) for item in range(5)]
    sessions = sessions_of([(7, 0, long_visit), (7, 2.5 * MINUTE / DAY, [(8, VIEW), (9, VIEW)])])
    known = sessions.examples()[-1:].context.known()
    assert (known.events.items.tolist(), known.in_session.tolist()) == ([0, 1, 2, 8], [False, False, False, True])


def test_a_shopper_scores_alike_alone_in_a_batch_and_after_saving(shop):
    model, later, _ = shop
    examples = later.examples()[:40]
    restored = create(model.settings, model.catalogue, repeats=False)
    restored.restore(dict(sorted(model.state().items(), reverse=True)))
    together = model.top(examples, 10)[1]
    alone = np.concatenate([restored.top(one, 10)[1] for one in examples.chunks(1)])
    np.testing.assert_allclose(alone, together, atol=1e-3)


def test_every_feature_has_a_name_of_its_own(shop):
    model, later, _ = shop
    asked = {"next": later.examples(), "for_you": later.openings(), "together": later.examples()}
    for task, names in model.ranker_feature_names.items():
        candidates = model.generator.generate(task, asked[task][:3], None)
        assert len(set(names)) == len(names) == model.features(candidates).shape[2]
    assert "shopper.earlier_purchase" in model.ranker_feature_names["next"]


def test_several_visits_that_ended_long_ago_are_a_history_and_one_visit_is_a_session(shop):
    model, _, _ = shop
    items = np.array([3, 4, 5, 6, 3, 4, 5, 6])
    times = np.array([0, MINUTE, DAY, DAY + MINUTE, 0, MINUTE, 2 * MINUTE, 3 * MINUTE])
    starts = np.array([0, 4])
    context = Context(
        Events(items, np.full(8, PURCHASE), times), starts, starts, starts + 4, times[starts], times[starts + 3]
    )
    asked = Prefixes(items, starts, starts + 4, context)
    found, scores = model.top(asked, 10)
    returning = model.top_for("for_you", replace(asked[:1], context=context[:1].as_history()), 10)[1]
    np.testing.assert_allclose(scores, [returning[0], model.top_for("next", asked[1:], 10)[1][0]], atol=1e-4)
    assert not np.isin(found, items).any()


def test_visits_that_are_over_read_neither_themselves_nor_later_ones_in_the_stored_history(shop):
    model, _, _ = shop

    def scores(stored):
        items = np.array([*(item for item, _ in stored), 3, 4])
        times = DAY * np.array([*(day for _, day in stored), 1, 2])
        starts = np.array([len(stored)])
        events = Events(items, np.full(len(items), PURCHASE), times)
        context = Context(events, 0 * starts, starts, starts + 2, times[starts], times[starts + 1])
        return model.top(Prefixes(items, starts, starts + 2, context), 10)[1]

    np.testing.assert_array_equal(scores([(50, 0), (3, 1), (4, 2), (90, 3)]), scores([(50, 0)]))
    assert not np.array_equal(scores([(50, 0)]), scores([]))


def test_a_stray_date_does_not_age_the_histories_of_requests_without_a_time():
    visits = [(7, number / 10, [(1, VIEW), (2, VIEW)]) for number in range(201)]
    for stray, slack in ([], 1e-6), ([(8, 20_000, [(3, VIEW), (2, VIEW)])], 3.1):
        sessions = sessions_of(visits + stray)
        until = Habits.of(sessions, 4, Profile.of(sessions.past())).until
        assert until / DAY == pytest.approx(20 + MINUTE / DAY, abs=slack)


@pytest.mark.parametrize(("orders", "objective"), [(0, "next"), (10, "next"), (10, "purchases")])
def test_a_shop_without_orders_in_its_newest_sessions_is_learned(orders, objective):
    random = np.random.default_rng(0)
    visits = [
        (1 + number % 9, number, [(item, PURCHASE if number < orders else VIEW) for item in random.permutation(20)[:3]])
        for number in range(50)
    ]
    sessions = sessions_of(visits).valued(objective, np.ones(20))
    assert len(sessions.baskets()) == (orders or len(sessions))
    model = create(BlendSettings(width=8, max_epochs=1), Catalogue.of(list(map(str, range(20)))), repeats=False)
    model.fit(sessions)
    items, scores = model.top_for("together", Prefixes.of([[0]]), 30)
    assert sorted(items[np.isfinite(scores)]) == list(range(1, 20))


def test_a_long_cart_gets_no_look_alike_of_its_first_item(shop):
    model, _, _ = shop
    items, _ = model.top_for("together", Prefixes.of([[0, *range(SHELF, 3 * SHELF)]]), ITEMS - 3 * SHELF)
    assert items.min() == 3 * SHELF
