"""Importing this spares Dagster's SQLite storage the work that it repeats. The files and the queries stay the same.

Dagster makes an engine for each query, which must compile it anew, and loads all its migrations for each database.
"""

from functools import cache, lru_cache

import sqlalchemy
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log.sqlite import sqlite_event_log  # noqa: TID251
from dagster._core.storage.runs.sqlite import sqlite_run_storage  # noqa: TID251


@lru_cache(maxsize=16)
def _engine(url, poolclass, **arguments):
    engine = sqlalchemy.create_engine(url, poolclass=poolclass, connect_args=arguments)
    # Only a power cut would show the difference. A killed process does not.
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("pragma synchronous = off"))
    return engine


def _create_engine(url, poolclass, connect_args=None):
    assert poolclass is sqlalchemy.NullPool  # which keeps no connection from one query to the next
    return _engine(url, poolclass, **connect_args or {})


sqlite_event_log.create_engine = sqlite_run_storage.create_engine = _create_engine
ScriptDirectory.from_config = cache(ScriptDirectory.from_config)
