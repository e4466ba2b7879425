"""What every source offers."""

from abc import ABC, abstractmethod
from pathlib import Path

from pydantic import BaseModel, Field

from windowshop.storage.settings import Settings
from windowshop.storage.store.layout import Layout


class IngestReport(BaseModel):
    """Where every row went. For events, read = accepted + filtered + rejected."""

    events: int
    products: int
    filtered: int = 0  # left out on purpose: by a filter in the config, or as a duplicate review
    rejected: dict[str, int] = {}  # reason → rows, of all files
    rejected_file: Path | None = None
    unmatched_events: int = 0  # accepted events whose product is not in the catalogue
    unmatched_examples: list[str] = []
    notes: list[str] = []  # what was decided or repaired, one sentence each


class Source(Settings, ABC):
    """The keys of a data set's table that say where its data comes from."""

    timezone: str = "UTC"  # of times written without one, and of a session's day
    max_rejected: float = Field(default=0.05, ge=0, le=1)  # a run stops when a file's rejected share passes this

    @abstractmethod
    def fetch(self, layout: Layout) -> list[Path]:
        """Return every raw file, downloading those not on disk. A missing file is a `DataError`."""

    @abstractmethod
    def ingest(self, layout: Layout) -> IngestReport:
        """Write the `events` and `products` tables. A failure leaves the earlier ones whole."""

    def image_folder(self, layout: Layout) -> Path | None:
        """The folder that relative `image` paths start from and cannot leave. None allows URLs only."""
        return None

    def protocol_defaults(self) -> dict[str, object]:
        """The fields of `Protocol` that depend on the data set."""
        return {}
