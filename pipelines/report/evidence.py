"""The trials that a report rests on."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import get_args

from windowshop.models.placements.evaluation import PlacementScore
from windowshop.models.settings import ModelSettings
from windowshop.models.settings.base import Input
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.graph import ITEM_FEATURES
from windowshop.pipelines.steps.models.plan import FullTraining, earlier_training
from windowshop.pipelines.steps.models.training import ranked_trials, trained_models
from windowshop.pipelines.steps.models.trials import (
    Lock,
    Trials,
    ensure_trials,
    stored_trials,
)
from windowshop.storage.errors import DataError

Placements = dict[str, list[PlacementScore]]  # by model


@dataclass(frozen=True)
class Evidence:
    models: dict[str, Trials]  # best on validation first
    reader: str | None  # the best model that reads content
    inputs: dict[str, float]  # each input that items have, and the share of them that do
    ablations: dict[str, Trials]  # of the reader without an input
    missing: list[str]  # the inputs whose ablation has not been trained
    placements: Placements
    earlier: FullTraining | None  # set where the trials are not of the present split, since a model was carried on
    source: str  # then, which fit and which dates the figures come from


def gather(data: Dataset, *, ablate: bool = False, lock: Lock = nullcontext) -> Evidence:
    """Train the seeds that are missing, and with `ablate` the ablations too."""
    with lock():
        records = {name: model.record for name, model in trained_models(data).items()}  # refuses if a run is needed
        inputs = _inputs(data)
        earlier = None if ablate else earlier_training(data)
    models = ranked_trials(data, earlier, lock)
    reader = next((name for name in models if data.models[name].reads_content), None)
    if ablate and not reader:
        raise DataError("--ablate needs a model that reads the products' content. Add blend or mmsbr to `models`.")
    if ablate and not inputs:
        raise DataError("--ablate has nothing to leave out: no item has text, a photo, a price or a category.")

    ablations = {}
    missing = []
    for name, settings in _ablated(data.models[reader], inputs).items() if reader else ():
        label = f"{reader} without {name}"
        split = earlier.key if earlier else None
        trials = ensure_trials(data, settings, label, lock=lock) if ablate else stored_trials(data, settings, split)
        if all(trial.is_tested for trial in trials):
            ablations[name] = trials
        else:
            missing.append(name)
    # Placements are measured only in a full training, so they cannot stand beside trials of a later split.
    placements = {name: one.placements if one.trial == models[name][0].key else [] for name, one in records.items()}
    return Evidence(
        models, reader, inputs, ablations, missing, placements, earlier, records[next(iter(models))].figures_note
    )


def _inputs(data: Dataset) -> dict[str, float]:
    coverage = ITEM_FEATURES.metadata(data.layout).coverage
    coverage["pseudo"] = max(coverage["pseudo_text"], coverage["pseudo_image"])
    return {name: coverage[name] for name in get_args(Input) if coverage[name]}


def _ablated(settings: ModelSettings, inputs: dict[str, float]) -> dict[str, ModelSettings]:
    read = [name for name in inputs if name not in settings.without]
    return {name: settings.model_copy(update={"without": (*settings.without, name)}) for name in read}
