"""The values that tuning tries: each model's own, or those that the user gives."""

import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from windowshop.pipelines.config.project import parse_toml
from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.storage.errors import DataError

Space = dict[str, list[Any]]  # by key


def read_spaces(file: Path | None, options: Sequence[str]) -> dict[str, Space]:
    """By model, from a TOML file and then from options such as `mmsbr.layers=1,2,3`."""
    spaces = parse_toml(file) if file else {}
    if not all(isinstance(space, dict) for space in spaces.values()):
        raise DataError(f"{file} needs a table for each model, such as [mmsbr], with a list of values for each key.")
    for option in options:
        place, _, values = option.partition("=")
        model, _, key = place.strip().partition(".")
        if not (model and key and values):
            raise DataError(f"--search {option}: write MODEL.KEY=VALUE,VALUE, such as mmsbr.layers=1,2,3.")
        spaces.setdefault(model, {})[key] = (
            _parsed(f"[{values}]") if "[" in values else [*map(_parsed, values.split(","))]
        )
    return spaces


def _parsed(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()  # a word, whose quotes the shell would take away


def checked_space(context: ExperimentContext, model: str, given: Space | None) -> Space:
    """Refuse a mistake now, and not hours later."""
    space = {key: list(values) for key, values in context.data.kinds[model].search.items()} if given is None else given
    for key, values in space.items():
        if not (isinstance(values, list) and values):
            raise DataError(f"The search for {model}.{key} needs a list of one value or more.")
        for value in values:
            try:
                context.settings(model, {key: value})
            except ValidationError as error:
                # A fault without a place lies between keys, and another combination may not have it.
                for found in (found for found in error.errors() if found["loc"]):
                    keys = f"it is not one of {', '.join(context.data.kinds[model].model_fields)}"
                    reason = keys if found["type"] == "extra_forbidden" else found["msg"]
                    raise DataError(f"The search cannot set {model}.{key} to {value!r}: {reason}.") from error
    return space


def size(space: Space) -> int:
    return math.prod(map(len, space.values()))
