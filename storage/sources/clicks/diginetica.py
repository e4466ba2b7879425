"""`source = "diginetica"`: the product views of the CIKM Cup 2016."""

from typing import ClassVar, Literal

from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.clicks.source import ClickLogSource
from windowshop.storage.store.layout import Layout

_VIEWS = "train-item-views.csv"
_CATEGORIES = "product-categories.csv"
_PRODUCTS = "products.csv"
# Headers match in camelCase or snake_case. `timeframe` orders the views of a session; `eventdate` is only a day.
_COLUMNS = {"visit": "sessionId", "visitor": "userId", "item": "itemId", "moment": "eventdate", "step": "timeframe"}
_LOG_PRICE = "try_cast(cell AS DOUBLE)"


class DigineticaSource(ClickLogSource):
    FILES: ClassVar[tuple[str, ...]] = (_VIEWS, _CATEGORIES, _PRODUCTS)

    source: Literal["diginetica"]

    def ingest(self, layout: Layout) -> IngestReport:
        from windowshop.storage.sources.clicks.ingest import click_tables

        files = self.locate(layout)
        with click_tables(self, layout) as tables:
            tables.read_clicks(files[_VIEWS], _COLUMNS)
            if _CATEGORIES in files:
                tables.read_attribute(files[_CATEGORIES], "category", "itemId", "categoryId", "cell")
            if _PRODUCTS in files:
                price = f"2 ** nullif({_LOG_PRICE}, 0)"
                valid = f"coalesce(abs({_LOG_PRICE}) < 64, false)"
                tables.read_attribute(files[_PRODUCTS], "price", "itemId", "pricelog2", price, valid)
            report = tables.write()
        for name, attribute in ((_CATEGORIES, "categories"), (_PRODUCTS, "prices")):
            if name not in files:
                report.notes.append(f"There is no {name} beside the views, so items have no {attribute}.")
        return report

    def protocol_defaults(self) -> dict[str, object]:
        return {"sessions_span_users": True}  # as the published scripts take them
