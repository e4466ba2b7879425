"""A read-only connection to the database that `database` names. No message shows any part of its URL."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from windowshop.storage.errors import DataError

_VARIABLE = "env:"
_CONNECT_SECONDS = 10
_READ_ONLY = {
    # One snapshot too, so that a checksum is that of the rows which are read after it.
    "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
    "mariadb": "SET SESSION TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}
_DRIVERS = {"psycopg": "'psycopg[binary]'", "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}  # by module
# By words in the driver's message, which is not shown: it names the user and the host, and may name the password.
_REFUSALS = {
    "password|authenticat|access denied|login|role .* not exist": "refused the login. Correct the user and password",
    "permission denied|pg_hba": "does not let this user connect. Grant that, or change the user",
    "does not exist|unknown database": "does not exist on that server. Correct its name",
    "": "cannot be reached. Check that the server is up, and the host and port",
}


def database_url(database: str, project: Path) -> sa.URL:
    text = database
    if database.startswith(_VARIABLE) and not (text := os.environ.get(database.removeprefix(_VARIABLE), "").strip()):
        raise DataError(f"{_origin(database)} is not set. Set it to the database's URL, for the daemon too.")
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in (url.host or ""):
        raise DataError(
            f"{_origin(database)} is not a database's URL. One starts with postgresql, mysql or the like, and goes on "
            "with the user, password, host and name. In a password, write @ as %40."
        )
    if url.drivername in ("postgres", "postgresql"):  # hosting services write the first, which SQLAlchemy lacks
        url = url.set(drivername="postgresql+psycopg")
    if url.drivername.startswith("postgresql+psycopg"):
        url = url.set(query={"connect_timeout": str(_CONNECT_SECONDS), **url.query})
    if url.get_backend_name() == "sqlite" and "uri" not in url.query:
        path = project / Path(url.database or "").expanduser()
        if not path.is_file():  # SQLite would make one
            raise DataError(f"There is no SQLite file {path}. Correct the URL; a relative path starts from {project}.")
        url = url.set(database=str(path))
    return url


@contextmanager
def read_only(database: str, project: Path) -> Iterator[sa.Connection]:
    """Nothing is ever committed. Statements go to the driver as they are, so % and : mean nothing special."""
    with _connect(database_url(database, project), _origin(database)) as connection:
        connection.execution_options(no_parameters=True)
        if statement := _READ_ONLY.get(connection.dialect.name):
            connection.exec_driver_sql(statement)
        yield connection


def _connect(url: sa.URL, origin: str) -> sa.Connection:
    try:
        return sa.create_engine(url, poolclass=sa.NullPool).connect()
    except sa.exc.NoSuchModuleError:
        problem = f"needs SQLAlchemy's dialect for {url.drivername}. Install that, or correct the start of the URL"
    except ImportError as error:
        module = error.name or url.get_driver_name()
        problem = f"needs a driver. Install it with `pip install {_DRIVERS.get(module, module)}`"
    except Exception as error:  # drivers raise classes of their own
        said = str(error)
        problem = next(text for words, text in _REFUSALS.items() if re.search(words, said, re.IGNORECASE))
    raise DataError(f"The database in {origin} {problem}.")


def _origin(database: str) -> str:
    return database.removeprefix(_VARIABLE) if re.fullmatch(rf"{_VARIABLE}\w+", database) else "`database`"
