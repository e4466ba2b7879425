"""Following a data set's published model."""

import gc
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from windowshop.models.errors import ModelError
from windowshop.models.filters import WHATEVER_THE_STOCK
from windowshop.models.model_folder import FILES, resolve
from windowshop.models.placements.routing import PLACEMENTS
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.serving.messages import Served, Source
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import FAULT, Registry

RETRY_SECONDS = 60  # a load can also fail for a passing cause, such as a lack of memory
MOST_ITEMS_WARMED = 100_000  # `similar` reads every item's vectors, which a larger shop loads only if it asks for that

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Loaded:
    saved: SavedModel
    source: Source
    since: datetime
    stamp: object


class _Failure(NamedTuple):
    stamp: object
    until: float  # when to try it again
    message: str


class Published:
    """`refresh` runs on another thread than the requests. Each of those reads `loaded` once, and keeps what it got."""

    def __init__(self, layout: Layout) -> None:
        self.loaded: Loaded | None = None
        self.error: str | None = None
        self._layout = layout
        self._failed = _Failure(None, 0.0, "")

    def refresh(self) -> None:
        """Take up the published model if it is another than the loaded one, and works."""
        try:
            self._refresh()
            message = None
        except Exception as error:  # whatever a damaged model raises, the old one goes on
            message = _said(error)
        with suppress(OSError):
            message = (self._layout.models / FAULT).read_text(encoding="utf-8")
        if message and (message := message.replace(str(self._layout.project), ".")) != self.error:
            log.warning("%s: %s", self._layout.dataset, message)
        self.error = message

    def status(self) -> Served:
        if (loaded := self.loaded) is None:
            return Served(error=self.error)
        return Served(
            model=loaded.source.model,
            version=loaded.source.version,
            loaded=loaded.since.isoformat(timespec="seconds"),
            items=int(loaded.saved.recommender.catalogue.offered.sum()),
            error=self.error,
        )

    def _refresh(self) -> None:
        registry = Registry(self._layout.models)
        folder = registry.current()
        if self.loaded is None:  # once a model is loaded, that is the one to fall back on
            folder = resolve(registry.folder)
        # A run repairs a damaged version under the same name. A new link to a file is no change.
        stats = [file.stat() for name in FILES if (file := folder / name).exists()]
        stamp = folder, [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats]
        if self.loaded and stamp == self.loaded.stamp:
            return
        if stamp == self._failed.stamp and time.monotonic() < self._failed.until:
            raise ModelError(self._failed.message)
        try:
            saved = SavedModel.load(folder)
            _warm(saved, folder)
        except Exception as error:
            self._failed = _Failure(stamp, time.monotonic() + RETRY_SECONDS, _said(error))
            raise
        source = Source(dataset=self._layout.dataset, model=saved.name, version=folder.name)
        self.error = None
        self.loaded = Loaded(saved, source, datetime.now(UTC), stamp)
        log.info("%s: serving %s, version %s.", source.dataset, source.model, source.version)
        gc.collect()  # the old model, if it has cycles
        pa.default_memory_pool().release_unused()


def _said(error: Exception) -> str:
    return str(error) if isinstance(error, DataError | ModelError | OSError) else repr(error)


def _warm(saved: SavedModel, folder: Path) -> None:
    """Do now what a model does only when first asked, and see that it answers."""
    saved.listing.index()
    model = saved.without_rules()
    popular = model.recommend([], filters=WHATEVER_THE_STOCK)
    for placement in PLACEMENTS:
        if placement != "similar" or len(saved.counts) <= MOST_ITEMS_WARMED:
            saved.recommend(popular[:1], user="", placement=placement)  # any user opens the histories
    for count in 1, len(popular):
        sessions = [[item] for item in popular[:count]]
        if not any(model.recommend_each(sessions, filters=WHATEVER_THE_STOCK, explain=True)):
            raise ModelError(f"{folder} loads, but recommends nothing. `windowshop rollback` serves the one before it.")
