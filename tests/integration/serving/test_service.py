"""The HTTP service, over real connections."""

import json
import re
import socket
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from service import KEYED, as_json, eventually, publish, save, serving, status

from windowshop.models import load
from windowshop.models.filters import Filters
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.serving import messages, published
from windowshop.pipelines.serving.web import asgi


def connect(client):
    return socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = tmp_path_factory.mktemp("served")
    model = publish(save(project, "sknn/one"))
    with serving(project) as client:
        yield client, model


@pytest.fixture
def calls(monkeypatch):
    """The number of sessions in each call of a model."""
    sizes, recommend_each = [], SavedModel.recommend_each

    def counted(self, sessions, *arguments, **options):
        sizes.append(len(sessions))
        return recommend_each(self, sessions, *arguments, **options)

    monkeypatch.setattr(SavedModel, "recommend_each", counted)
    return sizes


@pytest.mark.parametrize("items", [["001", "gone", "002"], []])
@pytest.mark.parametrize("filters", [{}, {"categories": ["hats"], "min_price": 3, "exclude": ["004"]}])
def test_a_session_gets_what_python_gives(shop, items, filters):
    client, model = shop
    answer = client.post("/recommend", json={"items": items, "k": 5, "filters": filters, "explain": True}).json()
    expected = model.recommend(items, 5, filters=Filters(**filters), explain=True)
    assert len(expected) == 5
    assert answer == {"dataset": "shop", "model": "sknn", "version": "one", **as_json(expected)}


def test_aliases_and_attributes_are_taken_alone_and_in_a_batch(shop):
    client, _ = shop
    filters = {"attributes": {"brand": ["fjell", "Orla"]}, "allow": ["sku-1", "sku-3", "sku-6", "009"]}
    session = {"items": ["sku-1"], "filters": filters}
    alone = client.post("/recommend", json=session).json()
    [batched] = client.post("/recommend/batch", json={"sessions": [session]}).json()["sessions"]
    assert (sorted(alone["items"]), alone["unknown"]) == (["009", "sku-6"], []) and batched.items() <= alone.items()


def test_a_batch_keeps_its_order_and_sessions_that_share_filters_go_together(shop, calls):
    (client, model), random = shop, np.random.default_rng(0)
    kinds = [None, {"max_price": 30}, {"allow": ["000", "011"]}, {"in_stock_only": False}]
    sessions = [
        {"items": [f"{item:03}" for item in random.integers(0, 70, random.integers(4))], "filters": kinds[number % 4]}
        for number in range(300)
    ]
    answer = client.post("/recommend/batch", json={"sessions": sessions, "k": 3}).json()
    assert sum(calls) == 300 and len(calls) <= 60
    expected = [model.recommend(one["items"], 3, filters=Filters(**one["filters"] or {})) for one in sessions]
    assert answer == {"dataset": "shop", "model": "sknn", "version": "one", "sessions": list(map(as_json, expected))}
    messages.BatchAnswer.model_validate(answer)

    query = {"sessions": [{"items": []}, {"items": ["001"]}], "filters": {"allow": ["003"]}, "explain": True}
    first, second = client.post("/recommend/batch", json=query).json()["sessions"]
    assert (first["items"], second["items"], first["reasons"][0][0]["kind"]) == (["003"], ["003"], "popular")
    assert client.post("/recommend/batch", json={"sessions": []}).json()["sessions"] == []


