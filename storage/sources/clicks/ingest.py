"""Yoochoose's and Diginetica's files, as EVENTS and PRODUCTS."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.sources.base import IngestReport, Source
from windowshop.storage.store.database import Connection, connect, literal, write_queries
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.settings import TableSettings
from windowshop.storage.tables.values.nulls import without_null_words
from windowshop.storage.tables.values.times import is_plausible


class ClickTables:
    """Read the clicks, then any attributes of their items, then `write`."""

    def __init__(self, db: Connection, source: Source, layout: Layout) -> None:
        self._db = db
        self._layout = layout
        self._tally = Tally(Rejects(layout.folder / "rejected.csv", source.max_rejected))
        self._rejected_products = 0
        db.execute("CREATE TABLE category (item_id VARCHAR, category VARCHAR)")
        db.execute("CREATE TABLE price (item_id VARCHAR, price DOUBLE)")

    def read_clicks(self, path: Path, columns: Mapping[str, str], header: tuple[str, ...] | None = None) -> None:
        """`columns` names the file's `visit`, `item` and `moment`, and where it has them its `visitor` and `step`."""
        user, sequence = (
            without_null_words(alias) if alias in columns else "NULL::VARCHAR" for alias in ("visitor", "step")
        )
        faults = {
            "no session": "session IS NULL",
            "no item": "item_id IS NULL",
            "the time cannot be read": f"NOT coalesce({is_plausible('time')}, false)",
        }
        if "step" in columns:
            faults[f"{columns['step']} is not a number"] = "sequence IS NULL"
        select = f"""
            position, {user} AS "user", {without_null_words("visit")} AS session,
            {without_null_words("item")} AS item_id, try_cast(moment AS TIMESTAMP) AS time,
            try_cast({sequence} AS BIGINT) AS sequence
        """
        self._load("clicks", path, columns, select, faults, header)

    def read_attribute(self, path: Path, name: str, item: str, column: str, value: str, valid: str = "true") -> None:
        """Fill the products' `name` with `value`, SQL over the file's `column` as `cell`. An item's first row wins."""
        faults = {"no item": "item_id IS NULL", f"{column} cannot be read": f"cell IS NOT NULL AND NOT ({valid})"}
        select = f"position, item AS item_id, {without_null_words('text')} AS cell"
        before = sum(self._tally.rejects.reasons.values())
        self._load("attribute", path, {"item": item, "text": column}, select, faults)
        self._rejected_products += sum(self._tally.rejects.reasons.values()) - before
        self._db.execute(f"""
            INSERT INTO {name} SELECT item_id, arg_min({value}, position) FROM attribute WHERE fault IS NULL GROUP BY 1
        """)

    def write(self) -> IngestReport:
        rejected = self._tally.rejects.reasons
        rejected_file = self._tally.finish()
        self._db.execute("""
            CREATE VIEW events AS
            SELECT "user", session, item_id, time, sequence, NULL::DOUBLE AS price, source, position
            FROM clicks WHERE fault IS NULL;
            -- The clicks decide which products there are, so none counts as listed.
            CREATE TABLE products AS
            SELECT item_id, NULL::VARCHAR AS text, category, price, NULL::VARCHAR AS image, false AS listed,
                NULL::BOOLEAN AS in_stock
            FROM (SELECT DISTINCT item_id FROM events)
            LEFT JOIN category USING (item_id) LEFT JOIN price USING (item_id) ORDER BY item_id;
        """)
        ((events, products),) = self._db.execute(
            "SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM products)"
        ).fetchall()
        if not events:
            raise DataError(f"{next(iter(self._tally.tables[0]))} holds no usable clicks. Use the file as published.")
        write_queries(self._db, self._layout, events="FROM events", products="FROM products")
        return IngestReport(
            events=events,
            products=products,
            rejected=rejected,
            rejected_products=self._rejected_products,
            rejected_file=rejected_file,
            notes=self._tally.notes,
        )

    def _load(
        self,
        view: str,
        path: Path,
        columns: Mapping[str, str],
        select: str,
        faults: Mapping[str, str],
        header: tuple[str, ...] | None = None,
    ) -> None:
        """Make `view` with the first of `faults` that each row has, and reject those rows."""
        reasons = " ".join(f"WHEN {test} THEN {literal(reason)}" for reason, test in faults.items())
        parsed = f"SELECT {select}, concat_ws(' ', {', '.join(columns)}) AS written FROM cells"
        tables = open_tables([path], TableSettings(path=str(path), columns=header), list(columns.values()))
        query = f"""
            SELECT * EXCLUDE (written), CASE WHEN fault IS NOT NULL THEN written END AS value
            FROM (SELECT *, CASE {reasons} END AS fault FROM ({parsed}))
        """
        load(self._db, view, tables, columns, self._tally, query=query)
        rejected = (
            f"SELECT source, position, fault AS reason, value FROM {view} WHERE fault IS NOT NULL ORDER BY serial"
        )
        self._tally.rejects.add_query(self._db, rejected)


@contextmanager
def click_tables(source: Source, layout: Layout) -> Iterator[ClickTables]:
    with connect(layout.folder) as db:
        yield ClickTables(db, source, layout)
