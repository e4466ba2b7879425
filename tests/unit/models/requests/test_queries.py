"""What a request says about a shopper, and how that reaches a model."""

from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from outfitter import IDS, START, saved_in

from windowshop.models import saved_model
from windowshop.models.data.timeline import CART, DAY, OTHER, PURCHASE, UNKNOWN, VIEW
from windowshop.models.errors import ModelError
from windowshop.models.query import Event, Query
from windowshop.models.requests.dialect import Dialect

BERLIN = Dialect("Europe/Berlin", {"Kauf": "purchase", "add": "view"})
MIDNIGHT = datetime(2027, 1, 1, 23, tzinfo=UTC)  # in Berlin
SECONDS = int(MIDNIGHT.timestamp())


@pytest.fixture
def model(tmp_path):
    """It notes the prefixes that it is asked about."""
    model = saved_in(tmp_path, dialect=BERLIN)
    score = model.recommender.score
    model.recommender.score = lambda prefixes: vars(model).update(asked=prefixes) or score(prefixes)
    return model


def test_types_are_read_in_the_logs_own_words_and_the_usual_ones():
    words = {"View": VIEW, "add_to_cart": CART, "BUY": PURCHASE, " kauf": PURCHASE, "add": VIEW, "unknown": UNKNOWN}
    words |= {"remove_from_cart": OTHER, "": UNKNOWN, None: UNKNOWN}
    assert {word: BERLIN.type_number(word) for word in words} == words


@pytest.mark.parametrize(
    "time",
    [
        *("2027-01-01T23:00:00Z", "2027-01-02 00:00:00", "2027-01-02T01:00+02:00", "2027-01-02", str(SECONDS)),
        *(MIDNIGHT, datetime(2027, 1, 2), date(2027, 1, 2), np.datetime64("2027-01-02T00:00", "ns")),
        *(SECONDS, float(SECONDS), SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9),
    ],
)
def test_a_time_means_the_same_in_every_form_in_a_query_and_in_a_table(model, time):
    model.recommend([{"id": "tee0", "time": time}])
    assert model.asked.context.now.tolist() == [SECONDS]
    model.recommend_many(pa.table({"session_id": [1], "item_id": ["tee1"], "time": np.array([time])}))
    assert (model.asked.items.tolist(), model.asked.context.now.tolist()) == ([1], [SECONDS])


@pytest.mark.parametrize("time", ["yesterday", "02/01/2027", -5, float("inf"), 10**400, True, [1]])
def test_a_time_that_is_none_is_refused_without_being_quoted(model, time):
    with pytest.raises(ModelError, match=r"^`time` of a session's event: A time is ISO 8601 .* epoch number\.$"):
        model.recommend([{"id": "tee0", "time": time}])


@pytest.mark.parametrize("session", [{"itms": []}, {"placement": "home"}, {"items": None}, [{"type": "view"}]])
def test_a_malformed_query_is_refused(model, session):
    with pytest.raises(ModelError, match="of a session's"):
        model.recommend(session)


def test_the_context_has_every_event_in_the_order_of_time_and_the_items_are_as_trained(model):
    events = [("tee0", "Kauf", 30), ("gone", "view", 0), ("TEE0", "view", 10), ("tee1", None, 20)]
    found = model.recommend([Event(id=item, type=kind, time=SECONDS + later) for item, kind, later in events])
    context = model.asked.context
    assert (model.asked.entries()[1].tolist(), found.unknown) == ([0, 1], ["gone"])
    assert (context.events.items.tolist(), context.events.types[2:].tolist()) == ([-1, 0, 1, 0], [UNKNOWN, PURCHASE])
    assert (context.opened.tolist(), context.now.tolist()) == ([SECONDS], [SECONDS + 30])


def test_events_stay_in_their_order_if_one_lacks_a_time_and_bare_ids_have_no_context(model):
    model.recommend([{"id": "tee2", "time": SECONDS}, {"id": "tee1", "time": 5}, "tee0"])
    assert model.asked.items.tolist() == [2, 1, 0] and np.isnan(model.asked.context.now).all()
    model.recommend(Query(items=["tee2", "tee1"]))
    assert model.asked.context is None


def test_a_history_ends_where_the_session_starts(model):
    def history(day):
        model.recommend([{"id": "tee0", "time": START + day * DAY}], user=17850)
        _, events, in_session = model.asked.context.known()
        return [IDS[item] for item in events.items[~in_session]]

    assert [history(day) for day in (24, 25, 26)] == [[], ["jeans4", "sock2"], ["jeans4", "sock2", "sock2"]]


def test_each_query_of_a_batch_or_a_table_is_answered_as_if_alone(model, monkeypatch):
    monkeypatch.setattr(saved_model, "CUSTOMERS_PER_CHUNK", 2)
    queries = [{"user": 17850.0}, ["tee0"], Query(items=["tee0"], placement="similar"), {"user": "ann"}, []]
    alone = [model.recommend(query, 3, placement="together", explain=True) for query in queries]
    together = model.recommend_each(queries, 3, placement="together", explain=True)
    assert [(found, vars(found)) for found in together] == [(found, vars(found)) for found in alone]
    assert alone[2] == model.recommend(["tee0"], 3, placement="similar") != alone[1]

    rows = {"session_id": [*"abcdb"], "item_id": [None, "gone", None, None, "tee0"], "event_type": [None] * 5}
    events = pa.table(rows | {"user_id": [17850.0, None, float("nan"), 17850.0, 3.0]})
    table, unknown = model.recommend_many(events, 3, placement="together", explain=True)
    assert (table["item_id"].to_pylist(), unknown) == (alone[0] + alone[1] + alone[4] + alone[0], ["gone"])
    assert table["session_id"].to_pylist() == [*"aaabbbcccddd"]
    assert model.recommend_many(events.slice(0, 0), explain=True)[0].schema == table.schema
    assert model.recommend_each([]) == []
