"""Following a data set's published model."""

import gc
import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from windowshop.models.errors import ModelError
from windowshop.models.filters import WHATEVER_THE_STOCK
from windowshop.models.model_folder import FILES, resolve
from windowshop.models.placements.routing import PLACEMENTS
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.serving.messages import Served, Source
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry

RETRY_SECONDS = 60  # a load can also fail for a passing cause, such as a lack of memory

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Loaded:
    saved: SavedModel
    source: Source
    since: datetime
    stamp: object


class Published:
    """`refresh` runs on another thread than the requests. Each of those reads `loaded` once, and keeps what it got."""

    def __init__(self, layout: Layout) -> None:
        self.loaded: Loaded | None = None
        self.error: str | None = None
        self._layout = layout
        self._failed: tuple[object, float] = None, 0.0  # the stamp, and when to try it again

    def refresh(self) -> None:
        """Take up the published model if it is another than the loaded one, and works."""
        try:
            self._refresh()
        except Exception as error:  # whatever a damaged model raises, the old one goes on
            message = str(error) if isinstance(error, DataError | ModelError | OSError) else repr(error)
            if (message := message.replace(str(self._layout.project), ".")) != self.error:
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
        failed = self._failed
        self._failed = (None, 0.0)
        registry = Registry(self._layout.models)
        folder = registry.current()
        if self.loaded is None:  # once a model is loaded, that is the one to fall back on
            folder = resolve(registry.folder)
        # A run repairs a damaged version under the same name.
        stamp = folder, [file.stat().st_ctime_ns for name in FILES if (file := folder / name).exists()]
        if self.loaded and stamp == self.loaded.stamp:
            self.error = None
        elif stamp == failed[0] and time.monotonic() < failed[1]:
            self._failed = failed
        else:
            self._failed = stamp, time.monotonic() + RETRY_SECONDS
            saved = SavedModel.load(folder)
            _warm(saved, folder)
            source = Source(dataset=self._layout.dataset, model=saved.name, version=folder.name)
            self.loaded = Loaded(saved, source, datetime.now(UTC), stamp)
            self.error = None
            self._failed = None, 0.0
            log.info("%s: serving %s, version %s.", source.dataset, source.model, source.version)
            gc.collect()  # the old model, if it has cycles


def _warm(saved: SavedModel, folder: Path) -> None:
    """Do now what a model does only when first asked, and see that it answers."""
    saved.listing.index()
    model = saved.without_rules()
    popular = model.recommend([], filters=WHATEVER_THE_STOCK)
    for placement in PLACEMENTS:
        saved.recommend(popular[:1], user="", placement=placement)  # any user opens the histories
    for count in 1, len(popular):
        sessions = [[item] for item in popular[:count]]
        if not any(model.recommend_each(sessions, filters=WHATEVER_THE_STOCK, explain=True)):
            raise ModelError(f"{folder} loads, but recommends nothing. `windowshop rollback` serves the one before it.")
