"""The regression behind "ridge" pseudo-images. It stays as it was fitted, so a changed text moves one vector."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Vectors
from windowshop.models.data.sessions import Floats
from windowshop.models.encoders.ridge import FOLDS, CrossFit
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.ingest import read_by_item, read_items
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_table
from windowshop.storage.store.step_cache import Memo, recall, remember

STEP = "ridge"
FEW_ITEMS = 640  # a fit on fewer, as after a crawl that mostly failed, gives way to one on twice as many


def forget_ridge(data: Dataset) -> None:
    """Have the next run fit the regression on the catalogue as it is then."""
    data.layout.report(STEP).unlink(missing_ok=True)


class FrozenRidge:
    """Call `ensure` before asking for keys or predictions."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._items = read_items(data, "item_id", "known")
        self._texts = read_by_item(data, "text_vectors", "key")["key"].to_pylist()
        # Items with the same text share a fold, so none is predicted from its twin's photo.
        self._folds = np.array([int(key or "0", 16) % FOLDS for key in self._texts])
        photos = read_by_item(data, "image_vectors", "key")["key"].is_valid().to_numpy()
        self._teachers = np.array(list(map(bool, self._texts))) & photos & self._items["known"].to_numpy()

    def ensure(self) -> Memo | None:
        """Fit it, unless that was done for the same encoders and split settings. None with too few items to learn."""
        if len(np.unique(self._folds[self._teachers])) < 2:
            return None
        with suppress(DataError, KeyError):  # there is no earlier fit
            taught = recall(self._data.layout, STEP)["items"]
            if taught < FEW_ITEMS and self._teachers.sum() >= 2 * taught:
                forget_ridge(self._data)
        encoders = [recall(self._data.layout, name)["cache"] for name in ("text_vectors", "image_vectors")]
        return remember(self._data.layout, STEP, [STEP], (encoders, self._data.split.model_dump()), self._fit)

    @cached_property
    def keys(self) -> list[str | None]:
        """Each item's fold and text. One that taught the fit keeps its fold under a new text, or it would leak."""
        taught = self._stored("teachers")["teachers"].to_pylist()
        fold_of = {item: fold for fold, items in enumerate(taught) for item in items}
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
        return self._vectors("text_vectors")

    @cached_property
    def _regression(self) -> CrossFit:
        stored = self._stored("weights", "intercepts")
        weights, intercepts = (Vectors.from_arrow(column).values for column in stored.columns)
        return CrossFit(weights.reshape(FOLDS, -1, intercepts.shape[1]), intercepts)

    def _stored(self, *columns: str) -> pa.Table:
        return read_table(self._data.layout.table(STEP), columns)

    def _vectors(self, name: str) -> Floats:
        return Vectors.from_arrow(read_by_item(self._data, name, "vector")["vector"]).values

    def _fit(self) -> dict[str, Any]:
        rows, started = self._teachers, time.monotonic()
        fitted = CrossFit.fit(self._text_vectors, self._vectors("image_vectors"), np.where(rows, self._folds, -1))
        every = np.ones(FOLDS, dtype=bool)
        columns = {
            "weights": Vectors(fitted.weights.reshape(FOLDS, -1), every).to_arrow(),
            "intercepts": Vectors(fitted.intercepts, every).to_arrow(),
            "teachers": [self._items["item_id"].filter(rows & (self._folds == f)).to_pylist() for f in range(FOLDS)],
        }
        write_table(pa.table(columns), self._data.layout.table(STEP))
        return {"items": int(rows.sum()), "seconds": time.monotonic() - started}
