"""Times the way from an events file to split sessions, on a generated log.

python benchmarks/sessions.py 30000000 --format csv
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

from windowshop.storage.sessions.audit import audit
from windowshop.storage.sessions.protocols import SplitSettings
from windowshop.storage.sources.shop.source import FilesSource
from windowshop.storage.store.database import connect, literal
from windowshop.storage.store.layout import Layout

Result = TypeVar("Result")

ITEMS = 100_000
EVENTS_PER_USER = 20
EVENTS_PER_VISIT = 3.5
SECONDS = 2 * 365 * 86400


def generate(path: Path, events: int, short_ids: bool) -> None:
    """Two years of visits. Popularity is skewed, and each item sells at four prices, none of them listed."""
    user = f"(hash(visit, 1) % {max(events // EVENTS_PER_USER, 1)})::VARCHAR"
    with connect(path.parent) as db:
        db.execute(f"""
            COPY (
                SELECT {user if short_ids else f"sha256({user})"} AS customer,
                    100000000 + floor(pow(hash(i, 2) % 1000000 / 1e6, 3) * {ITEMS})::INTEGER AS article,
                    TIMESTAMP '2022-01-01'
                        + to_seconds(floor(visit * {SECONDS * EVENTS_PER_VISIT / events}::DOUBLE) + hash(i, 3) % 600)
                        AS moment,
                    round((5 + hash(article) % 10000 / 100) * (1 - hash(i, 4) % 4 / 10), 2) AS price
                FROM (SELECT i, ((i + hash(i) % 8) / {EVENTS_PER_VISIT})::BIGINT AS visit FROM range({events}) AS t(i))
            ) TO {literal(path)}
        """)


def timed(name: str, work: Callable[[], Result]) -> Result:
    wall = time.perf_counter()
    cpu = time.process_time()
    result = work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    wall = time.perf_counter() - wall
    cpu = time.process_time() - cpu
    print(f"{name:15} {wall:6.1f} s, {cpu:6.1f} s of CPU, peak so far {peak / 1e9:.2f} GB", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("events", type=int, nargs="?", default=3_000_000)
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--session", default="30m")
    parser.add_argument("--short-ids", action="store_true", help="numbers for users, not 64 hexadecimal digits")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        layout = Layout(Path(folder), "benchmark")
        path = Path(folder, f"events.{arguments.format}")
        # In a process of its own, so that its memory is not counted.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(generate, path, arguments.events, arguments.short_ids).result()
        print(f"{arguments.events:,} events, {path.stat().st_size / 1e6:,.0f} MB of {arguments.format}")
        columns = {"path": path.name, "user": "customer", "item": "article", "time": "moment", "price": "price"}
        source = FilesSource.model_validate({"source": "files", "events": columns})

        def ingest_and_split() -> str:
            timed("ingest", lambda: source.ingest(layout))
            report = timed("split", lambda: source.split(SplitSettings(session=arguments.session), layout))
            return f"{report.sessions:,} sessions, hash {report.hash}"

        print(timed("file to split", ingest_and_split))
        timed("audit", lambda: audit(layout))


if __name__ == "__main__":
    main()
