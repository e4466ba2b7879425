"""What carrying a model on saves and costs, on the orders of the UCI Online Retail data.

python benchmarks/nights/retail.py online-retail/orders.csv.gz [--nights 14] [--release PATH/bin/windowshop]

After one full training, each night's export has one more day, and `windowshop run` is timed as a whole. In the end a
model is trained from nothing on the last export, and both are asked about the days that follow. The exit status is 1 if
a night was not carried on and published, or if the NDCG@20 is more than 1% below the fresh model's.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import tomlkit

from windowshop.models import load
from windowshop.models.statistics import Resampled

OURS = str(Path(sys.executable).with_name("windowshop"))
LONGEST_PREFIX = 20
TOLERANCE = 0.01


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    summary: dict

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s, {self.cpu_seconds:6.1f} s of CPU, {self.summary['decision']['action']}"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("orders", type=Path)
    add("--nights", type=int, default=14)
    add("--test-days", type=int, default=10, help="the last days with orders, on which both models are asked")
    add("--days", type=int, help="use only so many of the first days with orders")
    add("--models", nargs="+", default=["blend"])
    add("--settings", type=json.loads, default={}, metavar="JSON", help="of blend, to make a trial run quick")
    add("--features", default="light")
    add("--release", metavar="PROGRAM", help="another release's `windowshop`, to time on the first night too")
    add("--keep", type=Path, metavar="DIR", help="leave the projects in this new folder")
    return parser.parse_args()


def read_orders(file: Path) -> list[date]:
    """Make the table `orders`, without returns and fees, and return its days."""
    duckdb.execute(
        """
        CREATE TABLE orders AS
        SELECT InvoiceNo AS invoice, CustomerID AS user_id, StockCode AS item_id, InvoiceDate AS time,
            Description AS title, UnitPrice AS price
        FROM read_csv(?, types={'InvoiceNo': 'VARCHAR', 'CustomerID': 'BIGINT'})
        WHERE Quantity > 0 AND UnitPrice > 0 AND regexp_matches(StockCode, '^[0-9]{5}')
        """,
        [str(file)],
    )
    return [day for (day,) in duckdb.sql("SELECT DISTINCT time::DATE FROM orders ORDER BY 1").fetchall()]


def configure(project: Path, options: argparse.Namespace, **keys: object) -> None:
    events = {"path": "events.parquet", "session": "invoice", "user": "user_id", "item": "item_id", "time": "time"}
    items = {"path": "products.parquet", "item": "item_id", "text": "title", "price": "price"}
    shop = {"source": "files", "models": options.models, "features": options.features, "events": events, "items": items}
    shop["settings"] = {"blend": options.settings}
    project.mkdir(parents=True, exist_ok=True)
    (project / "windowshop.toml").write_text(tomlkit.dumps({"datasets": {"shop": keys | shop}}))


def run(project: Path, until: date, program: str = OURS) -> Run:
    orders = duckdb.sql(f"FROM orders WHERE time::DATE <= '{until}'")
    orders.write_parquet(str(project / "events.parquet"))
    products = orders.aggregate("item_id, arg_min(title, (time, title)) AS title, median(price) AS price")
    products.order("item_id").write_parquet(str(project / "products.parquet"))
    cpu_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    started = time.perf_counter()
    done = subprocess.run([program, "run", "--json"], cwd=project, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
    return Run(seconds, cpu_seconds, json.loads(done.stdout)["datasets"]["shop"])


def compare(projects: dict[str, Path], days: list[date]) -> Resampled:
    """The NDCG@20 of each project's live model for the next line of an order, with the customer."""
    duckdb.execute(f"""
        CREATE TABLE lines AS  -- the file's order of an invoice's lines is often that of the catalogue
        SELECT *, row_number() OVER (PARTITION BY invoice ORDER BY md5(invoice || item_id)) AS place
        FROM (
            SELECT invoice, item_id, min(user_id) AS user_id, min(time) AS time FROM orders
            WHERE time::DATE BETWEEN '{days[0]}' AND '{days[-1]}' GROUP BY ALL
        );
        CREATE TABLE targets AS
        SELECT invoice || ' ' || place AS session_id, * FROM lines WHERE place BETWEEN 2 AND {LONGEST_PREFIX + 1}
    """)
    prefixes = duckdb.sql("""
        SELECT session_id, lines.item_id, lines.user_id, lines.time FROM targets JOIN lines USING (invoice)
        WHERE lines.place < targets.place ORDER BY session_id, lines.place
    """).to_arrow_table()
    gains = {}
    for name, project in projects.items():
        duckdb.register("lists", load(project / "store/models/shop").recommend_many(prefixes, 20)[0])
        found = duckdb.sql("""
            SELECT invoice, coalesce(1 / log2(rank + 1), 0) AS gain
            FROM targets LEFT JOIN lists USING (session_id, item_id) ORDER BY session_id
        """).fetchnumpy()
        gains[name] = [found["gain"]]
    return Resampled(gains, np.unique(found["invoice"], return_inverse=True)[1])


def main(options: argparse.Namespace, folder: Path) -> int:
    days = read_orders(options.orders)[: options.days]
    test_days = days[-options.test_days :]
    first, *new_days = days[-options.test_days - options.nights - 1 : -options.test_days]
    projects = {name: folder / name for name in ("carried on", "fresh")}

    configure(projects["carried on"], options, carry_on_days=options.nights)
    print(f"{first}: {run(projects['carried on'], first)}. The first run.", flush=True)
    nights = []
    for day in new_days:
        nights.append(night := run(projects["carried on"], day))
        print(f"{day}: {night}. {night.summary['training']}", flush=True)
    seconds = median(night.seconds for night in nights)
    cpu_seconds = median(night.cpu_seconds for night in nights)

    def against_a_night(other: Run) -> str:
        return f"{other}: {other.seconds / seconds:.1f}x a usual night, {other.cpu_seconds / cpu_seconds:.1f}x by CPU"

    # With the cached vectors, and without a live model that the gate might keep.
    shutil.copytree(projects["carried on"], projects["fresh"], ignore=shutil.ignore_patterns("models"))
    configure(projects["fresh"], options, carry_on_days=0)
    print(f"From nothing: {against_a_night(run(projects['fresh'], new_days[-1]))}.", flush=True)
    if options.release:
        configure(folder / "release", options)
        run(folder / "release", first, options.release)
        print(f"The other release's night: {against_a_night(run(folder / 'release', new_days[0], options.release))}.")

    found = compare(projects, test_days)
    carried_on, fresh = (found.interval(name).value for name in projects)
    lead = found.difference(*projects)
    print(
        f"NDCG@20 of {found.examples:,} targets from {test_days[0]} to {test_days[-1]}: {carried_on:.2%} carried on, "
        f"{fresh:.2%} fresh. That is {lead.value / fresh:+.1%} (95% interval {lead.low / fresh:+.1%} to "
        f"{lead.high / fresh:+.1%})."
    )
    summaries = [night.summary for night in nights]
    all_carried_on = all(one["models"][one["published"]]["carried_on"] and not one["held"] for one in summaries)
    return int(not all_carried_on or carried_on < (1 - TOLERANCE) * fresh)


if __name__ == "__main__":
    arguments = parse()
    with tempfile.TemporaryDirectory(prefix="nights-") as temporary:
        sys.exit(main(arguments, (arguments.keep or Path(temporary)).resolve()))