def test_a_long_batch_lets_others_through_and_stops_when_its_client_leaves(shop, calls, monkeypatch):
    client, recommend_each = shop[0], SavedModel.recommend_each
    monkeypatch.setattr(SavedModel, "recommend_each", lambda *a, **k: time.sleep(0.03) or recommend_each(*a, **k))
    body = json.dumps({"sessions": [{"items": ["001"]}] * messages.MAX_SESSIONS}).encode()
    with connect(client) as connection:
        connection.sendall(
            b"POST /recommend/batch HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )
        eventually(lambda: calls)
        assert client.get("/health").status_code == client.post("/recommend", json={"items": []}).status_code == 200
        assert sum(calls) < messages.MAX_SESSIONS
    # Batches take turns, so one that had gone on would add a call between those of this one.
    client.get("/health")
    client.post("/recommend/batch", json={"sessions": [{"items": []}]})
    calls.clear()
    client.post("/recommend/batch", json={"sessions": [{"items": []}] * 30})
    assert sum(calls) == 30


HUGE = "x" * 500_000
MALFORMED = {
    "empty": (b"", "Invalid JSON"),
    "cut short": (b'{"items": ["001"', "Invalid JSON"),
    "not UTF-8": (b'{"items": ["\xff"]}', "Invalid JSON"),
    "half a surrogate": (b'{"items": ["\\ud800"]}', "Invalid JSON"),
    "deep": (b'{"items": ' + b"[" * 500_000 + b"]" * 500_000 + b"}", "recursion limit"),
    "NaN": (b'{"items": [], "filters": {"min_price": NaN}}', "filters.min_price: .* finite"),
    "overflow": (b'{"items": [], "filters": {"min_price": 1e999}}', "finite"),
    "endless digits": (b'{"items": [], "k": ' + b"9" * 500_000 + b"}", "out of range"),
    "a list": ([], "object"),
    "no items": ({}, "items: This key is required"),
    "integer IDs": ({"items": [1] * 1000}, "items.0: .* in quotes"),
    "integer IDs in a filter": ({"items": [], "filters": {"exclude": [1] * 300_000}}, "filters.exclude.0: .* quotes"),
    "text for a list": ({"items": HUGE}, "items: .* array"),
    "too many items": ({"items": ["001"] * 1001}, "at most 1000"),
    "k of 0": ({"items": [], "k": 0}, "k: .* 1"),
    "k too large": ({"items": [], "k": 1001}, "k: .* 1000"),
    "k of true": ({"items": [], "k": True}, "k: .* integer"),
    "unknown key": ({"items": [], HUGE: HUGE}, "This key is unknown"),
    "unknown keys": ({"items": []} | dict.fromkeys(map(str, range(5000)), 0), "many unknown keys"),
    "unknown category": ({"items": [], "filters": {"categories": [HUGE]}}, "No item has the category"),
    "text for values": ({"items": [], "filters": {"attributes": {HUGE: "Acme"}}}, "filters.attributes.x+: .* array"),
    "unknown attribute": ({"sessions": [{"items": [], "filters": {"attributes": {"Size": []}}}]}, "knows 'brand'"),
    "an event without an ID": ({"items": ["001", {"type": "cart"}]}, "items.1.id: This key is required"),
    "an unreadable time": ({"items": [{"id": "001", "time": HUGE}]}, "items.0.time: A time is"),
    "a number for a user": ({"user": 17}, "user: .* in quotes"),
    "unknown placement": ({"items": [], "placement": HUGE}, "placement: .*'together'"),
    "too many rules": ({"items": [], "rules": {"pins": [{"id": "001"}] * 101}}, "rules.pins: .* at most 100"),
    "too long a page": ({"page": ["001"] * 1001}, "page: .* at most 1000"),
    "a late rule": ({"sessions": [{"items": []}, {"items": [], "rules": {"caps": [{"per": "x", "max": 1}]}}]}, "'x'"),
    "crossed prices": ({"items": [], "filters": {"min_price": 2, "max_price": 1}}, "above the highest"),
    "too many sessions": ({"sessions": [{"items": []}] * 10_001, "k": 1}, "at most 10000"),
    "too large an answer": ({"sessions": [{"items": []}] * 201, "k": 1000}, "at most 200,000"),
    "filters twice": ({"sessions": [{"items": [], "filters": {}}], "filters": {}}, "not to both"),
    "a late filter": ({"sessions": [{"items": []}, {"items": [], "filters": {"categories": ["x"]}}]}, "category"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_request_gets_a_short_message_and_never_reaches_the_model(shop, calls, name):
    body, message = MALFORMED[name]
    keys = body if isinstance(body, dict) else ()
    path = "/recommend/batch" if "sessions" in keys else "/rerank" if "page" in keys else "/recommend"
    reply = shop[0].post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == 422 and len(reply.content) < 200
    assert re.search(message, reply.json()["detail"]), reply.text
    assert calls == ([1] if name == "unknown category" else [])


def test_a_body_may_reach_its_limit_whole_or_in_chunks(shop):
    for extra, expected in (0, 200), (1, 413):
        body = b'{"items": []}'.ljust(asgi.MAX_BODY_BYTES + extra)
        for content in body, iter([body[:5], body[5:]]):
            assert shop[0].post("/recommend", content=content).status_code == expected


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b" " * (asgi.MAX_BODY_BYTES + 1), b"413"),
        (b"Cookie: " + b"x" * asgi.MAX_HEADER_BYTES, b"400"),
        (b"Content-Length: 9\r\n\r\n{", b"408"),
    ],
    ids=["announced", "chunked", "headers", "stalled"],
)
def test_an_unfinished_request_past_a_limit_is_answered_without_waiting_for_its_end(shop, monkeypatch, start, expected):
    if expected == b"408":
        monkeypatch.setattr(asgi, "MAX_BODY_SECONDS", 0.05)
    with connect(shop[0]) as connection:
        connection.sendall(b"POST /recommend HTTP/1.1\r\nHost: x\r\n" + start)
        assert connection.recv(4096).split()[1] == expected


def test_a_client_that_asks_for_http_2_is_told_what_to_change(shop):
    reply = shop[0].post("/recommend", json={"items": []}, headers={"Connection": "Upgrade", "Upgrade": "h2c"})
    assert reply.status_code == 422 and "HTTP/1.1" in reply.json()["detail"]


