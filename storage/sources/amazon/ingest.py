"""From Amazon's review and metadata files to the `events` and `products` tables."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.net.private_urls import hide_urls
from windowshop.storage.sources.amazon.lines import PRODUCT_ROWS, REVIEW_ROWS, AmazonReader, Row
from windowshop.storage.sources.amazon.releases import Release
from windowshop.storage.sources.base import IngestReport
from windowshop.storage.store.database import Connection, connect, literal, write_queries
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.rejects import Rejects

_BATCH_ROWS = 50_000

# The same review is often listed twice. One of the same product at another time is another event.
_EVENTS = """
    CREATE TABLE events AS
    SELECT "user", item_id, time, min(position) AS position FROM reviews GROUP BY ALL;
    DROP TABLE reviews
"""
# Of a product's several rows, the first that has a value gives it.
_PRODUCTS = """
    CREATE TABLE products AS
    SELECT item_id, arg_min(text, position) AS text, arg_min(category, position) AS category,
        arg_min(price, position) AS price, arg_min(image, position) AS image, count(position) > 0 AS listed,
        NULL::BOOLEAN AS in_stock
    FROM (SELECT DISTINCT item_id FROM events) LEFT JOIN metadata USING (item_id)
    GROUP BY item_id
"""


def write_tables(
    reviews: Path, metadata: Path | None, release: Release, layout: Layout, max_rejected: float
) -> IngestReport:
    rejects = Rejects(layout.folder / "rejected.csv", max_rejected)
    reader = AmazonReader(release, rejects)
    with connect(layout.folder) as db:
        accepted = _load(db, "reviews", REVIEW_ROWS, reader.reviews(reviews))
        db.execute(_EVENTS)
        reviewed = set(db.sql("SELECT DISTINCT item_id FROM events").to_arrow_table()["item_id"].to_pylist())
        metadata_rows = reader.products(metadata, reviewed) if metadata and reviewed else iter(())
        described = _load(db, "metadata", PRODUCT_ROWS, metadata_rows)
        db.execute(_PRODUCTS)

        rejected_file = rejects.finish({name: lines} for name, lines in reader.lines_read.items())
        if not accepted:
            raise DataError(f"{reviews} holds no usable review. Check `release`, or delete it to download it again.")
        if metadata and not described:
            raise DataError(
                f"{metadata} describes none of the products in {reviews.name}. Check that both are of one category "
                "and release, or set `metadata = false`."
            )
        report = _report(db, accepted, described)
        _write(db, reviews.name, layout)
    report.rejected_products = rejects.count(metadata.name) if metadata else 0
    return report.model_copy(update={"rejected": rejects.reasons, "rejected_file": rejected_file})


def _load(db: Connection, name: str, schema: pa.Schema, rows: Iterator[Row]) -> int:
    """Stream `rows` into a table, which spills to disk when it is large. Return their number."""
    db.from_arrow(schema.empty_table()).create(name)
    count = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        db.from_arrow(pa.table(list(zip(*batch, strict=True)), schema=schema)).insert_into(name)
        count += len(batch)
    return count


def _write(db: Connection, source: str, layout: Layout) -> None:
    # File order is by product, which says nothing about the order of one day's reviews: `sequence` stays null.
    events = f"""
        SELECT "user", NULL::VARCHAR AS session, item_id, time, NULL::BIGINT AS sequence, NULL::DOUBLE AS price,
            {literal(source)} AS source, position
        FROM events ORDER BY position
    """
    db.register("photos", hide_urls(db.sql("SELECT item_id, image FROM products").to_arrow_table(), layout))
    products = """
        SELECT products.* REPLACE (photos.image AS image) FROM products JOIN photos USING (item_id) ORDER BY item_id
    """
    write_queries(db, layout, events=events, products=products)


def _report(db: Connection, accepted: int, described: int) -> IngestReport:
    [(events, unmatched)] = db.sql(
        "SELECT count(*), count(*) FILTER (NOT listed) FROM events JOIN products USING (item_id)"
    ).fetchall()
    [(products, listed, titles, prices, photos)] = db.sql(
        "SELECT count(*), count(*) FILTER (listed), count(text), count(price), count(image) FROM products"
    ).fetchall()
    examples = db.sql("SELECT item_id FROM products WHERE NOT listed ORDER BY item_id LIMIT 5").fetchall()

    notes = []
    if accepted > events:
        notes.append(f"Duplicate reviews (same reviewer, product and time) left out: {accepted - events:,}.")
    if described > listed:
        notes.append(f"Duplicate metadata rows merged: {described - listed:,}.")
    if listed:
        notes.append(
            f"Of {products:,} reviewed products, {listed:,} have metadata, {titles:,} a title, "
            f"{prices:,} a price and {photos:,} a photo."
        )
    else:
        notes.append("No metadata was read, so products have no text, category, price or photo.")
    return IngestReport(
        events=events,
        products=products,
        filtered=accepted - events,
        # Without metadata there is no catalogue to match.
        unmatched_events=unmatched if listed else 0,
        unmatched_examples=[item_id for (item_id,) in examples] if listed else [],
        notes=notes,
    )
