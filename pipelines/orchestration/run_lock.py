"""The runs of a home take turns, since a step uses every core. A Dagster resource holds the turn for a whole run."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset, load_dataset
from windowshop.pipelines.orchestration.changes import Inputs
from windowshop.pipelines.orchestration.liveness import POOL, alive, clear_dead_runs
from windowshop.pipelines.progress import showing_progress
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import run_lock

step_log = logging.getLogger("windowshop.steps")  # which step has started and which check warned; the UI has its own


@dataclass
class Turn:
    """What the steps of one run share."""

    home: Path
    data: Dataset | None = None
    inputs: Inputs | None = None
    fresh: set[str] = field(default_factory=set)  # assets made in this run, along with all that they come after

    def dataset(self, name: str) -> Dataset:
        # Read for each run, so that an edit needs no reload of the UI; and once, so that a run sees one config.
        self.data = self.data or load_dataset(self.home, name)
        return self.data

    def before(self, data: Dataset, asset: str) -> None:
        """Inputs are noted before they are read, so that a change during the run still counts as one."""
        if asset == "raw_files":
            self.inputs = Inputs.at_start(data)
        elif asset == "images" and self.inputs:
            self.inputs = self.inputs.with_photos(data)

    def after(self, data: Dataset, asset: str, upstream: Sequence[str]) -> None:
        if not (self.inputs and self.fresh.issuperset(upstream)):
            return
        self.fresh.add(asset)
        if asset == "item_features":
            self.inputs = self.inputs.with_pca(data)
        elif asset == "report":  # the last
            self.inputs.record(data)


@lru_cache(maxsize=1)  # Dagster wants the very same object from each asset
def turn_resource(home: Path) -> dg.ResourceDefinition:
    @dg.resource(description="Held for a whole run, so that the runs of a home take turns.")
    def turn(context: dg.InitResourceContext) -> Iterator[Turn]:
        instance, run, log = context.instance, context.run, context.log
        assert instance and run and log

        # Runs wait here and not at the pool, where Dagster's in-process executor would keep a core busy.
        with alive(home, instance, run.run_id), progress_in_ui(log), run_lock(Layout(home, "")):
            clear_dead_runs(home, instance, run.run_id)
            # In the database, not in dagster.yaml, which is the user's. A limit that they have set stays.
            if POOL not in instance.event_log_storage.get_concurrency_keys():
                instance.event_log_storage.set_concurrency_slots(POOL, 1)
            yield Turn(home)

    return turn


def progress_in_ui(run_log: logging.Logger) -> AbstractContextManager[None]:
    def show(record: logging.LogRecord) -> None:
        if record.name != step_log.name:
            run_log.log(record.levelno, record.getMessage())

    return showing_progress(show)
