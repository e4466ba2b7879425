"""Which runs are alive. Dagster cannot tell: its run monitoring checks no worker of the default launcher, nor any
command-line run. So a run holds a file lock, which the system releases however the process ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

POOL = "windowshop_gpu"
PROJECT_TAG = "windowshop/home"
PARTITION_TAG = "dagster/partition"


@contextmanager
def alive(project: Path, instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    instance.add_run_tags(run_id, {PROJECT_TAG: str(project)})
    _folder(project).mkdir(parents=True, exist_ok=True)
    # The note exists only while its lock is held, unless the process is killed.
    try:
        with _lock(project, run_id):
            _note(project, run_id).touch()
            try:
                yield
            finally:
                _note(project, run_id).unlink(missing_ok=True)
    finally:
        _forget(project, run_id)


def clear_dead_runs(project: Path, instance: dg.DagsterInstance, own_run: str | None = None) -> None:
    """Mark this project's killed runs as failed, and free the pool's slots that no living run holds."""
    for note in _folder(project).glob("*.running"):
        # A run that this instance does not know is left for the one that does.
        if note.stem != own_run and instance.has_run(note.stem) and not _is_alive(project, note.stem) and note.exists():
            if (run := instance.get_run_by_id(note.stem)) and not run.is_finished:
                instance.report_run_failed(run, "The run's process was killed.")
            _forget(project, note.stem)
    for run_id in {step.run_id for step in instance.event_log_storage.get_concurrency_info(POOL).pending_steps}:
        run = instance.get_run_by_id(run_id)
        # Several projects may share an instance, and with it the pool.
        if not (run and _is_alive(Path(run.tags.get(PROJECT_TAG, project)), run_id)):
            instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def active_run(project: Path, instance: dg.DagsterInstance, dataset: str, *, trust_status: bool) -> str | None:
    """The ID of a run of this data set that is working, or about to. Runs of a team's own executor hold no lock."""
    status = dg.DagsterRunStatus
    unfinished = [status.QUEUED, status.NOT_STARTED, status.STARTING, status.STARTED, status.CANCELING]
    for record in instance.get_run_records(dg.RunsFilter(statuses=unfinished, tags={PARTITION_TAG: dataset})):
        run = record.dagster_run
        age = time.time() - record.update_timestamp.timestamp()
        # A run takes its lock once it has started. One that was killed before that stays at its status for ever.
        starting = run.status == status.STARTING and age < instance.run_monitoring_start_timeout_seconds
        started = trust_status and run.status == status.STARTED
        if run.status == status.QUEUED or starting or started or _is_alive(project, run.run_id):
            return run.run_id
    return None


def _is_alive(project: Path, run_id: str) -> bool:
    if not _note(project, run_id).exists():
        return False
    try:
        # Not at once, since another process may be asking the same.
        with _lock(project, run_id).acquire(timeout=0.2):
            return False
    except Timeout:
        return True


def _forget(project: Path, run_id: str) -> None:
    _note(project, run_id).unlink(missing_ok=True)
    with suppress(PermissionError):  # Windows removes no file that is open, as by a process that asks about the run
        Path(_lock(project, run_id).lock_file).unlink(missing_ok=True)


def _folder(project: Path) -> Path:
    return project / "store" / "running"


def _note(project: Path, run_id: str) -> Path:
    return _folder(project) / f"{run_id}.running"


def _lock(project: Path, run_id: str) -> FileLock:
    return FileLock(_folder(project) / f"{run_id}.lock")