def test_the_description_is_whole_and_no_page_needs_another_host(shop):
    reply = shop[0].get("/openapi.json")
    paths, schemas = reply.json()["paths"], reply.json()["components"]["schemas"]
    assert set(paths) == {"/recommend", "/recommend/batch", "/rerank", "/stock", "/health", "/version", "/metrics"}
    assert set(re.findall(r"#/components/schemas/([\w-]+)", reply.text)) == set(schemas)
    assert set(schemas["Filters"]["properties"]) == set(Filters.model_fields)
    assert "uniqueItems" not in reply.text
    assert schemas["SessionQuery"]["properties"]["items"]["maxItems"] == messages.MAX_ITEMS
    assert shop[0].get("/docs").status_code == shop[0].get("/redoc").status_code == 404


def test_generated_requests_get_the_answers_that_the_description_promises(tmp_path):
    publish(save(tmp_path, "spop/one"))
    # No schema can say which data sets, categories and attributes exist, so valid requests may be refused.
    options = "--exclude-checks positive_data_acceptance --phases fuzzing --max-examples 10 --seed 1 --no-color"
    with serving(tmp_path) as client:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json", *options.split()]
        command += ["--suppress-health-check", "too_slow"]  # it goes by the clock, so a busy machine would fail it
        command += ["--header", f"Authorization: {KEYED['Authorization']}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "Tested: 8" in result.stdout, result.stdout


def test_it_waits_for_a_first_model_and_serves_each_data_set_its_own(tmp_path):
    with serving(tmp_path, "shop", "other") as client:

        def ask(**keys):
            return client.post("/recommend", json={"items": ["001"], **keys})

        assert client.get("/health").status_code == ask(dataset="shop").status_code == 503
        assert "windowshop run" in ask(dataset="shop").json()["detail"]
        publish(save(tmp_path, "spop/one", listing={}))
        eventually(lambda: client.get("/health").status_code == 200)
        assert client.get("/health").json() == {"status": "ok", "waiting": ["other"]}
        assert [ask(dataset=name).status_code for name in ("shop", "other", HUGE, None)] == [200, 503, 404, 422]
        assert "items.price" in ask(dataset="shop", filters={"max_price": 5}).json()["detail"]
        publish(save(tmp_path, "sknn/two", "other"))
        eventually(lambda: ask(dataset="other").status_code == 200)
        assert [ask(dataset=name).json()["model"] for name in ("shop", "other")] == ["spop", "sknn"]


def test_no_request_is_lost_or_held_up_across_a_swap_and_the_old_model_is_freed(tmp_path, monkeypatch):
    expected = {"one": publish(save(tmp_path, "spop/one")).recommend(["031"])}
    warm, warming, go, loaded = published._warm, threading.Event(), threading.Event(), []

    def held(saved, folder):
        loaded.append(weakref.ref(saved.recommender))
        if folder.name == "two":
            warming.set()
            go.wait(60)
        warm(saved, folder)

    def ask(client):
        answers = []
        while not answers or answers[-1]["version"] != "two":
            answers.append(client.post("/recommend", json={"items": ["031"]}).raise_for_status().json())
        return answers

    monkeypatch.setattr(published, "_warm", held)
    with serving(tmp_path) as client, ThreadPoolExecutor(3) as pool:
        assert status(client)["version"] == "one"
        asking = [pool.submit(ask, client) for _ in range(3)]
        expected["two"] = publish(save(tmp_path, "sknn/two")).recommend(["031"])
        assert warming.wait(60)
        meanwhile = client.post("/recommend", json={"items": ["031"]}).json()
        go.set()
        assert meanwhile["version"] == "one" and expected["one"] != expected["two"]
        assert all(answer["items"] == expected[answer["version"]] for one in asking for answer in one.result())
        eventually(lambda: loaded[0]() is None)
    assert len(loaded) == 2


def test_a_damaged_model_is_reported_and_the_old_one_serves_until_it_is_repaired(tmp_path):
    first, second = save(tmp_path, "spop/one"), save(tmp_path, "spop/two")
    publish(first)
    with serving(tmp_path) as client:

        def reports(words):
            eventually(lambda: words in (status(client)["error"] or ""))
            assert client.post("/recommend", json={"items": ["001"]}).json()["version"] == "one"
            assert client.get("/health").status_code == 200 and str(tmp_path) not in status(client)["error"]

        assert status(client) | {"loaded": ""} == {
            "model": "spop",
            "version": "one",
            "loaded": "",
            "items": 60,
            "error": None,
        }
        (second / "weights.safetensors").write_bytes(b"cut")
        publish(second)
        reports("spop/two is not a whole saved model")
        silent = load(first)
        silent.recommender.popularity = silent.recommender.popularity * np.nan
        silent.save(second)
        reports("recommends nothing")
        (second.parents[1] / "current.json").write_text("{")
        reports("current.json is damaged")
        publish(second)
        reports("recommends nothing")
        publish(first)
        eventually(lambda: status(client)["error"] is None)
        publish(second)
        reports("recommends nothing")
        save(tmp_path, "spop/two")
        eventually(lambda: status(client)["version"] == "two")
        assert status(client)["error"] is None
