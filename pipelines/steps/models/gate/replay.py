"""Held-out sessions as the requests that a shop would have sent, with types, times and the customer.

Every model gets the same history for a session: the one in the folder that holds the session out. A model's own would
be older or newer than its rival's, cover another window, or have another salt, and none of that says how good it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Catalogue, entries
from windowshop.models.data.sessions import Floats, Indices, Objective, Prefixes, spans
from windowshop.models.data.succession import renamed
from windowshop.models.histories import Histories
from windowshop.models.query import User
from windowshop.models.requests.shoppers import Shoppers
from windowshop.models.saved_model import CUSTOMERS_PER_CHUNK
from windowshop.pipelines.steps.models.gate.export import day_numbers, model_listing

TARGETS_PER_SESSION = 10  # the last ones, so that a long session decides no more than others


class _HistoriesByKey(Histories):
    """A holdout has no user's ID, only their key."""

    def _keys(self, salt: str, users: Sequence[User | None]) -> Indices:
        return np.array(users, dtype=np.int64)


@dataclass(frozen=True)
class Examples:
    folder: Path
    ids: list[str]  # what each row of the folder's catalogue is called now
    shoppers: Shoppers  # for each target, the events before it, in those rows
    targets: list[str]
    objective: Objective
    weights: Floats
    sessions: Indices
    days: Indices

    @classmethod
    def of(cls, table: pa.Table, folder: Path, products: Catalogue, offered: set[str], objective: Objective) -> Self:
        """`table` has some of the folder's held-out sessions, in the IDs of the `products`."""
        own = model_listing(folder)
        new_ids = renamed(own, products)
        ids = [new_ids.get(item, item) for item in own.ids]
        column, owners = entries(table["items"])
        items = column.to_pylist()
        places = np.arange(len(items)) - np.searchsorted(owners, owners)
        weights = entries(table[objective])[0].to_numpy() if objective in table.column_names else np.ones(len(items))

        asked = np.flatnonzero((places > 0) & (weights > 0))
        later = np.searchsorted(owners[asked], owners[asked], side="right") - 1 - np.arange(len(asked))
        asked = asked[(later < TARGETS_PER_SESSION) & np.array([items[at] in offered for at in asked], dtype=bool)]
        sessions = owners[asked]
        if "events" in table.column_names:
            shoppers = _visits_until(table, sessions, entries(table["places"])[0].to_numpy()[asked])
        else:
            rows = {item: row for row, item in enumerate(ids)}
            seen = np.array([rows[item] for item in items], dtype=np.int64)
            before = spans(asked - places[asked], places[asked])[1]
            shoppers = Shoppers(seen[before], np.cumsum([0, *places[asked]]), None, None)
        days = day_numbers(table["time"])[sessions]
        return cls(folder, ids, shoppers, [items[at] for at in asked], objective, weights[asked], sessions, days)

    def prefixes(self, rows: Indices) -> Iterator[Prefixes]:
        """In chunks, for a model that has each of `ids` in one of these `rows`, or -1.

        A history holds the held-out session and later ones too. As in serving, it is cut where the session opens.
        """
        shoppers = replace(self.shoppers, items=np.append(rows, -1)[self.shoppers.items])
        histories = _HistoriesByKey(self.folder)
        for start in range(0, len(shoppers), CUSTOMERS_PER_CHUNK):
            yield shoppers[start : start + CUSTOMERS_PER_CHUNK].prefixes(histories, lambda: rows)


def _visits_until(table: pa.Table, sessions: Indices, lengths: Indices) -> Shoppers:
    events, owners = entries(table["events"])
    before = spans(np.searchsorted(owners, sessions), lengths)[1]
    items, types, times = (events.field(name).to_numpy()[before] for name in ("item", "type", "time"))
    customers = table["customer"].fill_null(0).to_numpy()[sessions].tolist()
    return Shoppers(items, np.cumsum([0, *lengths]), (types, times), customers)
