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
COLUMNS = {"user": "customer", "item": "article", "time": "moment", "price": "price"}
GA4_COLUMNS = {
    "user": "user_pseudo_id",
    "session": "event_params.ga_session_id",
    "item": "items.item_id",
    "time": "event_timestamp",
    "price": "items.price",
}


def as_ga4(events: str) -> str:
    """The events as Google Analytics 4 exports them, each with ten parameters and a list of one product."""

    def parameter(key: str, text: str = "NULL", number: str = "NULL") -> str:
        value = f"string_value: ({text})::VARCHAR, int_value: ({number})::BIGINT"
        return f"{{key: '{key}', value: {{{value}, float_value: NULL::DOUBLE, double_value: NULL::DOUBLE}}}}"

    parameters = [
        parameter("ga_session_id", number="1640995200 + visit"),
        parameter("page_location", "'https://shop.example/products/' || article"),
        parameter("page_title", "'Product ' || article"),
        *(parameter(key, "'organic'") for key in ("medium", "source", "campaign")),
        *(parameter(key, number="visit % 7") for key in ("ga_session_number", "entrances", "engaged", "scrolled")),
    ]
    return f"""SELECT epoch_us(moment) AS event_timestamp, 'view_item' AS event_name, customer AS user_pseudo_id,
        [{", ".join(parameters)}] AS event_params,
        [{{item_id: article::VARCHAR, item_name: 'Product ' || article, price: price, quantity: 1}}] AS items
        FROM ({events})"""


def generate(path: Path, events: int, short_ids: bool, nested: bool) -> None:
    """Two years of visits. Popularity is skewed, and each item sells at four prices, none of them listed."""
    user = f"(hash(visit, 1) % {max(events // EVENTS_PER_USER, 1)})::VARCHAR"
    query = f"""
        SELECT {"visit," if nested else ""} {user if short_ids else f"sha256({user})"} AS customer,
            100000000 + floor(pow(hash(i, 2) % 1000000 / 1e6, 3) * {ITEMS})::INTEGER AS article,
            TIMESTAMP '2022-01-01'
                + to_seconds(floor(visit * {SECONDS * EVENTS_PER_VISIT / events}::DOUBLE) + hash(i, 3) % 600) AS moment,
            round((5 + hash(article) % 10000 / 100) * (1 - hash(i, 4) % 4 / 10), 2) AS price
        FROM (SELECT i, ((i + hash(i) % 8) / {EVENTS_PER_VISIT})::BIGINT AS visit FROM range({events}) AS t(i))"""
    with connect(path.parent) as db:
        db.execute(f"COPY ({as_ga4(query) if nested else query}) TO {literal(path)}")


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
    parser.add_argument("--format", choices=["csv", "parquet", "nested"], default="csv", help="nested: GA4's Parquet")
    parser.add_argument("--session", default="30m")
    parser.add_argument("--short-ids", action="store_true", help="numbers for users, not 64 hexadecimal digits")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        layout = Layout(Path(folder), "benchmark")
        nested = arguments.format == "nested"
        path = Path(folder, "events.csv" if arguments.format == "csv" else "events.parquet")
        # In a process of its own, so that its memory is not counted.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(generate, path, arguments.events, arguments.short_ids, nested).result()
        print(f"{arguments.events:,} events, {path.stat().st_size / 1e6:,.0f} MB of {arguments.format}")
        columns = {"path": path.name, **(GA4_COLUMNS if nested else COLUMNS)}
        source = FilesSource.model_validate({"source": "files", "events": columns})

        def ingest_and_split() -> str:
            timed("ingest", lambda: source.ingest(layout))
            report = timed("split", lambda: source.split(SplitSettings(session=arguments.session), layout))
            return f"{report.sessions:,} sessions, hash {report.hash}"

        print(timed("file to split", ingest_and_split))
        timed("audit", lambda: audit(layout))


if __name__ == "__main__":
    main()
