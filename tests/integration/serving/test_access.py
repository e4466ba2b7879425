"""The API key, origins, request IDs, the log of what was shown, and the metrics."""

import json
import logging
import re

import pytest
from service import KEY, client_of, eventually, metrics, publish, save, serving

from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.serving.shown import ShownLog
from windowshop.pipelines.serving.web.access import Key, Origins
from windowshop.storage.errors import DataError

SITE = "https://shop.example"
USER = "customer-17"
KEYED_REQUESTS = [
    ("POST", "/recommend", {"user": USER}),
    ("POST", "/recommend/batch", {"sessions": [{"items": ["001"]}, {"items": [], "user": USER}]}),
    ("POST", "/rerank", {"page": ["001"], "user": USER}),
    ("POST", "/stock", {"sold_out": ["gone"]}),
    ("GET", "/stock", None),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("access")
    publish(save(project, "spop/one"))
    return project


@pytest.fixture(scope="module")
def stranger(project):
    with serving(project, origins=["HTTPS://Shop.example:443/"]) as keyed, client_of(keyed.base_url.port, {}) as client:
        yield client


@pytest.mark.parametrize(("method", "path", "body"), KEYED_REQUESTS)
def test_naming_a_customer_and_marking_stock_need_the_key(stranger, caplog, method, path, body):
    caplog.set_level(logging.INFO)
    for headers in {}, {"Authorization": f"Bearer {KEY}x"}, {"Authorization": f"Basic {KEY}"}, {"X-API-Key": b"\xff"}:
        reply = stranger.request(method, path, json=body, headers=headers)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        assert reply.headers["x-request-id"] in caplog.text
    assert USER not in caplog.text and KEY not in caplog.text
    for headers in {"Authorization": f"bearer {KEY}"}, {"X-API-Key": KEY, "Authorization": "Basic of-a-proxy"}:
        assert stranger.request(method, path, json=body, headers=headers).status_code == 200


def test_without_a_key_only_anonymous_requests_are_answered(project):
    with serving(project, key="") as client:
        for method, path, body in KEYED_REQUESTS:
            reply = client.request(method, path, json=body, headers={"Authorization": "Bearer"})
            assert reply.status_code == 403 and "Set WINDOWSHOP_API_KEY" in reply.json()["detail"]
        reply = client.post("/recommend", json={"items": ["001"], "user": None}, headers={"Origin": SITE})
        assert reply.status_code == 200 and "access-control-allow-origin" not in reply.headers


def test_settings_that_could_not_work_are_refused(tmp_path):
    with pytest.raises(DataError, match="16 or more") as refusal:
        Key("hunter2")
    assert "hunter2" not in str(refusal.value)
    for origin in "shop.example", f"{SITE}/cart", "https://*.shop.example", "null":
        with pytest.raises(DataError, match="a scheme and a host"):
            Origins([origin])
    with pytest.raises(DataError, match="Choose another --log-shown"):
        ShownLog(tmp_path / "none" / "shown.jsonl")


def test_only_the_named_sites_may_read_answers_and_errors(stranger):
    for origin, expected in (SITE, SITE), (f"{SITE}.test", None):
        asking = stranger.options("/recommend", headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        assert asking.status_code == (200 if expected else 403)
        assert ("Content-Type" in asking.headers.get("access-control-allow-headers", "")) == bool(expected)
        replies = [stranger.post("/recommend", json=body, headers={"Origin": origin}) for body in ({"items": []}, {})]
        for reply in asking, *replies:
            assert (reply.headers.get("access-control-allow-origin"), reply.headers["vary"]) == (expected, "Origin")
    assert dict(Origins(["*"]).headers(b"https://any.example"))[b"access-control-allow-origin"] == b"*"


def test_a_request_keeps_a_sane_id_and_gets_a_new_one_otherwise(stranger):
    def returned(given):
        return stranger.get("/health", headers={"X-Request-ID": given}).headers["x-request-id"]

    assert returned("Root=1-67891233-abcdef") == "Root=1-67891233-abcdef"
    made = {returned(given) for given in ("", "two words", "x" * 129, b"\xe9", '"quoted"')}
    assert len(made) == 5 and all(re.fullmatch("[0-9a-f]{32}", one) for one in made)


def test_a_failure_is_logged_under_its_request_id_and_not_shown(stranger, monkeypatch, caplog):
    monkeypatch.setattr(SavedModel, "recommend", lambda *_, **__: 1 / 0)
    reply = stranger.post("/recommend", json={"items": []}, headers={"X-Request-ID": "r-1"})
    assert reply.status_code == 500 and "division" not in reply.text
    assert "Request r-1" in caplog.text and "ZeroDivisionError" in caplog.text


def test_the_log_holds_what_was_shown_and_nothing_of_the_shopper(project, tmp_path):
    path = tmp_path / "shown.jsonl"
    with serving(project, shown=path) as client:
        alone = client.post("/recommend", json={"items": ["secret", "001"], "user": USER, "k": 2})
        eventually(path.read_text)
        rotated = path.rename(tmp_path / "shown.1")
        batch = client.post("/recommend/batch", json={"sessions": [{"items": []}, {"placement": "trending"}]}).json()
        client.post("/rerank", json={"page": ["003"]})
    assert json.loads(rotated.read_text()) | {"time": ""} == {
        "time": "",
        "request_id": alone.headers["x-request-id"],
        "session": 0,
        "dataset": "shop",
        "model": "spop",
        "version": "one",
        "placement": "next",
        "personal": True,
        "items": alone.json()["items"],
    }
    lines = map(json.loads, path.read_text().splitlines())
    assert [(line["session"], line["placement"], line["items"]) for line in lines] == [
        (0, "next", batch["sessions"][0]["items"]),
        (1, "trending", batch["sessions"][1]["items"]),
        (0, "rerank", ["003"]),
    ]


def test_metrics_count_requests_and_no_request_adds_a_series(stranger):
    before = metrics(stranger)
    stranger.post("/recommend", json={"items": ["gone", "lost"], "filters": {"allow": []}})
    stranger.post("/recommend/batch", json={"sessions": [{"items": ["001"]}] * 3, "placement": "similar"})
    stranger.post("/recommend", json={"items": [], "dataset": "none"})
    stranger.get("/elsewhere")
    after = metrics(stranger)
    assert after.keys() == before.keys() and after["model_info", "shop", "spop", "one"] == 1
    grown = {series: after[series] - before[series] for series in after if after[series] != before[series]}
    assert grown["request_duration_seconds_count", "/recommend"] == 2
    assert {series: count for series, count in grown.items() if series[0].endswith("_total")} == {
        ("requests_total", "/recommend", "200"): 1,
        ("requests_total", "/recommend", "404"): 1,
        ("requests_total", "/recommend/batch", "200"): 1,
        ("requests_total", "/metrics", "200"): 1,
        ("requests_total", "other", "404"): 1,
        ("sessions_total", "shop", "next"): 1,
        ("sessions_total", "shop", "similar"): 3,
        ("empty_answers_total", "shop", "next"): 1,
        ("unknown_items_total", "shop", "next"): 2,
    }
