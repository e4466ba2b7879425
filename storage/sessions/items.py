"""The `items` table of a split: which products can be recommended, and what training may know about them."""

import pyarrow as pa

from windowshop.storage.schemas import ITEMS
from windowshop.storage.sessions.filters import TRAIN
from windowshop.storage.sessions.protocols import Protocol
from windowshop.storage.store.database import Connection


def describe_items(db: Connection, protocol: Protocol) -> pa.Table:
    """Make the table `catalogue` of the products that can be recommended, and return it as ITEMS."""
    in_sessions = "" if protocol.whole_catalogue else "WHERE item IN (SELECT DISTINCT item FROM interactions)"
    db.execute(f"CREATE TABLE catalogue AS FROM products {in_sessions}")
    _count_sales(db)
    # Where the test part helped to choose the rows, being listed must not make an item known.
    listed = "listed" if protocol.whole_catalogue and not protocol.products_from_events else "false"
    query = f"""
        SELECT item_id, text, category, image,
            coalesce(price, training_median) AS price, coalesce(price, overall_median) AS current_price,
            NULL::INTEGER AS price_level,
            {listed} OR item IN (
                SELECT DISTINCT item FROM interactions SEMI JOIN (FROM sessions WHERE part = {TRAIN}) USING (session)
            ) AS known
        FROM catalogue LEFT JOIN (
            SELECT item, {_median("training")} AS training_median, {_median("overall")} AS overall_median
            FROM (SELECT item, price, {_running("training")}, {_running("overall")} FROM sales) GROUP BY item
        ) USING (item)
        ORDER BY item
    """
    return pa.table(db.sql(query)).cast(ITEMS)


def _count_sales(db: Connection) -> None:
    """Make `sales`: how often each item without a listed price sold at each price, in `training` and `overall`.

    Shops reuse a few prices, so this is far smaller than the events, and unlike DuckDB's `median` it can spill.
    """
    db.execute(f"""
        SET VARIABLE training_end = (SELECT max(time) FROM sessions WHERE part = {TRAIN});
        -- Held-out sessions that began by then, as many do where times are dates. Their sales are not training's.
        CREATE TABLE begun AS
        SELECT owner, min(start) AS start FROM sessions
        WHERE part <> {TRAIN} AND start <= getvariable('training_end') GROUP BY owner;
        SET VARIABLE first_begun = (SELECT coalesce(min(start), 'infinity') FROM begun);

        CREATE TABLE sales AS
        SELECT item, price, sum(training)::INTEGER AS training, sum(overall)::INTEGER AS overall
        FROM (
            SELECT item_id, price, (time <= getvariable('training_end'))::INTEGER AS training, 1 AS overall FROM events
            UNION ALL
            SELECT item_id, price, -1, 0 FROM owned_events JOIN begun USING (owner)
            WHERE time BETWEEN getvariable('first_begun') AND getvariable('training_end') AND time >= start
        ) JOIN (SELECT item_id, item FROM catalogue WHERE price IS NULL) USING (item_id)
        WHERE price IS NOT NULL GROUP BY item, price;
    """)


def _running(count: str) -> str:
    """SQL for the sales at this price or below, less those above it."""
    return f"""
        2 * sum({count}) OVER (PARTITION BY item ORDER BY price ROWS UNBOUNDED PRECEDING)
        - sum({count}) OVER (PARTITION BY item) AS {count}_balance
    """


def _median(count: str) -> str:
    return f"(min(price) FILTER ({count}_balance >= 0) + min(price) FILTER ({count}_balance > 0)) / 2"
