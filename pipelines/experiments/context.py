"""A data set for work that takes hours: the store is held for one trial at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from pydantic import ValidationError

from windowshop.models.settings import ModelSettings, SPopSettings
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.experiments import catalogues
from windowshop.pipelines.steps.models.trials import trial_key
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import Announce, holding

HANDOVER_SECONDS = 0.2  # a run that waits for the lock asks for it every 0.05 s


class Bench:
    def __init__(self, data: Dataset, announce: Announce, *, dry: bool = False, holds_store: bool = False) -> None:
        self.data, self.announce, self.dry = data, announce, dry
        self._holds_store = holds_store
        self._began_with: str | None = None
        self._built: set[Layout] = {data.layout}

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the store, provided that the data is as it was in the first turn."""
        store = nullcontext() if self._holds_store else holding(self.data.layout.store, self.announce)
        with store, self.data.exclusive():
            started, key = time.monotonic(), data_key(self.data)
            self._began_with = self._began_with or key
            if key != self._began_with:
                raise DataError("Another run changed the data meanwhile, so the trials would not compare. Start again.")
            yield
        time.sleep(min(HANDOVER_SECONDS, (time.monotonic() - started) / 20))

    def require(self, models: list[str]) -> None:
        if unknown := [name for name in models if name not in self.data.kinds]:
            raise DataError(f"There is no model '{unknown[0]}'. The models are {', '.join(self.data.kinds)}.")

    def given(self, model: str) -> dict[str, Any]:
        """The model's table in the config, whether or not `models` lists it."""
        return self.data.run.settings.get(model, {})

    def settings(self, model: str, changes: dict[str, Any]) -> ModelSettings:
        return self.data.kinds[model].model_validate(self.given(model) | changes)

    def data_for(self, model: str, features: dict[str, Any] | None = None) -> Dataset:
        """The data set with the features that this model reads, changed by `features`."""
        data = self._made(catalogues.with_content(self.data, model, self.settings(model, {})))
        for key, value in (features or {}).items():
            data = self._made(catalogues.with_feature(data, key, value))
        return data

    def is_built(self, data: Dataset) -> bool:
        """Whether its features exist for the present sessions. They always do, except in a dry run."""
        try:
            return not self.dry or bool(data_key(data))
        except DataError:
            return False

    def _made(self, data: Dataset) -> Dataset:
        if not self.dry and data.layout not in self._built:
            with self.turn():
                catalogues.build(data)
            self._built.add(data.layout)
        return data


def data_key(data: Dataset) -> str:
    """The key of one fixed trial, which changes whenever any trial's would."""
    return trial_key(data, SPopSettings(), 0)


def fault(error: ValidationError) -> str:
    return "; ".join(found["msg"].removeprefix("Value error, ") for found in error.errors())
