"""The trials that a report rests on."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.models.settings import ModelSettings
from windowshop.models.settings.base import Input
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.models.training import compare
from windowshop.pipelines.steps.models.trials import StoredTrial, ensure_trial, stored_trial, trial_key
from windowshop.storage.errors import DataError
from windowshop.storage.store.step_cache import recall

Trials = list[StoredTrial]  # one for each seed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evidence:
    models: dict[str, Trials]  # best on validation first
    reader: str | None  # the best model that reads content
    inputs: dict[str, float]  # each input that items have, and the share of them that do
    ablations: dict[str, Trials]  # of the reader without an input
    missing: list[str]  # the inputs whose ablation has not been trained


def gather(
    data: Dataset,
    *,
    ablate: bool = False,
    lock: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Evidence:
    """Train the seeds that are missing, and with `ablate` the ablations too. Each trial takes the `lock`."""
    seeds = range(data.run.seed, data.run.seed + data.run.seeds)

    def stored(settings: ModelSettings) -> Trials:
        return [stored_trial(data, trial_key(data, settings, seed)) for seed in seeds]

    def trained(label: str, settings: ModelSettings) -> Trials:
        trials = stored(settings)
        for seed, trial in zip(seeds, trials, strict=True):
            if not trial.exists:
                log.info(f"training {label}, seed {seed}")
                with lock():
                    ensure_trial(data, settings, seed)
        return trials

    with lock():
        names, inputs = list(compare(data)), _inputs(data)
    found = {name: trained(name, data.models[name]) for name in names}
    models = dict(sorted(found.items(), key=lambda pair: -validation(pair[1])))
    reader = next((name for name in models if data.models[name].reads_content), None)
    if ablate and not reader:
        raise DataError("--ablate needs a model that reads the products' content. Add blend or mmsbr to `models`.")
    if ablate and not inputs:
        raise DataError("--ablate has nothing to leave out: no item has text, a photo, a price or a category.")

    ablations, missing = {}, []
    for name, settings in _ablated(data.models[reader], inputs).items() if reader else ():
        trials = trained(f"{reader} without {name}", settings) if ablate else stored(settings)
        if all(trial.exists for trial in trials):
            ablations[name] = trials
        else:
            missing.append(name)
    return Evidence(models, reader, inputs, ablations, missing)


def validation(trials: Trials) -> float:
    return fmean(trial.record["validation"][SELECTION_METRIC] for trial in trials)


def _inputs(data: Dataset) -> dict[str, float]:
    coverage = recall(data.layout, "item_features")["coverage"]
    coverage["pseudo"] = max(coverage["pseudo_text"], coverage["pseudo_image"])
    return {name: coverage[name] for name in get_args(Input) if coverage[name]}


def _ablated(settings: ModelSettings, inputs: dict[str, float]) -> dict[str, ModelSettings]:
    read = [name for name in inputs if name not in settings.without]
    return {name: settings.model_copy(update={"without": (*settings.without, name)}) for name in read}
