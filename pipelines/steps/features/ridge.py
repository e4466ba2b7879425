"""The regression behind "ridge" pseudo-images. It stays as it was fitted, so a changed text moves one vector."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Floats
from windowshop.models.encoders.ridge import FOLDS, CrossFit
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.caching import TOWER_TEXTS
from windowshop.pipelines.steps.features.tower import TowerTexts
from windowshop.pipelines.steps.graph import VECTORS
from windowshop.pipelines.steps.metadata import RidgeMetadata
from windowshop.pipelines.steps.tables import read_by_item, read_items
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_table
from windowshop.storage.store.step_cache import Cached, StepCache

TABLE = "ridge"
TRAINING_ITEMS = "teachers"  # the stored name of its column with the IDs in each fold
FEW_ITEMS = 640  # a fit on fewer, as after a crawl that mostly failed, gives way to one on twice as many


def forget_ridge(data: Dataset) -> None:
    """Have the next run fit the regression on the catalogue as it is then."""
    _cache(data).forget()


def _cache(data: Dataset) -> StepCache[RidgeMetadata]:
    return StepCache(data.layout.metadata(TABLE), RidgeMetadata, [data.layout.table(TABLE)])


class FrozenRidge:
    """From the text tower's vectors if there is one, or else the text encoder's. Call `ensure` first."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._items = read_items(data, "item_id", "known")
        self._texts = read_by_item(data, "text_vectors", "key")["key"].to_pylist()
        # Items with the same text share a fold, so none is predicted from its twin's photo.
        self._folds = np.array([int(key or "0", 16) % FOLDS for key in self._texts])
        photos = read_by_item(data, "image_vectors", "key")["key"].is_valid().to_numpy()
        self._training_items = np.array(list(map(bool, self._texts))) & photos & self._items["known"].to_numpy()

    @cached_property
    def source(self) -> str | None:
        """The name of the cache with the vectors that it reads."""
        return self._tower.cache.folder.name if self._tower else VECTORS["text"].metadata(self._data.layout).cache

    def ensure(self) -> Cached[RidgeMetadata] | None:
        """Fit it, unless that was done for the same encoders and split settings. None with too few items to learn."""
        if len(np.unique(self._folds[self._training_items])) < 2:
            return None
        cache = _cache(self._data)
        with suppress(DataError):  # there is no earlier fit
            fitted_on = cache.metadata().items
            if fitted_on < FEW_ITEMS and self._training_items.sum() >= 2 * fitted_on:
                cache.forget()
        encoders = [self.source, VECTORS["image"].metadata(self._data.layout).cache]
        return cache.get((encoders, self._data.split.model_dump(), *VECTORS["pseudo_image"].recipe), self._fit)

    @property
    def tower_seconds(self) -> float:
        return (self._tower and self._tower.cache.seconds(self._tower.keys)) or 0

    @cached_property
    def keys(self) -> list[str | None]:
        """Each item's fold and text. One that was fitted on keeps its fold under a new text, or it would leak."""
        by_fold = self._stored(TRAINING_ITEMS)[TRAINING_ITEMS].to_pylist()
        fold_of = {item: fold for fold, items in enumerate(by_fold) for item in items}
        rows = zip(self._items["item_id"].to_pylist(), self._folds.tolist(), self._texts, strict=True)
        return [text and f"{fold_of.get(item, fold)}:{text}" for item, fold, text in rows]

    def predict(self, keys: Sequence[str]) -> Floats:
        texts = self._text_vectors[[self._rows[key] for key in keys]]
        return self._regression.predict(texts, np.array([int(key.partition(":")[0]) for key in keys]))

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {key: row for row, key in enumerate(self.keys)}

    @cached_property
    def _text_vectors(self) -> Floats:
        return self._tower.read() if self._tower else self._vectors("text_vectors")

    @cached_property
    def _tower(self) -> TowerTexts | None:
        if not self._data.features.joint:
            return None
        return TowerTexts(self._data, TOWER_TEXTS, read_items(self._data, "text")["text"].to_pylist())

    @cached_property
    def _regression(self) -> CrossFit:
        stored = self._stored("weights", "intercepts")
        weights, intercepts = (Vectors.from_arrow(column).values for column in stored.columns)
        return CrossFit(weights.reshape(FOLDS, -1, intercepts.shape[1]), intercepts)

    def _stored(self, *columns: str) -> pa.Table:
        return read_table(self._data.layout.table(TABLE), columns)

    def _vectors(self, name: str) -> Floats:
        return Vectors.from_arrow(read_by_item(self._data, name, "vector")["vector"]).values

    def _fit(self) -> RidgeMetadata:
        rows = self._training_items
        started = time.monotonic()
        folds = np.where(rows, self._folds, -1)
        fitted = CrossFit.fit(self._text_vectors, self._vectors("image_vectors"), folds, same_space=bool(self._tower))
        every = np.ones(FOLDS, dtype=bool)
        columns = {
            "weights": Vectors(fitted.weights.reshape(FOLDS, -1), every).to_arrow(),
            "intercepts": Vectors(fitted.intercepts, every).to_arrow(),
            TRAINING_ITEMS: [
                self._items["item_id"].filter(rows & (self._folds == f)).to_pylist() for f in range(FOLDS)
            ],
        }
        write_table(pa.table(columns), self._data.layout.table(TABLE))
        return RidgeMetadata(items=int(rows.sum()), seconds=time.monotonic() - started)
