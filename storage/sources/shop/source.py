"""A shop's own tables: an event log and, optionally, a catalogue. Each is in files, a bucket or a database."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import PrivateAttr, model_validator

from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.shop.settings import ShopSettings, ShopTable
from windowshop.storage.store.layout import Layout

if TYPE_CHECKING:
    from windowshop.storage.remote.copies import LocalCopy

_PHOTO_ADVICE = (
    "Photos are read from http or https URLs, or from this machine. "
    'Make `image` a template such as "https://cdn.example.com/{photo}", or set `image_folder` to a local copy'
)


class FilesSource(ShopSettings):
    """The methods import their work when called, so that reading the config loads neither DuckDB nor Arrow."""

    source: Literal["files"]
    # The versions of the copies that this object has fetched. Each run reads the config anew, and so fetches once.
    _fetched: dict[str, str] | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _photos_are_in_no_bucket(self) -> Self:
        if "://" in self._named_photo_folder:
            raise ValueError(f"the photos' folder cannot be a URL. {_PHOTO_ADVICE}")
        return self

    def fetch(self, layout: Layout) -> list[Path]:
        self._fetched = None
        return self.fetch_once(layout)

    def fetch_once(self, layout: Layout) -> list[Path]:
        tables = self._local(layout)._tables.values()
        return [file for table in tables for file in table.files(layout.project)]

    def watched_files(self, layout: Layout) -> list[Path]:
        tables = [table for table in self._tables.values() if not table.is_remote]
        return [file for table in tables for file in table.files(layout.project)]

    def remote_versions(self, layout: Layout) -> dict[str, str]:
        return self._fetched or {copy.name: copy.remote_version() for copy in self._copies(layout)}

    @property
    def remote_tables(self) -> dict[str, ShopTable]:
        return {name: table for name, table in self._tables.items() if table.is_remote}

    def ingest(self, layout: Layout) -> IngestReport:
        from windowshop.storage.images.crawl import is_url
        from windowshop.storage.sources.shop.ingest import ingest_files
        from windowshop.storage.store.disk import read_table

        report = ingest_files(self._local(layout), layout)
        if self._described.image and self.image_folder(layout) is None:
            photos = read_table(layout.table("products"), ["image"])["image"].drop_null().to_pylist()
            if paths := sum(not is_url(photo) for photo in photos):
                report.notes.append(f"Photos that are named by a path ({paths:,}) count as missing. {_PHOTO_ADVICE}.")
        return report

    def image_folder(self, layout: Layout) -> Path | None:
        if self._described.is_remote and not self._named_photo_folder:
            return None
        return self._described.photo_folder(layout.project)

    @property
    def _tables(self) -> dict[str, ShopTable]:
        return {"events": self.events} | ({"items": self.items} if self.items else {})

    @property
    def _described(self) -> ShopTable:
        return self.items or self.events

    @property
    def _named_photo_folder(self) -> str:
        template = self._described.template
        return (self._described.image_folder or "") + ((template.folder if template else None) or "")

    def _copies(self, layout: Layout) -> "list[LocalCopy]":
        from windowshop.storage.remote.copies import LocalCopy

        return [LocalCopy(name, table, layout) for name, table in self.remote_tables.items()]

    def _local(self, layout: Layout) -> Self:
        """The same settings, with the paths of local copies."""
        copies = self._copies(layout)
        if copies and not (self._fetched and all(copy.folder.exists() for copy in copies)):
            self._fetched = {copy.name: copy.update() for copy in copies}
        places = {copy.name: {"path": str(copy.pattern), "database": None, "query": None} for copy in copies}
        tables = {name: self._tables[name].model_copy(update=place) for name, place in places.items()}
        return self.model_copy(update=tables)
