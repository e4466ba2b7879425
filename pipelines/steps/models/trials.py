"""Trials kept on disk, so that no model is trained twice for the same figure."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from windowshop.models.settings import ModelSettings
from windowshop.models.trial import Split, Trial, run_trial
from windowshop.pipelines.config.dataset import RELEASE, Dataset
from windowshop.pipelines.steps.features.item_features import feature_facts, read_catalogue
from windowshop.pipelines.steps.features.snapshot import offered_then
from windowshop.pipelines.steps.ingest import keeps_repeats
from windowshop.storage.store.disk import digest, read_json, read_table, write_json, write_table


@dataclass(frozen=True)
class StoredTrial:
    path: Path  # of the record; the ranks lie beside it

    @property
    def exists(self) -> bool:
        return self.path.exists() and self._ranks_path.exists()

    @property
    def record(self) -> dict[str, Any]:
        return read_json(self.path)

    @property
    def ranks(self) -> pa.Table:
        return read_table(self._ranks_path)

    @property
    def _ranks_path(self) -> Path:
        return self.path.with_suffix(".parquet")

    def write(self, trial: Trial) -> None:
        """`target` becomes the item's ID, since its row changes with the catalogue."""
        targets = pa.array(trial.model.catalogue.ids).take(trial.ranks["target"])
        ranks = trial.ranks.set_column(trial.ranks.column_names.index("target"), "target", targets)
        write_table(ranks, self._ranks_path)
        write_json(trial.record, self.path)


def read_split(data: Dataset) -> Split:
    """As it is evaluated: with the prices of the training part, and without the items that `hide_items` hides."""
    catalogue = read_catalogue(data, current_prices=False)
    split = Split.of(
        read_table(data.layout.table("sessions")),
        replace(catalogue, offered=offered_then(data, catalogue.ids, catalogue.offered)),
        repeats=keeps_repeats(data),
        published=data.source.is_published_split,
    )
    return split.hiding(data.run.hide_items) if data.run.hide_items else split


def trial_key(data: Dataset, settings: ModelSettings, seed: int) -> str:
    """A hash of all that calls for a new trial. A change to the catalogue does so only if it is large."""
    features = feature_facts(data)
    inputs = [features[key] for key in ("snapshot", "pca", "price levels")]
    # As a saved model's come back: a default of 0 is then 0.0, which would hash differently.
    settings = settings.model_validate(settings.model_dump())
    return digest(RELEASE, inputs, keeps_repeats(data), data.run.hide_items, settings.identity(), seed)


def stored_trial(data: Dataset, key: str) -> StoredTrial:
    return StoredTrial(data.layout.folder / "trials" / f"{key}.json")


def ensure_trial(data: Dataset, settings: ModelSettings, seed: int) -> StoredTrial:
    stored = stored_trial(data, trial_key(data, settings, seed))
    if not stored.exists:
        stored.write(run_trial(settings, read_split(data), seed))
    return stored
