"""What every source offers. Methods import their work when called, so that reading the config stays quick."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import BaseModel, Field

from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.settings import Settings, TimeZone
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.settings import TableSettings

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from windowshop.storage.sessions.summary import SplitReport


class IngestReport(BaseModel):
    """Where every row went. For events, read = accepted + filtered + rejected."""

    events: int
    products: int
    filtered: int = 0  # left out on purpose: by a filter, as a duplicate review, or as a forgotten customer's
    rejected: dict[str, int] = {}  # reason → rows, of all files
    rejected_products: int = 0  # how many of those rows are the catalogue's
    rejected_file: Path | None = None
    unmatched_events: int = 0  # accepted events whose product is not in the catalogue
    unmatched_examples: list[str] = []
    types: dict[str, str] = {}  # the log's own words for "view", "cart" and "purchase"
    notes: list[str] = []  # what was decided or repaired, one sentence each


class Source(Settings, ABC):
    """The keys of a data set's table that say where its data comes from."""

    # Whether the source brings its own split. Its test part is then never trained on.
    is_published_split: ClassVar[bool] = False

    timezone: TimeZone = "UTC"  # of times written without one, and of a session's day
    max_rejected: float = Field(default=0.05, ge=0, le=1)  # a run stops when a table's rejected share passes this

    @abstractmethod
    def fetch(self, layout: Layout) -> list[Path]:
        """Return every raw file, downloading those not on disk. A missing file is a `DataError`."""

    def fetch_once(self, layout: Layout) -> list[Path]:
        """`fetch`, for the steps of one run. A source for which each call is costly remembers the first."""
        return self.fetch(layout)

    @abstractmethod
    def ingest(self, layout: Layout) -> IngestReport:
        """Write the `events` and `products` tables. A failure leaves the earlier ones whole."""

    def split(self, settings: SplitSettings, layout: Layout) -> "SplitReport":
        """Write the `sessions` and `items` tables from what `ingest` wrote."""
        from windowshop.storage.sessions.build import build_sessions

        defaults = self.protocol_defaults()
        return build_sessions(layout, settings, timezone=self.timezone, max_rejected=self.max_rejected, **defaults)

    def watched_files(self, layout: Layout) -> list[Path]:
        """The files whose change calls for a run. This must not download or unpack, so a `fetch` that does needs it."""
        return self.fetch(layout)

    def remote_versions(self, layout: Layout) -> dict[str, str]:
        """For each of `remote_tables`, a value that changes when the table does. This stores nothing."""
        return {}

    @property
    def remote_tables(self) -> Mapping[str, TableSettings]:
        """Those in a bucket or a database, by their key in the config."""
        return {}

    @property
    def has_shop_catalogue(self) -> bool:
        """Whether a catalogue says what is on offer, so that a product which it lacks is never recommended."""
        return False

    def feature_matrices(self, layout: Layout) -> "dict[str, NDArray[np.float32]]":
        """Reduced vectors that come with the data, by modality: (items, width), row for row with `items`."""
        return {}

    def image_folder(self, layout: Layout) -> Path | None:
        """The folder that relative `image` paths start from and cannot leave. None allows URLs only."""
        return None

    @classmethod
    def as_logged(cls) -> dict[str, object]:
        """The keys that switch off what no paper does to its events. They are the defaults of a published protocol."""
        return {}

    def protocol_defaults(self) -> dict[str, object]:
        """The fields of `Protocol` that depend on the data set."""
        return {}


def files_named_after(place: Path, names: Sequence[str]) -> list[Path]:
    """A user's own copies of public files, packed or not: in a folder and one level below it, or beside a file."""
    if place.is_dir():
        found = [path for name in names for depth in ("", "*/") for path in place.glob(f"{depth}*{name}*")]
    else:
        found = [place, *(path for name in names for path in place.parent.glob(f"{name}*"))]
    return sorted(filter(Path.is_file, found))
