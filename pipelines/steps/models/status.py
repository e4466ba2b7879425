"""`windowshop status`: what is served, and how that came about. It reads a few small files, and not the config."""

import json
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from windowshop.models.errors import ModelError
from windowshop.pipelines.steps.graph import ITEM_FEATURES
from windowshop.pipelines.steps.metadata import Drift
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.storage.errors import DataError
from windowshop.storage.store.history import Entry, version_of
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry

RECORDED = (
    "seed",
    "objective",
    "config",
    "data",
    "encoders",
    "pca",
    "code",
    "until",
    "validation",
    "test",
    "tested",
    "carried_on",
)


class Status(BaseModel):
    published: str | None = None
    version: str | None = None
    folder: str | None = None
    pinned: bool
    figures: str | None = None  # which fit and which dates the published version's figures come from
    pca: str | None = None
    drift: dict[str, Drift] = {}
    history: list[Entry]
    versions: dict[str, dict[str, object]] = {}  # the RECORDED keys of each one on disk


def read_status(layout: Layout) -> Status:
    registry = Registry(layout.models)
    history = registry.history()
    status = Status(pinned=history.pinned, history=history.entries)
    if published := registry.published():
        status.published = published.parent.name
        status.version = version_of(published)
        status.folder = str(published)
        with suppress(ModelError, ValidationError):  # it is damaged
            status.figures = ModelRecord.of(published).figures_note or None
    with suppress(DataError):  # the features have not been made yet
        features = ITEM_FEATURES.metadata(layout)
        status.pca = features.pca
        status.drift = features.drift
    for folder in registry.saved():
        if (version := version_of(folder)) not in status.versions and (file := folder / "model.json").exists():
            with suppress(ValueError, KeyError):  # it is damaged
                record = json.loads(file.read_bytes())["record"]
                status.versions[version] = {key: record.get(key) for key in RECORDED}
    return status


def drift_verdict(drift: dict[str, Drift]) -> tuple[bool, str]:
    """Whether the PCAs still suit the catalogue, and the figures."""
    if unfit := [found.finding for found in drift.values() if found.refit]:
        return False, " ".join([*unfit, "Use `windowshop refit`, and then `windowshop run`."])
    return True, " ".join(found.finding for found in drift.values()) or "There is no PCA."


def status_lines(name: str, status: Status) -> list[str]:
    if not status.published:
        return [f"{name}: no model has been published. Use `windowshop run`."]
    lines = [f"{name}: {status.version} is published, from {status.folder}"]
    if status.figures:
        lines.append(status.figures)
    if status.pinned:
        lines.append("A rollback keeps it there. Runs go on training, and publish again after `windowshop publish`.")
    if status.drift:
        suits, finding = drift_verdict(status.drift)
        lines.append(f"{'' if suits else 'Warning: '}PCA version {status.pca}. {finding}")
    lines.append("")
    for entry in status.history:
        gone = "" if entry.version in status.versions else " (no longer on disk)"
        lines += [f"{entry.time or '':25}  {entry.action:14}  {entry.version}{gone}", f"    {entry.reason}"]
        lines += [
            f"    {row.metric} on {row.sessions:,} {row.on} sessions: {row.ours:.2%}, and "
            f"{row.theirs:.2%} for {row.rival}; the lead is between {row.low:+.2%} and {row.high:+.2%}"
            for row in entry.comparisons
        ]
    if others := sorted(status.versions.keys() - {entry.version for entry in status.history}):
        lines += ["", f"Also on disk: {', '.join(others)}"]
    return lines
