"""Marking products as sold out, and as back in stock."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from service import LISTING, eventually, publish, save, serving, status

from windowshop.pipelines.serving import stock

NO_STOCK = {key: cells for key, cells in LISTING.items() if key != "in_stock"}


def mark(client, **query):
    return client.post("/stock", json=query).raise_for_status().json()


def marks(client):
    return client.get("/stock").json()["datasets"]["shop"]


def offered(client, **query):
    return client.post("/recommend", json={"items": ["001"], "k": 60} | query).json()["items"]


def swap(client, folder):
    publish(folder)
    eventually(lambda: status(client)["version"] == folder.name)


@pytest.mark.parametrize("listing", [LISTING, NO_STOCK], ids=["with stock", "without"])
def test_a_mark_holds_at_once_wherever_a_product_could_appear(tmp_path, listing):
    publish(save(tmp_path, "sknn/one", listing=listing))
    queries = [{"placement": placement} for placement in ("next", "similar", "together", "trending")]
    queries += [{"items": [], "user": "c-1"}, {"rules": {"pins": [{"id": "003"}]}}, {"filters": {"max_price": 9}}]

    def appearances():
        batch = client.post("/recommend/batch", json={"sessions": [{"items": ["001"]} | q for q in queries], "k": 60})
        lists = [offered(client, **query) for query in queries] + [one["items"] for one in batch.json()["sessions"]]
        page = client.post("/rerank", json={"page": ["sku-3", "004"]}).json()
        scored = page["scores"][page["items"].index("sku-3")] is not None
        return {scored, "sku-3" in offered(client, filters={"allow": ["sku-3"]}), *("003" in one for one in lists)}

    with serving(tmp_path) as client:
        assert appearances() == {True}
        assert mark(client, sold_out=["sku-3", "gone"])["unknown"] == ["gone"]
        assert appearances() == {False} and "003" in offered(client, filters={"in_stock_only": False})
        mark(client, in_stock=["003"])
        assert appearances() == {True} and marks(client) == {"sold_out": ["gone"], "in_stock": ["003"]}
        for query in {"sold_out": ["003"], "in_stock": ["sku-3"]}, {"sold_out": ["x"], "in_stock": ["x"]}, {"hours": 0}:
            assert client.post("/stock", json=query).status_code == 422


def test_a_mark_outlasts_swaps_and_restarts_until_a_catalogue_agrees(tmp_path):
    agreeing = LISTING | {"in_stock": [True, True, True, False, *LISTING["in_stock"][4:]]}
    publish(save(tmp_path, "spop/one"))

    def available():
        return {"002", "003"}.intersection(offered(client))

    with serving(tmp_path) as client:
        assert available() == {"003"}
        mark(client, sold_out=["003"], in_stock=["002"])
        swap(client, stale := save(tmp_path, "spop/stale"))
        assert available() == {"002"}
    with serving(tmp_path) as client:
        assert available() == {"002"}
        swap(client, save(tmp_path, "spop/agreeing", listing=agreeing))
        eventually(lambda: marks(client) == {"sold_out": [], "in_stock": []})
        assert available() == {"002"}
        swap(client, stale)  # a rollback
        assert available() == {"002"}
        swap(client, save(tmp_path, "spop/restocked"))
        assert available() == {"003"}


def test_marks_expire_are_limited_and_survive_races_and_damage(tmp_path, monkeypatch):
    publish(save(tmp_path, "spop/one"))
    ids = [f"{item:03}" for item in range(3, 30, 3)]
    with serving(tmp_path) as client, ThreadPoolExecutor(4) as pool:
        mark(client, sold_out=["004"], hours=0.2 / 3600)
        eventually(lambda: "004" in offered(client))
        list(pool.map(lambda item: mark(client, sold_out=[item]), ids))
        assert sorted(marks(client)["sold_out"]) == ids and not set(ids).intersection(offered(client))
        monkeypatch.setattr(stock, "MAX_MARKS", len(ids))
        assert "at most 9 marks" in client.post("/stock", json={"sold_out": ["004"]}).json()["detail"]

        (tmp_path / stock.FOLDER / "shop.parquet").write_bytes(b"cut")
        assert not set(ids).intersection(offered(client))
        reply = client.post("/stock", json={"sold_out": ["004"]})
        assert reply.status_code == 503 and "./windowshop.stock/shop.parquet is damaged" in reply.json()["detail"]
