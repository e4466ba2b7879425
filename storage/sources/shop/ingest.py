"""Joins a shop's event log to its catalogue, and writes both tables."""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from windowshop.storage.errors import DataError
from windowshop.storage.net.private_urls import hide_urls
from windowshop.storage.schemas import EVENTS
from windowshop.storage.sources.base import IngestReport
from windowshop.storage.sources.shop.catalogue import Catalogue, describe, read_catalogue
from windowshop.storage.sources.shop.event_log import EventLog, load_event_log
from windowshop.storage.sources.shop.settings import EventsFile, ShopSettings
from windowshop.storage.store.database import Connection, connect, literal
from windowshop.storage.store.disk import FORMAT_KEY, FORMAT_VERSION, replacing, write_table
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.load import Tally, read_ahead
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.table import listed
from windowshop.storage.tables.values.ids import (
    ROUNDED,
    is_rounded,
    merge_float_spellings,
    restore_leading_zeros,
    unwrapped,
)
from windowshop.storage.tables.values.nulls import NULL_WORDS

# A catalogue that explains fewer events than this is the wrong file, or joined on the wrong column.
MIN_MATCHED_SHARE = 0.05
_EXAMPLES = 5
_MAX_NOTES = 40
_SLICE_ROWS = 1 << 20
_ACCEPTED = "fault IS NULL AND item_id IS NOT NULL"


@dataclass
class _Join:
    """What became of each spelling of an item in the events."""

    events: dict[str, int]  # commonest first
    ids: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)

    def count(self, spellings: list[str]) -> int:
        return sum(self.events[spelling] for spelling in spellings)


def ingest_files(shop: ShopSettings, layout: Layout) -> IngestReport:
    events = shop.events
    items = shop.items
    timezone = shop.timezone
    tally = Tally(Rejects(layout.folder / "rejected.csv", shop.max_rejected))
    with connect(layout.folder) as connection:
        catalogue = read_catalogue(connection, items, layout.project, tally) if items else None
        log = load_event_log(connection, events, layout.project, timezone, tally)
        join = _join(connection, catalogue)
        tally.rejects.add_query(
            connection,
            """SELECT source, position, coalesce(fault, item_fault) AS reason,
                CASE WHEN fault IS NULL THEN item ELSE faulty_value END AS value, faulty_column
            FROM log LEFT JOIN spellings USING (item) WHERE reason IS NOT NULL ORDER BY serial""",
            column=f"coalesce(faulty_column, {literal(events.item)})",
        )
        reasons = tally.rejects.reasons
        rejected_file = tally.finish()
        accepted = join.count(list(join.ids))
        if not accepted:
            raise DataError(f"Every row of {log.name} was rejected. The reasons are in {rejected_file}.")
        unmatched = join.unmatched if catalogue else []
        if catalogue and join.count(unmatched) > (1 - MIN_MATCHED_SHARE) * accepted:
            raise _nothing_joins(join, catalogue, log)
        products = _products_from_events(connection, events, log, join, is_listed=catalogue is None)
        if catalogue:
            products = pa.concat_tables([catalogue.products, products])
        # Neither table is replaced until both are written.
        with replacing(layout.table("events")) as events_path, replacing(layout.table("products")) as products_path:
            write_table(hide_urls(products, layout), products_path)
            _write_events(connection, events_path)
    pa.default_memory_pool().release_unused()  # the next step may run in this process
    if respelled := [spelling for spelling, item in join.ids.items() if spelling != item]:
        example = f'"{respelled[0]}" is "{join.ids[respelled[0]]}"'
        tally.notes.insert(
            0, f"Events that spell their product otherwise ({join.count(respelled):,}) were joined: {example}."
        )
    more = [f"{len(tally.notes) - _MAX_NOTES:,} more notes are left out."] if len(tally.notes) > _MAX_NOTES else []
    return IngestReport(
        events=accepted,
        products=len(products),
        filtered=log.filtered,
        rejected=reasons,
        rejected_file=rejected_file,
        unmatched_events=join.count(unmatched),
        unmatched_examples=unmatched[:_EXAMPLES],
        notes=tally.notes[:_MAX_NOTES] + more,
    )


