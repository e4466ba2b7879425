"""A new kind of source is one file in `storage/sources/`."""

import sys

import pytest
from split_data import read_sessions

from windowshop.storage import sources
from windowshop.storage.sessions.protocols import SplitSettings

BASKETS = '''
from datetime import datetime, timedelta
from typing import Literal

import pyarrow as pa

from windowshop.storage.schemas import EVENTS, PRODUCTS
from windowshop.storage.sources.base import IngestReport, Source
from windowshop.storage.store.disk import write_table


class BasketsSource(Source):
    """A text file with one basket on each line, oldest first."""

    source: Literal["baskets"]
    path: str

    def fetch(self, layout):
        return [layout.project / self.path]

    def ingest(self, layout):
        (path,) = self.fetch(layout)
        events = [
            {"session": str(line), "item_id": item, "time": datetime(2024, 1, 1) + timedelta(line), "sequence": step}
            for line, basket in enumerate(path.read_text().splitlines())
            for step, item in enumerate(basket.split())
        ]
        products = [{"item_id": item, "listed": False} for item in sorted({event["item_id"] for event in events})]
        write_table(pa.Table.from_pylist(events, EVENTS), layout.table("events"))
        write_table(pa.Table.from_pylist(products, PRODUCTS), layout.table("products"))
        return IngestReport(events=len(events), products=len(products))
'''


@pytest.fixture
def baskets_module(shop, monkeypatch):
    module = shop.write("more_sources/baskets.py", BASKETS)
    monkeypatch.setattr(sources, "__path__", [*sources.__path__, str(module.parent)])
    sources.source_kinds.cache_clear()
    yield
    sources.source_kinds.cache_clear()
    sys.modules.pop(f"{sources.__name__}.baskets", None)
    vars(sources).pop("baskets", None)


def test_a_module_among_the_sources_is_found_and_ingests_and_splits(shop, baskets_module):
    shop.write("baskets.txt", "tea cup\ncup pot tea\npot cup\n")
    source = sources.source_kinds()["baskets"](source="baskets", path="baskets.txt")
    ingested = source.ingest(shop.layout)
    split = source.split(SplitSettings(), shop.layout)
    assert (ingested.events, ingested.products) == (7, 3)
    assert split.parts == {"train": 1, "validation": 1, "test": 1}
    assert read_sessions(shop.layout) == [["tea", "cup"], ["cup", "pot", "tea"], ["pot", "cup"]]
    assert source.watched_files(shop.layout) == [shop.project / "baskets.txt"]
