"""What tuning chose for each model, kept with the data that it was chosen on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from windowshop.pipelines.experiments.context import ExperimentContext, data_key
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_json, write_json


@dataclass(frozen=True)
class Tuned:
    changes: dict[str, Any]  # over the configured settings
    trials: int


def save_tuned(context: ExperimentContext, model: str, changes: dict[str, Any], trials: int) -> None:
    data = context.data_for(model)
    with context.trial_lock():
        write_json({"data": data_key(data), "changes": changes, "trials": trials}, _path(context, model))


def read_tuned(context: ExperimentContext, model: str) -> Tuned | None:
    if not is_tuned(context, model):
        return None
    stored = read_json(_path(context, model))
    if context.is_built(data := context.data_for(model)) and stored["data"] != data_key(data):
        raise DataError(
            f"{model} was tuned on other data, or with other training code. Run `windowshop tune --models "
            f"{model}`, or put its choice in the config: {spelled(stored['changes']) or 'no change'}."
        )
    return Tuned(stored["changes"], stored["trials"])


def is_tuned(context: ExperimentContext, model: str) -> bool:
    return _path(context, model).exists()


def spelled(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())


def _path(context: ExperimentContext, model: str) -> Path:
    return tuning_folder(context) / f"{model}.json"


def tuning_folder(context: ExperimentContext) -> Path:
    return context.data.layout.folder / "tuning"
