"""A shop's own exports: an event log and, optionally, a catalogue."""

from pathlib import Path
from typing import Literal

from pydantic import model_validator

from windowshop.storage.sources.base import IngestReport, Source
from windowshop.storage.sources.shop.settings import EventsFile, ItemsFile
from windowshop.storage.store.layout import Layout


class FilesSource(Source):
    source: Literal["files"]
    events: EventsFile
    items: ItemsFile | None = None

    @model_validator(mode="after")
    def _described_once(self) -> "FilesSource":
        if self.items and (self.events.descriptive_columns or self.events.image_folder):
            raise ValueError("with a catalogue, `text`, `category` and `image` belong in `items`, not in `events`")
        return self

    def fetch(self, layout: Layout) -> list[Path]:
        return [*self.events.files(layout.project), *(self.items.files(layout.project) if self.items else [])]

    def ingest(self, layout: Layout) -> IngestReport:
        # Imported here, so that reading the config loads neither DuckDB nor Arrow.
        from windowshop.storage.sources.shop.ingest import ingest_files

        return ingest_files(self.events, self.items, layout, self.timezone, self.max_rejected)

    @property
    def has_shop_catalogue(self) -> bool:
        return self.items is not None

    def image_folder(self, layout: Layout) -> Path | None:
        return (self.items or self.events).photo_folder(layout.project)

    def protocol_defaults(self) -> dict[str, object]:
        return {"products_from_events": self.items is None}
