"""Skipping a step whose inputs are as they were. Dagster reruns a step whether or not they changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from windowshop.storage.disk import digest, file_digest, read_json, write_json
from windowshop.storage.layout import Layout


@dataclass(frozen=True)
class Memo:
    facts: dict[str, Any]  # what the step reported
    version: str  # a hash of its tables
    reused: bool


def remember(
    layout: Layout, step: str, tables: Sequence[str], inputs: object, work: Callable[[], dict[str, Any]]
) -> Memo:
    """Call `work`, which writes `tables`, unless they are what it wrote for the same `inputs`."""
    paths = [layout.table(name) for name in tables]
    note = layout.report(step)
    if note.exists() and all(path.exists() for path in paths):
        earlier = read_json(note)
        if earlier["inputs"] == digest(inputs) and earlier["version"] == digest(*map(file_digest, paths)):
            return Memo(earlier["facts"], earlier["version"], reused=True)
    facts, version = work(), digest(*map(file_digest, paths))
    write_json({"inputs": digest(inputs), "version": version, "facts": facts}, note)
    return Memo(facts, version, reused=False)


def recall(layout: Layout, step: str) -> dict[str, Any]:
    """What `step` reported when it last ran."""
    facts: dict[str, Any] = read_json(layout.report(step))["facts"]
    return facts
