"""The Dagster instance below a home, which keeps the history of `run` and of the UI."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import dagster as dg
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import NullPool, create_engine

from windowshop.pipelines.config.project import HOME_VARIABLE
from windowshop.storage.store.disk import replacing

DAGSTER_YAML = """\
# Written once by Windowshop, and yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false  # the sign-up dialog
"""
WORKSPACE_YAML = """\
load_from:
  - python_module:
      module_name: windowshop.pipelines.definitions
      location_name: windowshop
"""


def instance_folder(home: Path) -> Path:
    folder = home / "store" / "dagster"
    for name, content in ("dagster.yaml", DAGSTER_YAML), ("workspace.yaml", WORKSPACE_YAML):
        if not (folder / name).exists():
            with replacing(folder / name) as temporary:
                temporary.write_text(content, encoding="utf-8")
    return folder


def become(home: Path, module: str, *arguments: str) -> NoReturn:
    """Replace this process by one of Dagster's programs, so that signals reach it directly."""
    folder = instance_folder(home)
    environment = os.environ | {HOME_VARIABLE: str(home), "DAGSTER_HOME": str(folder)}
    os.chdir(folder)  # where it finds the workspace, and where no file of the user's can shadow a library
    quiet = "-Wignore:Function `dev_command` is superseded"
    os.execve(sys.executable, [sys.executable, quiet, "-m", module, *arguments], environment)


@contextmanager
def reusing_engines(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Dagster's SQLite event log builds an engine, and so compiles its SQL anew, for each of a run's 500 queries."""
    log = instance.event_log_storage
    if not isinstance(log, SqliteEventLogStorage):
        yield
        return
    options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
    index = create_engine(log.conn_string_for_shard("index"), connect_args=options)
    # Without a pool: closing a connection is what writes to the file that the UI watches for a run's new events.
    own = create_engine(log.conn_string_for_shard(run_id), connect_args=options, poolclass=NullPool)
    other = log.run_connection
    vars(log).update(
        index_connection=index.begin, run_connection=lambda run: own.begin() if run == run_id else other(run)
    )
    try:
        yield
    finally:
        del vars(log)["index_connection"], vars(log)["run_connection"]
        index.dispose()
