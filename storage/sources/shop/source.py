"""A shop's own exports: an event log and, optionally, a catalogue."""

from pathlib import Path
from typing import Literal

from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.shop.settings import ShopSettings
from windowshop.storage.store.layout import Layout


class FilesSource(ShopSettings):
    source: Literal["files"]

    def fetch(self, layout: Layout) -> list[Path]:
        return [*self.events.files(layout.project), *(self.items.files(layout.project) if self.items else [])]

    def ingest(self, layout: Layout) -> IngestReport:
        # Imported here, so that reading the config loads neither DuckDB nor Arrow.
        from windowshop.storage.sources.shop.ingest import ingest_files

        return ingest_files(self, layout)

    def image_folder(self, layout: Layout) -> Path | None:
        return (self.items or self.events).photo_folder(layout.project)
