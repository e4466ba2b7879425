"""Recommending from a project's current models."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from windowshop.models import load
from windowshop.models.query import Event
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.config.project import allow_plugins
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import write_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry

_EVENT = Event.__name__
_MAX_FAULTS = 100
_QUOTED_CHARACTERS = 40
_PLAIN_FAULTS = {
    "extra_forbidden": "This key is unknown",
    "missing": "This key is required",
    "string_type": 'This must be text in quotes, also for an ID of digits, such as "007"',
}


def current_model(project: Path, dataset: str, model: str | None = None) -> SavedModel:
    allow_plugins(project)
    registry = Registry(Layout(project, dataset).models)
    folder = registry.current(model)
    return load(folder if model else registry.folder)  # which falls back from a damaged one


def recommend_file(model: SavedModel, sessions: Path, out: Path, k: int, **options: Any) -> list[str]:
    """Write recommendations for each session of a Parquet file, and return the IDs that were skipped."""
    from windowshop.storage.tables.readers.parquet import read_columns

    if out.resolve() == sessions.resolve():
        raise DataError("--out would overwrite --sessions. Name another file.")
    events = read_columns(sessions, ["session_id", "item_id"], optional=["user_id", "event_type", "time"])
    table, unknown = model.recommend_many(events, k, **options)
    write_table(table, out)
    return unknown


def first_fault(error: ValidationError) -> str:
    """What is wrong with a request, in a sentence that quotes none of its values."""
    if error.error_count() > _MAX_FAULTS:  # lists stop at their first fault, so only keys and attributes give this many
        return "The request has many unknown keys or faulty attributes."
    faults = error.errors(include_url=False, include_context=False, include_input=False)
    # An entry of `items` fails both as an ID and as an event. If it is an object, the second is the one to tell.
    is_event = len(faults) > 1 and _EVENT in faults[1]["loc"][:-1]
    fault = faults[is_event]
    place = ".".join(str(part)[:_QUOTED_CHARACTERS] for part in fault["loc"] if part not in ("str", _EVENT))
    message = _PLAIN_FAULTS.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{place}: {message}." if place else f"{message}."
