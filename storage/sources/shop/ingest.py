"""Reads a shop's event log and catalogue, and writes the `events`, `products`, `listing` and `gallery` tables."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.net.private_urls import hide, with_images
from windowshop.storage.schemas import EVENT_TYPES, EVENTS, GALLERY
from windowshop.storage.sessions.forgotten import Forgotten
from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.shop.catalogue.read import Catalogue, read_catalogue
from windowshop.storage.sources.shop.events.lists import is_among
from windowshop.storage.sources.shop.events.log import EventLog, load_event_log
from windowshop.storage.sources.shop.join import Join, join_events, products_from_events
from windowshop.storage.sources.shop.products import Product, as_tables
from windowshop.storage.sources.shop.settings import EventType, ShopSettings
from windowshop.storage.store.database import Connection, connect, literal
from windowshop.storage.store.disk import FORMAT_KEY, FORMAT_VERSION, replacing, write_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.load import Tally, read_ahead
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.table import LIST_SEPARATOR, listed
from windowshop.storage.tables.values.ids import IdIndex

# A catalogue that explains fewer events than this is the wrong file, or joined on the wrong column.
MIN_MATCHED_SHARE = 0.05
_EXAMPLES = 5
_CHOICES: tuple[EventType, ...] = "view", "cart", "purchase"
_MAX_NOTES = 40
_SLICE_ROWS = 1 << 20
_ACCEPTED = "fault IS NULL AND item_id IS NOT NULL"


def ingest_files(shop: ShopSettings, layout: Layout) -> IngestReport:
    tally = Tally(Rejects(layout.folder / "rejected.csv", shop.max_rejected))
    with connect(layout.folder) as connection:
        catalogue = read_catalogue(connection, shop.items, shop.merge, layout.project, tally) if shop.items else None
        rejected_products = sum(tally.rejects.reasons.values())
        log = load_event_log(connection, shop, layout.project, tally)
        forgotten = Forgotten.of(layout).leave_out(connection, "loaded_rows")
        join = join_events(connection, catalogue)
        tally.rejects.add_query(
            connection,
            """SELECT source, position, coalesce(fault, item_fault) AS reason,
                CASE WHEN fault IS NULL THEN item ELSE faulty_value END AS value, faulty_column
            FROM log LEFT JOIN spellings USING (item) WHERE reason IS NOT NULL ORDER BY serial""",
            column=f"coalesce(faulty_column, {literal(shop.events.item[0])})",
        )
        reasons = tally.rejects.reasons
        rejected_file = tally.finish()
        accepted = join.count(list(join.ids))
        if not accepted:
            raise DataError(f"Every row of {log.name} was rejected. The reasons are in {rejected_file}.")
        unmatched = join.unmatched if catalogue else []
        if catalogue and join.count(unmatched) > (1 - MIN_MATCHED_SHARE) * accepted:
            raise _nothing_joins(join, catalogue, log)
        tally.notes[:0] = _respelling_notes(join)
        products, notes = products_from_events(connection, shop, log, join)
        products = [*catalogue.products, *products] if catalogue else products
        aliases = [*join.aliases(catalogue), *((item, one.item_id) for one in products for item in one.variant_ids)]
        tally.notes += notes + _withhold(products, aliases, shop.not_offered)
        details, listing = as_tables(products, aliases)
        # No table is replaced until all are written.
        with (
            replacing(layout.table("events")) as events_path,
            replacing(layout.table("products")) as products_path,
            replacing(layout.table("listing")) as listing_path,
            replacing(layout.table("gallery")) as gallery_path,
        ):
            details, gallery = _with_hidden_urls(details, products, layout)
            write_table(details, products_path)
            write_table(gallery, gallery_path)
            write_table(listing, listing_path)
            _write_events(connection, log, events_path)
    pa.default_memory_pool().release_unused()  # the next step may run in this process
    more = [f"{len(tally.notes) - _MAX_NOTES:,} more notes are left out."] if len(tally.notes) > _MAX_NOTES else []
    return IngestReport(
        events=accepted,
        products=len(products),
        filtered=log.filtered + forgotten,
        rejected=reasons,
        rejected_products=rejected_products,
        rejected_file=rejected_file,
        unmatched_events=join.count(unmatched),
        unmatched_examples=_examples(unmatched),
        types={word: name for name in _CHOICES for word in log.types[name]},
        notes=tally.notes[:_MAX_NOTES] + more,
    )


def _with_hidden_urls(details: pa.Table, products: list[Product], layout: Layout) -> tuple[pa.Table, pa.Table]:
    """PRODUCTS and GALLERY."""
    hidden = iter(hide([image for product in products for image in product.images], layout))
    images = [[next(hidden) for _ in product.images] for product in products]
    gallery = pa.table([details["item_id"], [own[1:] for own in images]], schema=GALLERY)
    return with_images(details, [own[0] if own else None for own in images]), gallery


def _respelling_notes(join: Join) -> list[str]:
    firsts = {spelling: spelling.split(LIST_SEPARATOR)[0] for spelling in join.ids}
    respelled = [one for one, first in firsts.items() if first != join.ids[one] and join.events[one]]
    if not respelled:
        return []
    example = f'"{firsts[respelled[0]]}" is "{join.ids[respelled[0]]}"'
    return [f"Events that spell their product otherwise ({join.count(respelled):,}) were joined: {example}."]


def _withhold(products: list[Product], aliases: list[tuple[str, str]], ids: tuple[str, ...]) -> list[str]:
    """Apply `not_offered`, and return notes."""
    if not ids:
        return []
    by_id = {product.item_id: product for product in products}
    index = IdIndex(by_id, {alias: {item} for alias, item in aliases})
    found = {item for one in ids for item in index.candidates(one)}
    for item in found:
        by_id[item].offered = False
    return [f"The {len(ids):,} IDs in `not_offered` name {len(found):,} products, which are never recommended."]


def _examples(spellings: list[str]) -> list[str]:
    return [spelling.split(LIST_SEPARATOR)[0] for spelling in spellings[:_EXAMPLES]]


def _write_events(connection: Connection, log: EventLog, path: Path) -> None:
    """Keep the files' order, so that the same input gives the same bytes. Joins lose it; sorting slices is cheap."""
    ((rows,),) = connection.execute("SELECT count(*) FROM loaded").fetchall()
    known = " ".join(f"WHEN {is_among(log.types[name])} THEN {EVENT_TYPES.index(name)}" for name in _CHOICES)
    # A column in which no word is known is not one of types.
    other = EVENT_TYPES.index("other") if any(log.types[name] for name in _CHOICES) else 0
    slices = (
        connection.sql(
            f"""SELECT "user", session, item_id, time, NULL::BIGINT AS sequence, price, source, position,
                CASE {known} WHEN type IS NULL THEN 0 ELSE {other} END AS type
            FROM log JOIN spellings USING (item)
            WHERE {_ACCEPTED} AND serial >= {start} AND serial < {start + _SLICE_ROWS} ORDER BY serial"""
        ).to_arrow_table()
        for start in range(0, rows, _SLICE_ROWS)
    )
    schema = EVENTS.append(pa.field("type", pa.int8())).with_metadata({FORMAT_KEY: str(FORMAT_VERSION)})
    rising = dict.fromkeys(["time", "position"], "DELTA_BINARY_PACKED")
    with pq.ParquetWriter(
        path, schema, use_dictionary=["source"], column_encoding=rising, write_statistics=False
    ) as writer:
        for events in read_ahead(slices):
            writer.write_table(events.cast(schema).combine_chunks(), row_group_size=_SLICE_ROWS // 8)


def _nothing_joins(join: Join, catalogue: Catalogue, log: EventLog) -> DataError:
    known = [product.shown_id for product in catalogue.products[:_EXAMPLES]]
    return DataError(
        f"{join.count(join.unmatched):,} of the {join.count(list(join.ids)):,} events of {log.name} match no product. "
        f"Their items look like {listed(_examples(join.unmatched))}; the catalogue's like {listed(known)}. "
        "Set `item` in `events` and in `items` to columns that hold the same IDs."
    )
