"""Keeps Dagster's history of runs bounded. Dagster itself never deletes a run."""

import re
import shutil
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import dagster as dg

from windowshop.pipelines.orchestration.liveness import PARTITION_TAG, PROJECT_TAG

KEPT_RUNS = 30  # of each data set: a month of nights, and more than the sensor's tries
PRUNING_SECONDS = 5.0  # a backlog is worked off over several runs
OUR_JOBS = re.compile(r"windowshop|reproduce_\w+|__ASSET_JOB")  # the last is the UI's "Materialize"


def prune_history(project: Path, instance: dg.DagsterInstance) -> None:
    """Delete this project's older runs. Call it with the run lock held."""
    surplus = _surplus(project, instance)
    deadline = time.monotonic() + PRUNING_SECONDS
    with open_index(instance) as index:
        for run in surplus:
            _delete(instance, index, run.run_id)
            if time.monotonic() > deadline:
                break
        if index and surplus:
            _shrink(index)


@contextmanager
def open_index(instance: dg.DagsterInstance) -> Iterator[sqlite3.Connection | None]:
    """The SQLite file with the events of all runs' assets, or None where events are stored otherwise.

    While this is open Dagster is faster too. It connects anew for each query, and SQLite writes its log back into the
    file whenever the last connection closes.
    """
    if not (path := _shard(instance, "index")):
        yield None
        return
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)) as index:
        index.execute("pragma schema_version").fetchall()  # a connection counts from its first read
        yield index


def _surplus(project: Path, instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    """The runs that may go, oldest first within each data set."""
    by_dataset = defaultdict(list)
    for record in instance.get_run_records(dg.RunsFilter(tags={PROJECT_TAG: str(project)})):  # newest first
        if OUR_JOBS.fullmatch(record.dagster_run.job_name):
            by_dataset[record.dagster_run.tags.get(PARTITION_TAG)].append(record.dagster_run)
    surplus: list[dg.DagsterRun] = []
    for dataset, runs in by_dataset.items():
        if older := [run for run in runs[KEPT_RUNS:] if run.is_finished]:
            needed = _latest_materialising_runs(instance, dataset)
            surplus += [run for run in reversed(older) if run.run_id not in needed]
    return surplus


def _latest_materialising_runs(instance: dg.DagsterInstance, dataset: str | None) -> set[str]:
    """Without these, the UI would show an asset's partition as never made."""
    runs = set()
    for asset in instance.get_asset_records():
        if not (latest := asset.asset_entry.last_materialization_record):
            continue
        if latest.partition_key in (dataset, None):
            runs.add(latest.run_id)
        elif dataset:
            wanted = dg.AssetRecordsFilter(asset.asset_entry.asset_key, asset_partitions=[dataset])
            runs.update(record.run_id for record in instance.fetch_materializations(wanted, limit=1).records)
    return runs


def _delete(instance: dg.DagsterInstance, index: sqlite3.Connection | None, run_id: str) -> None:
    """`delete_run` leaves the run's logs, its emptied shard, and its checks' results, for which Dagster has no call."""
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    # The default place of logs. `windowshop run` captures none, so its manager does not know those of the UI's runs.
    shutil.rmtree(Path(instance.storage_directory(), run_id), ignore_errors=True)
    if index:
        index.execute("delete from asset_check_executions where run_id = ?", [run_id])
    try:
        instance.delete_run(run_id)
    except Exception:  # a damaged shard must not stop the runs that come after it
        _remove_shard(instance, run_id)
        instance.delete_run(run_id)
    _remove_shard(instance, run_id)


def _shrink(index: sqlite3.Connection) -> None:
    """New runs reuse the space of deleted ones, so only a backlog leaves enough to be worth giving back."""
    [(free, pages)] = index.execute("select * from pragma_freelist_count, pragma_page_count")
    if free > pages / 2:
        with suppress(sqlite3.OperationalError):  # busy, or no room for the copy: a later run tries again
            index.execute("vacuum")


def _remove_shard(instance: dg.DagsterInstance, run_id: str) -> None:
    if shard := _shard(instance, run_id):
        for ending in "-wal", "-shm", "":
            Path(shard + ending).unlink(missing_ok=True)


def _shard(instance: dg.DagsterInstance, name: str) -> str | None:
    """Only Dagster's default storage has a file for each run."""
    path_for_shard = getattr(instance.event_log_storage, "path_for_shard", None)
    return path_for_shard(name) if path_for_shard else None
