"""The Dagster resource that holds the run lock from a run's start to its end, and what the run's steps share."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset, load_dataset
from windowshop.pipelines.migrations import migrate
from windowshop.pipelines.orchestration.history import open_index, prune_history
from windowshop.pipelines.orchestration.liveness import POOL, alive, clear_dead_runs
from windowshop.pipelines.progress import showing_progress
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import dataset_lock, run_lock

step_log = logging.getLogger("windowshop.steps")  # which step has started and which check warned; the UI has its own


@dataclass
class Run:
    project: Path
    data: Dataset | None = None

    @contextmanager
    def step(self, dataset: str) -> Iterator[Dataset]:
        """Under another executor each step has a process of its own, and so the run lock is taken here too."""
        # Read for each run, so that an edit needs no reload of the UI; and once, so that a run sees one config.
        data = self.data = self.data or load_dataset(self.project, dataset)
        with run_lock(data.layout), dataset_lock(data.layout):
            migrate(data)
            yield data


@lru_cache(maxsize=1)  # Dagster wants the very same object from each asset
def run_lock_resource(project: Path) -> dg.ResourceDefinition:
    @dg.resource(description="Held for a whole run, so that only one run executes at a time in a project.")
    def locked_run(context: dg.InitResourceContext) -> Iterator[Run]:
        instance = context.instance
        assert instance and context.run and context.log
        run_id = context.run.run_id
        # Runs wait here and not at the pool, where Dagster's in-process executor would keep a core busy.
        with alive(project, instance, run_id), progress_in_ui(context.log), run_lock(Layout(project, "")):
            clear_dead_runs(project, instance, run_id)
            # In the database, not in dagster.yaml, which is the user's. A limit that they have set stays.
            if POOL not in instance.event_log_storage.get_concurrency_keys():
                instance.event_log_storage.set_concurrency_slots(POOL, 1)
            with open_index(instance):
                prune_history(project, instance)
                yield Run(project)

    return locked_run


def progress_in_ui(run_log: logging.Logger) -> AbstractContextManager[None]:
    def show(record: logging.LogRecord) -> None:
        if record.name != step_log.name:
            run_log.log(record.levelno, record.getMessage())

    return showing_progress(show)
