"""The one way to compare trials. Validation chooses; the test part only says how sure that choice is."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import TypeVar

import pyarrow as pa

from windowshop.models.data.sessions import Flags, Floats
from windowshop.models.evaluation.metrics import SELECTION_METRIC, gains
from windowshop.models.statistics import Resampled
from windowshop.pipelines.steps.models.trials import Trials

Name = TypeVar("Name")
Ranks = Mapping[str, Iterable[Floats]]  # by model, an array for each seed, with the rank of each example's target


def validation_score(trials: Trials, metric: str = SELECTION_METRIC) -> float:
    """The best model is the one for which this is highest: the metric on validation, averaged over the seeds."""
    return fmean(trial.record.validation[metric] for trial in trials)


def best_first(models: Mapping[Name, Trials], metric: str = SELECTION_METRIC) -> dict[Name, Trials]:
    """Of two that tie, the earlier one stays ahead."""
    return dict(sorted(models.items(), key=lambda pair: -validation_score(pair[1], metric)))


def stored_ranks(trials: Trials) -> list[Floats]:
    """Two bytes hold any rank exactly, infinity too."""
    return [trial.ranks["rank"].to_numpy().astype("float16") for trial in trials]


def resample(ranks: Ranks, examples: pa.Table, metric: str, rows: Flags | slice = slice(None)) -> Resampled:
    """The models' intervals and paired differences, on some `rows` of the examples: their session and any weight."""
    gained = {name: (gains(run[rows].astype(float), metric) for run in runs) for name, runs in ranks.items()}
    weights = examples["weight"].to_numpy()[rows] if "weight" in examples.column_names else None
    return Resampled(gained, examples["session"].to_numpy()[rows], weights=weights)
