"""`source = "yoochoose"`: the clicks of the RecSys Challenge 2015."""

from typing import ClassVar, Literal

from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.clicks.source import ClickLogSource
from windowshop.storage.store.layout import Layout

_CLICKS = "yoochoose-clicks.dat"
# The file has no header. Its category is that of the click (an offer, a brand or a department), so it is not read.
_HEADER = ("session_id", "timestamp", "item_id", "category")


class YoochooseSource(ClickLogSource):
    FILES: ClassVar[tuple[str, ...]] = (_CLICKS,)

    source: Literal["yoochoose"]
    fraction: Literal["full", "1/4", "1/64"] = "full"

    def ingest(self, layout: Layout) -> IngestReport:
        from windowshop.storage.sources.clicks.ingest import click_tables

        path = self.locate(layout)[_CLICKS]
        with click_tables(self, layout) as tables:
            tables.read_clicks(path, {"visit": "session_id", "item": "item_id", "moment": "timestamp"}, _HEADER)
            return tables.write()

    def protocol_defaults(self) -> dict[str, object]:
        # The fraction is taken when splitting, because the published filters count items in the whole log.
        return {"test_days": 1, "recent": {"full": 1, "1/4": 4, "1/64": 64}[self.fraction]}
