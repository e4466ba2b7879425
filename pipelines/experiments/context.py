"""A data set for work that takes hours, during which the project is locked for one trial at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from windowshop.models.settings import ModelSettings, SPopSettings
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.experiments import catalogues
from windowshop.pipelines.steps.models.trials import trial_key
from windowshop.storage.errors import DataError
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import dataset_lock, run_lock

HANDOVER_SECONDS = 0.2  # a run that waits for the lock asks for it every 0.05 s


class ExperimentContext:
    def __init__(self, data: Dataset, *, dry: bool = False) -> None:
        self.data = data
        self.dry = dry
        self._began_with: str | None = None
        self._built: set[Layout] = {data.layout}

    @contextmanager
    def trial_lock(self) -> Iterator[None]:
        """Keep runs out, provided that the data is as it was for the first trial."""
        with run_lock(self.data.layout), dataset_lock(self.data.layout):
            started = time.monotonic()
            key = data_key(self.data)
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
            with self.trial_lock():
                catalogues.build(data)
            self._built.add(data.layout)
        return data


def data_key(data: Dataset) -> str:
    """The key of one fixed trial, which changes whenever any trial's would."""
    return trial_key(data, SPopSettings(), 0)


def fault(error: ValidationError) -> str:
    return "; ".join(found["msg"].removeprefix("Value error, ") for found in error.errors())
