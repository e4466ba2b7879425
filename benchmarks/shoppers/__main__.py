"""What knowing the shopper adds. A project is trained on the older events, and asked about the rest as a site would.

python benchmarks/shoppers retail online-retail/orders.csv.gz PROJECT [--copies 10]
python benchmarks/shoppers taobao taobao/events.parquet PROJECT [--objective purchases]
"""

import argparse
import resource
import time
from pathlib import Path

import duckdb
import pyarrow as pa

from windowshop.models.saved_model import SavedModel
from windowshop.pipelines import train

LONGEST_PREFIX = 10


def ranks(model: SavedModel, events: pa.Table, targets: pa.Table, k: int) -> tuple[float, float]:
    """The hit rate and the MRR. `targets` has each session's `item_id`."""
    rows = model.listing.rows
    lists = model.recommend_many(events, k)[0]
    found = zip(*(lists[name].to_pylist() for name in ("session_id", "item_id", "rank")), strict=True)
    wanted = dict(zip(targets["session_id"].to_pylist(), map(rows.get, targets["item_id"].to_pylist()), strict=True))
    hits = [rank for session, item, rank in found if rows[item] == wanted[session]]
    return 100 * len(hits) / len(wanted), 100 * sum(1 / rank for rank in hits) / len(wanted)


def trained(events: pa.Table, project: Path, **keys: object) -> SavedModel:
    started = time.perf_counter()
    model = train(events, project=project, models=["blend"], **keys)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    seconds = f"{time.perf_counter() - started:.0f} s, {time.process_time():.0f} s of CPU"
    print(f"{len(events):,} events: {seconds}, {peak:.1f} GB")
    return model


def retail(options: argparse.Namespace) -> None:
    """The last 14 days are the test. Each further copy has invoices and customers of its own."""
    duckdb.execute(
        "CREATE TABLE orders AS FROM read_csv(?, types={'InvoiceNo': 'VARCHAR', 'CustomerID': 'BIGINT'})",
        [options.file],
    )
    duckdb.execute("SET VARIABLE cut = (SELECT max(InvoiceDate) - INTERVAL 14 DAY FROM orders)")
    older = f"""SELECT * EXCLUDE (range)
        REPLACE (InvoiceNo || range AS InvoiceNo, CustomerID + 100000 * range AS CustomerID)
        FROM orders, range({options.copies}) WHERE InvoiceDate <= getvariable('cut') ORDER BY InvoiceDate, 1, 2"""
    model = trained(duckdb.sql(older).to_arrow_table(), options.project, features="light")
    offered = model.recommender.catalogue.offered
    duckdb.register("fees", pa.table({"fee": [item for item, row in model.listing.rows.items() if not offered[row]]}))
    duckdb.execute(f"""
        CREATE TABLE lines AS
        SELECT InvoiceNo AS invoice, CustomerID AS user_id, StockCode AS item_id, min(InvoiceDate) AS time FROM orders
        WHERE Quantity > 0 AND CustomerID IS NOT NULL AND StockCode NOT IN (FROM fees) GROUP BY ALL;
        CREATE TABLE later AS  -- the file's order of an invoice's lines is often that of the catalogue
        SELECT *, row_number() OVER (PARTITION BY invoice ORDER BY md5(invoice || item_id)) AS place
        FROM lines WHERE time > getvariable('cut');
        CREATE TABLE targets AS
        SELECT invoice || ' ' || place AS session_id, * FROM later WHERE place BETWEEN 2 AND {LONGEST_PREFIX + 1}
    """)
    prefixes = duckdb.sql("""
        SELECT session_id, later.item_id, later.user_id, later.time FROM targets JOIN later USING (invoice)
        WHERE later.place < targets.place ORDER BY session_id, later.place
    """).to_arrow_table()
    targets = duckdb.table("targets").to_arrow_table()
    known = ranks(model, prefixes, targets, 20)[0]
    bare = ranks(model, prefixes.select(["session_id", "item_id"]), targets, 20)[0]
    print(
        f"hit@20 of {len(targets):,} prefixes: {known:.2f} with the customer, {bare:.2f} without: {known / bare:.2f}x"
    )

    customers = duckdb.sql("""
        SELECT user_id, bought, list(item_id ORDER BY orders DESC, last DESC, item_id)[:10] FROM (
            SELECT user_id, item_id, count(*) AS orders, max(time) AS last FROM lines
            WHERE time <= getvariable('cut') GROUP BY ALL
        ) JOIN (SELECT user_id, list(item_id) AS bought FROM later GROUP BY 1) USING (user_id) GROUP BY user_id, bought
    """).fetchall()

    def precision(lists: list[list[str]]) -> float:
        rows = model.listing.rows.get
        pairs = zip(lists, customers, strict=True)
        return 10 * sum(len({*map(rows, items)} & {*map(rows, own[1])} - {None}) for items, own in pairs) / len(lists)

    ours = precision(list(model.recommend_each([{"user": str(user)} for user, _, _ in customers], 10)))
    own = precision([most_bought for _, _, most_bought in customers])
    print(
        f"precision@10 for {len(customers)} customers: {ours:.2f} for you, {own:.2f} own most-bought: {ours / own:.2f}x"
    )


def taobao(options: argparse.Namespace) -> None:
    """Each user's first purchase of the last day, from all their earlier events."""
    duckdb.execute("CREATE TABLE events AS FROM read_parquet(?)", [options.file])
    duckdb.execute("SET VARIABLE cut = (SELECT max(timestamp) - 86400 FROM events)")
    older = duckdb.sql("FROM events WHERE timestamp <= getvariable('cut')").to_arrow_table()
    model = trained(older, options.project, features="none", repeats="keep", objective=options.objective)
    duckdb.execute("""
        CREATE TABLE targets AS
        SELECT user_id AS session_id, arg_min(item_id, (timestamp, item_id))::VARCHAR AS item_id,
            min(timestamp) AS bought
        FROM events WHERE event_type = 'buy' AND timestamp > getvariable('cut') GROUP BY 1
    """)
    earlier = duckdb.sql("""
        SELECT session_id, events.item_id, event_type, timestamp AS time FROM events
        JOIN targets ON user_id = session_id WHERE timestamp < bought ORDER BY session_id, timestamp, 2
    """).to_arrow_table()
    targets = duckdb.sql("FROM targets WHERE session_id IN (SELECT session_id FROM earlier)").to_arrow_table()
    typed = ranks(model, earlier, targets, 20)[1]
    bare = ranks(model, earlier.select(["session_id", "item_id"]), targets, 20)[1]
    print(f"MRR@20 of {len(targets):,} users: {typed:.2f} with types and times, {bare:.2f} bare: {typed / bare:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", choices=["retail", "taobao"])
    parser.add_argument("file")
    parser.add_argument("project", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--objective", default="next")
    arguments = parser.parse_args()
    {"retail": retail, "taobao": taobao}[arguments.data](arguments)
