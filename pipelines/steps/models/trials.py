"""The one way to train a model for its figures. A trial is kept on disk, so that none is trained twice.

The run, the report, the gate, `tune` and `reproduce` all come here, and compare what they get in `comparison.py`.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from windowshop.models.settings import ModelSettings
from windowshop.models.trial import Split, TestedRecord, Trial, TrialRecord, run_trial, select
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features, read_catalogue
from windowshop.pipelines.steps.features.snapshot import in_sessions, offered_then
from windowshop.pipelines.steps.graph import EVENTS, ITEM_FEATURES, TRAINING_CODE_VERSION
from windowshop.pipelines.steps.ingest import keeps_repeats
from windowshop.pipelines.steps.models.material import Material, read_prices
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import digest, read_json, read_table, write_json, write_table

SplitKey = list[str]
Lock = Callable[[], AbstractContextManager[None]]  # taken for each trial, by a caller that does not hold the run lock

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredTrial:
    path: Path  # of the record. Once the model has been tested, its ranks lie beside it.

    @property
    def key(self) -> str:
        return self.path.stem

    @property
    def is_tested(self) -> bool:
        return self.path.exists() and self._ranks_path.exists()

    @property
    def record(self) -> TrialRecord:
        return TrialRecord.model_validate(read_json(self.path))

    @property
    def tested_record(self) -> TestedRecord:
        return TestedRecord.model_validate(read_json(self.path))

    @property
    def ranks(self) -> pa.Table:
        return read_table(self._ranks_path)

    @property
    def _ranks_path(self) -> Path:
        return self.path.with_suffix(".parquet")

    def write(self, record: TrialRecord, ranks: pa.Table | None = None) -> None:
        """The ranks go last, so that a record is never taken for more than it is."""
        self._ranks_path.unlink(missing_ok=True)
        write_json(record.model_dump(), self.path)
        if ranks is not None:
            write_table(ranks, self._ranks_path)


Trials = list[StoredTrial]  # of one model, one for each seed


def read_split(data: Dataset, material: Material | None = None) -> Split:
    """As it is evaluated: with the prices of the training part, and without the items that `hide_items` hides."""
    material = material or Material.read(data)
    catalogue = read_catalogue(data, current_prices=False)
    split = Split.of(
        material.table,
        replace(catalogue, offered=offered_then(data, catalogue.ids, catalogue.offered)),
        repeats=keeps_repeats(data),
        published=data.source.is_published_split,
        timeline=material.timeline,
    )
    if data.run.objective != "next" and split.train.timeline is None and EVENTS.metadata(data.layout).types:
        raise DataError(
            f"The protocol {data.split.protocol} does not tell purchases from other events, which the objective "
            f'"{data.run.objective}" needs. Remove `protocol` or `objective`.'
        )
    split = split.valued(data.run.objective, read_prices(data))
    return split.hiding(data.run.hide_items) if data.run.hide_items else split


def trial_key(data: Dataset, settings: ModelSettings, seed: int, split: SplitKey | None = None) -> str:
    """A hash of all that calls for a new trial, on the present `split` or an earlier one."""
    features = current_features(data)
    snapshot, *objective = split or split_key(data)
    code = ITEM_FEATURES.code_version, TRAINING_CODE_VERSION
    inputs = snapshot, features.pca, features.price_levels, keeps_repeats(data), data.run.hide_items
    # As a saved model's come back: a default of 0 is then 0.0, which would hash differently.
    settings = settings.model_validate(settings.model_dump())
    return digest(code, inputs, settings.identity(), seed, *objective)


def split_key(data: Dataset) -> SplitKey:
    """Trials can be compared only if it is the same. A change to the catalogue alters it only if that is large.

    Each target must be worth the same in them too, so for revenue a new price counts.
    """
    snapshot = current_features(data).snapshot
    if data.run.objective != "revenue":
        return [snapshot] if data.run.objective == "next" else [snapshot, data.run.objective]
    prices = read_prices(data)
    known = prices[~np.isnan(prices)]
    prices = np.nan_to_num(prices, nan=float(np.median(known)) if len(known) else 0)
    return [snapshot, data.run.objective, digest(prices[in_sessions(data, len(prices))].tolist())]


def stored_trial(data: Dataset, key: str) -> StoredTrial:
    return StoredTrial(data.layout.folder / "trials" / f"{key}.json")


def stored_trials(data: Dataset, settings: ModelSettings, split: SplitKey | None = None) -> Trials:
    """Where they lie, whether or not they have been trained."""
    return [stored_trial(data, trial_key(data, settings, seed, split)) for seed in data.run.all_seeds]


def train_trial(data: Dataset, settings: ModelSettings, seed: int, split: Split) -> Trial:
    """Train, test and store it. This is for a caller that needs the model itself."""
    trial = run_trial(settings, split, seed)
    # A target is stored by its ID, since its row changes with the catalogue.
    targets = pa.array(split.catalogue.ids).take(trial.ranks["target"])
    ranks = trial.ranks.set_column(trial.ranks.column_names.index("target"), "target", targets)
    stored_trial(data, trial_key(data, settings, seed)).write(trial.record, ranks)
    return trial


def ensure_trials(
    data: Dataset, settings: ModelSettings, label: str, *, test: bool = True, lock: Lock = nullcontext
) -> Trials:
    """Train those that are missing. Without `test`, the test part is not looked at."""
    trials = []
    for seed in data.run.all_seeds:
        with lock():
            trial = stored_trial(data, trial_key(data, settings, seed))
            if not (trial.is_tested if test else trial.path.exists()):
                log.info(f"training {label}, seed {seed}")
                if test:
                    train_trial(data, settings, seed, read_split(data))
                else:
                    trial.write(select(settings, read_split(data), seed).record)
        trials.append(trial)
    return trials