def _write_events(connection: Connection, path: Path) -> None:
    """Keep the files' order, so that the same input gives the same bytes. Joins lose it; sorting slices is cheap."""
    ((rows,),) = connection.execute("SELECT count(*) FROM loaded").fetchall()
    slices = (
        connection.sql(
            f"""SELECT "user", session, item_id, time, NULL::BIGINT AS sequence, price, source, position
            FROM log JOIN spellings USING (item)
            WHERE {_ACCEPTED} AND serial >= {start} AND serial < {start + _SLICE_ROWS} ORDER BY serial"""
        ).to_arrow_table()
        for start in range(0, rows, _SLICE_ROWS)
    )
    schema = EVENTS.with_metadata({FORMAT_KEY: str(FORMAT_VERSION)})
    rising = dict.fromkeys(["time", "position"], "DELTA_BINARY_PACKED")
    with pq.ParquetWriter(
        path, schema, use_dictionary=["source"], column_encoding=rising, write_statistics=False
    ) as writer:
        for events in read_ahead(slices):
            writer.write_table(events.cast(schema).combine_chunks(), row_group_size=_SLICE_ROWS // 8)


def _join(connection: Connection, catalogue: Catalogue | None) -> _Join:
    """Create the table `spellings`, which gives each `item` of the log its `item_id` or its `item_fault`."""
    counts = "SELECT item, count(*) FROM log WHERE fault IS NULL GROUP BY 1 ORDER BY 2 DESC, 1"
    join = _Join(dict(connection.execute(counts).fetchall()))
    for spelling in join.events:
        found = catalogue.ids.candidates(spelling) if catalogue else set()
        if len(found) == 1:
            (join.ids[spelling],) = found
        elif found:
            join.faults[spelling] = "the item may be several products of the catalogue"
        elif "\n" in spelling:
            join.faults[spelling] = "stray quotes run the item over several lines"
        elif is_rounded(spelling):
            join.faults[spelling] = ROUNDED
        elif not unwrapped(spelling) or (spelling.lower() in NULL_WORDS and spelling != "NA"):
            join.faults[spelling] = "no item"
        else:
            join.unmatched.append(spelling)
    join.ids |= merge_float_spellings(join.unmatched) | restore_leading_zeros(join.unmatched, join.ids)
    columns = [list(join.events), *([known.get(one) for one in join.events] for known in (join.ids, join.faults))]
    table = pa.table([pa.array(column, pa.string()) for column in columns], names=["item", "item_id", "item_fault"])
    connection.from_arrow(table).create("spellings")
    return join


def _products_from_events(
    connection: Connection, settings: EventsFile, log: EventLog, join: _Join, *, is_listed: bool
) -> pa.Table:
    """The products that no catalogue lists, each described by its latest event that has the cell."""
    items = sorted({join.ids[spelling] for spelling in join.unmatched})
    products: dict[str, dict[str, str | None]] = {item: {} for item in items}
    if log.descriptions:
        latest = ", ".join(f"arg_max({alias}, (time, serial))" for alias in log.descriptions)
        query = f"SELECT item_id, {latest} FROM log JOIN spellings USING (item) WHERE {_ACCEPTED} GROUP BY 1"
        for item, *cells in connection.execute(query).fetchall():
            if item in products:
                products[item] = dict(zip(log.descriptions.values(), cells, strict=True)) | {settings.item: item}
    return describe(products, settings, {}, {}, is_listed=is_listed)


def _nothing_joins(join: _Join, catalogue: Catalogue, log: EventLog) -> DataError:
    known = catalogue.products["item_id"][:_EXAMPLES].to_pylist()
    return DataError(
        f"{join.count(join.unmatched):,} of the {join.count(list(join.ids)):,} events of {log.name} match no product. "
        f"Their items look like {listed(join.unmatched[:_EXAMPLES])}; the catalogue's like {listed(known)}. "
        "Set `item` in `events` and in `items` to columns that hold the same IDs."
    )
