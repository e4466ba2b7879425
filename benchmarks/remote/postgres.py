"""Times the way from a table in PostgreSQL to split sessions, on the log that sessions.py generates.

cd benchmarks; python -m remote.postgres 10000000

It starts a server of its own on 127.0.0.1, as the tests do. The server's CPU time and memory are not counted.
"""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psycopg
from sessions import COLUMNS, generate, timed

from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.shop.source import FilesSource
from windowshop.storage.store.layout import Layout


def fill(url: str, path: Path, events: int) -> None:
    generate(path, events, short_ids=False, nested=False)
    with psycopg.connect(url, autocommit=True) as database, path.open("rb") as file:
        database.execute("CREATE UNLOGGED TABLE log (customer text, article bigint, moment timestamp, price numeric)")
        with database.cursor().copy("COPY log FROM STDIN (FORMAT csv, HEADER)") as copy:
            shutil.copyfileobj(file, copy)
        database.execute("VACUUM ANALYZE log")
    path.unlink()


def main() -> None:
    sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
    from servers import postgres

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("events", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--query", default="SELECT * FROM log")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, postgres() as url:
        layout = Layout(Path(folder), "benchmark")
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that its memory is not counted
            pool.submit(fill, url, Path(folder, "events.csv"), arguments.events).result()
        keys = {"source": "files", "events": {"database": url, "query": arguments.query, **COLUMNS}}
        source = FilesSource.model_validate(keys)

        def to_sessions() -> str:
            timed("fetch", lambda: source.fetch(layout))
            timed("ingest", lambda: source.ingest(layout))
            report = timed("split", lambda: source.split(SplitSettings(session="30m"), layout))
            return f"{report.sessions:,} sessions, hash {report.hash}"

        print(timed("table to split", to_sessions))
        timed("sensor's look", lambda: FilesSource.model_validate(keys).remote_versions(layout))


if __name__ == "__main__":
    main()
