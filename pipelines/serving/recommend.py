"""Recommending from a project's current models."""

from pathlib import Path

from pydantic import ValidationError

from windowshop.models import load
from windowshop.models.filters import Filters
from windowshop.models.saved_model import SavedModel
from windowshop.pipelines.config.project import allow_plugins
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import write_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry
from windowshop.storage.tables.readers.parquet import read_columns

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


def recommend_file(model: SavedModel, sessions: Path, out: Path, k: int, filters: Filters, explain: bool) -> list[str]:
    """Write recommendations for each session of a Parquet file, and return the IDs that were skipped."""
    if out.resolve() == sessions.resolve():
        raise DataError("--out would overwrite --sessions. Name another file.")
    events = read_columns(sessions, ["session_id", "item_id"])
    table, unknown = model.recommend_many(events, k, filters=filters, explain=explain)
    write_table(table, out)
    return unknown


def first_fault(error: ValidationError) -> str:
    """What is wrong with a request, in a sentence that quotes none of its values."""
    if error.error_count() > _MAX_FAULTS:  # lists stop at their first fault, so only keys and attributes give this many
        return "The request has many unknown keys or faulty attributes."
    fault = error.errors(include_url=False, include_context=False, include_input=False)[0]
    place = ".".join(str(part)[:_QUOTED_CHARACTERS] for part in fault["loc"])
    message = _PLAIN_FAULTS.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{place}: {message}." if place else f"{message}."
