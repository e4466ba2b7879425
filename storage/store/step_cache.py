"""Skipping a step whose inputs are as they were. Dagster reruns a step whether or not they changed."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from windowshop.storage.store.disk import DamagedError, digest, file_digest, read_json, write_json
from windowshop.storage.store.layout import Layout


@dataclass(frozen=True)
class Memo:
    facts: dict[str, Any]  # what the step reported
    version: str  # a hash of its files


def remember(
    layout: Layout,
    step: str,
    tables: Sequence[str],
    inputs: object,
    work: Callable[[], dict[str, Any]],
    side_files: Sequence[str] = (),
) -> Memo:
    """Call `work`, unless its `tables` and optional `side_files` are as it left them for the same `inputs`."""
    paths = [*map(layout.table, tables), *(layout.folder / name for name in side_files)]

    def version() -> str:
        return digest([path.exists() and file_digest(path) for path in paths])

    note = layout.report(step)
    if (earlier := _intact(note)) and earlier["inputs"] == digest(inputs) and earlier["version"] == version():
        return Memo(earlier["facts"], earlier["version"])
    memo = Memo(work(), version())
    content = {"inputs": digest(inputs), "version": memo.version, "facts": memo.facts}
    write_json(content | {"checksum": digest(json.dumps(content))}, note)
    return memo


def recall(layout: Layout, step: str) -> dict[str, Any]:
    """What `step` reported when it last ran."""
    facts: dict[str, Any] = read_json(layout.report(step))["facts"]
    return facts


def _intact(note: Path) -> dict[str, Any] | None:
    with suppress(DamagedError):
        content = read_json(note) if note.exists() else {}
        if content.pop("checksum", None) == digest(json.dumps(content)):
            return content
    return None
