"""A run summed up, for the terminal and for `run --json`."""

from typing import Any

from pydantic import BaseModel, field_serializer

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.report.page import report_path
from windowshop.pipelines.steps.graph import EVENTS, ITEM_FEATURES, SESSIONS
from windowshop.pipelines.steps.models.plan import present_plan
from windowshop.pipelines.steps.models.publishing import held_back
from windowshop.pipelines.steps.models.records import Evaluation, ModelRecord
from windowshop.storage.sessions.summary import SplitReport
from windowshop.storage.store.disk import read_json
from windowshop.storage.store.history import Entry, version_of


class Counts(BaseModel):
    events: int  # these three in the split
    sessions: int
    items: int
    events_read: int
    rejected: int
    filtered: int


class RunSummary(BaseModel):
    counts: Counts
    split: SplitReport
    computed: dict[str, int]  # the work of this run, by kind
    training: str | None  # why it carried a model on, or trained from nothing
    refreshed: int  # model folders that took in the catalogue without training
    hide_items: float
    objective: str
    models: dict[str, ModelRecord]  # best first
    published: str
    folder: str
    version: str
    pinned: bool
    held: list[str]  # what did not go live, why, and how to accept it
    decision: Entry | None
    pca: str
    report: str
    notes: list[str]
    warnings: list[str]

    @field_serializer("split")
    def _only_the_split(self, split: SplitReport) -> dict[str, Any]:
        return split.model_dump(include={"protocol", "hash", "parts", "examples", "steps"})

    @field_serializer("models")
    def _test_metrics_first(self, models: dict[str, ModelRecord]) -> dict[str, Any]:
        return {name: {**record.test, **record.model_dump()} for name, record in models.items()}


def summarise(data: Dataset, computed: dict[str, int], refreshed: int, warnings: list[str]) -> RunSummary:
    ingested = EVENTS.metadata(data.layout)
    split = SESSIONS.metadata(data.layout)
    features = ITEM_FEATURES.metadata(data.layout)
    published = data.registry.current()
    history = data.registry.history()
    held = held_back(data)
    warnings = [warning for warning in warnings if warning not in " ".join(held)] + [" ".join(held)] * bool(held)
    if rejected := sum(ingested.rejected.values()):
        warnings.append(f"Rejected rows: {rejected:,}. {ingested.rejected_file} says which and why.")
    if data.source.has_shop_catalogue and ingested.unmatched_events:
        warnings.append(
            f"Events that name no product of the catalogue: {ingested.unmatched_events:,}. Such a product is "
            "never recommended, and counts as a miss."
        )
    training = present_plan(data).reason if computed["models"] else None
    counts = Counts(
        events=split.events,
        sessions=split.sessions,
        items=split.items,
        events_read=ingested.events,
        rejected=rejected,
        filtered=ingested.filtered,
    )
    return RunSummary(
        counts=counts,
        split=split,
        computed=computed,
        training=training,
        refreshed=refreshed,
        hide_items=data.run.hide_items,
        objective=data.run.objective,
        models=Evaluation.model_validate(read_json(data.layout.metadata("evaluation"))).models,
        published=published.parent.name,
        folder=str(published),
        version=version_of(published),
        pinned=history.pinned,
        held=held,
        decision=history.decision,
        pca=features.pca,
        report=str(report_path(data)),
        notes=ingested.notes + split.notes + features.notes + ([*features.changes, training] if training else []),
        warnings=warnings,
    )
