"""Any table's cells, as `load` gives them."""

from windowshop.storage.store.database import connect
from windowshop.storage.tables.formats import open_tables
from windowshop.storage.tables.load import Tally, load
from windowshop.storage.tables.rejects import Rejects
from windowshop.storage.tables.settings import TableSettings


def opened(*paths, wanted=(), **settings):
    return open_tables(paths, TableSettings(path=str(paths[0]), **settings), wanted)


def cells(paths, *columns, lists=(), numbers=(), **settings):
    """Rows of the position and `columns`. `lists` and `numbers` are places among `columns`."""
    paths = paths if isinstance(paths, list) else [paths]
    folder = paths[0].parent
    aliases = {f"c{place}": column for place, column in enumerate(columns)}
    tally = Tally(Rejects(folder / "rejected.csv", max_rejected=1))
    kinds = {"lists": [f"c{place}" for place in lists], "numbers": [f"c{place}" for place in numbers]}
    with connect(folder) as connection:
        load(connection, "loaded", opened(*paths, wanted=columns, **settings), aliases, tally, **kinds)
        rows = connection.sql(f"SELECT position, {', '.join(aliases)} FROM loaded ORDER BY serial").fetchall()
    assert sum(tally.tables[0].values()) == len(rows) + sum(tally.rejects.reasons.values())
    tally.finish()
    return rows
