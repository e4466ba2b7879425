"""The shoppers of a request, from queries or from a table of events, and as the prefixes that models read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import ValidationError

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.ids import Rows
from windowshop.models.data.sessions import Floats, Indices, Prefixes
from windowshop.models.data.timeline import UNKNOWN, Context, Events
from windowshop.models.errors import ModelError
from windowshop.models.histories import Histories
from windowshop.models.query import Event, Placement, Query, User
from windowshop.models.requests.dialect import Dialect

Session = Query | Mapping[str, Any] | Iterable[str | Event | Mapping[str, Any]]


class Asked(NamedTuple):
    """A query, in a form that costs bare IDs nothing."""

    ids: list[str]
    events: dict[int, Event]  # by place, of those that are more than an ID
    user: User | None
    placement: Placement

    @classmethod
    def of(cls, session: Session, user: User | None, placement: Placement) -> Self:
        """What a query says itself goes before `user` and `placement`."""
        if isinstance(session, str):
            raise TypeError(f"A session is a list of item IDs, such as [{session!r}].")
        if type(session) is list and all(type(item) is str for item in session):
            return cls(session, {}, user, placement)
        if isinstance(session, Mapping):
            session = _query(session)
        if isinstance(session, Query):
            own = session.placement if "placement" in session.model_fields_set else placement
            return cls.of(session.items, user if session.user is None else session.user, own)
        entries = list(map(_entry, session))
        events = {place: entry for place, entry in enumerate(entries) if isinstance(entry, Event)}
        return cls([entry.id if isinstance(entry, Event) else entry for entry in entries], events, user, placement)


@dataclass(frozen=True)
class Shoppers:
    """Shopper `i` has the events `offsets[i]:offsets[i + 1]`."""

    items: Indices  # -1 for an unknown ID
    offsets: Indices
    details: tuple[Indices, Floats] | None  # the types and times; None for bare IDs
    users: Sequence[User | None] | None

    @classmethod
    def of(cls, queries: Sequence[Asked], rows: Rows, dialect: Dialect) -> tuple[Self, list[list[str]]]:
        """With the IDs of each query that are unknown."""
        items: list[int] = []
        offsets = [0]
        unknown = []
        details = users = None
        for query in queries:
            found = rows.find(query.ids)
            unknown.append([item for item, row in zip(query.ids, found, strict=True) if row < 0] if -1 in found else [])
            if query.events:
                types, times = details = details or _no_details(sum(len(query.ids) for query in queries))
                for place, event in query.events.items():
                    types[len(items) + place] = dialect.type_number(event.type)
                    times[len(items) + place] = dialect.seconds(event.time)
            if query.user is not None:
                users = users or [query.user for query in queries]
            items += found
            offsets.append(len(items))
        return cls(np.array(items, dtype=np.int64), np.array(offsets), details, users), unknown

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice) -> Self:
        offsets = self.offsets[rows.start : rows.stop + 1]
        events = slice(offsets[0], offsets[-1])
        details = self.details and (self.details[0][events], self.details[1][events])
        return type(self)(self.items[events], offsets - offsets[0], details, self.users and self.users[rows])

    def prefixes(self, histories: Histories | None, products: Callable[[], Indices]) -> Prefixes:
        """Of the known items, repeats included. `products` gives the row that now serves each item of a history."""
        if self.details is None and self.users is None:
            return Prefixes(*_known(self.items, self.offsets))
        session = self._in_order()
        firsts = self.offsets[:-1]
        ends = self.offsets[1:]
        times = np.concatenate([session.times, [np.nan]])
        has_events = ends > firsts
        opened = times[np.where(has_events, firsts, -1)]
        now = times[ends * has_events - 1]
        if not (histories and self.users and (earlier := histories.of(self.users))):
            return Prefixes(*_known(session.items, self.offsets), Context(session, firsts, firsts, ends, opened, now))

        # Each shopper's history, and then their session.
        served = products()
        parts = []
        bounds = [0]
        for history, (first, end) in zip(earlier, pairwise(self.offsets.tolist()), strict=True):
            parts.append((served[history.items], history.types, history.times))
            parts.append((session.items[first:end], session.types[first:end], session.times[first:end]))
            start = bounds[-1] + len(history)
            bounds += start, start + end - first
        events = Events(*map(np.concatenate, zip(*parts, strict=True)))
        places = np.array(bounds)
        context = Context(events, places[:-1:2].copy(), places[1::2].copy(), places[2::2].copy(), opened, now)
        return Prefixes(*_known(session.items, self.offsets), context)

    def _in_order(self) -> Events:
        """By time, for each shopper whose events all have one."""
        events = Events(self.items, *(self.details or _no_details(len(self.items))))
        if not np.count_nonzero(events.times[1:] < events.times[:-1]):
            return events
        owners = np.repeat(np.arange(len(self)), np.diff(self.offsets))
        lacks_a_time = np.bincount(owners, np.isnan(events.times), len(self)) > 0
        return events[np.lexsort((np.where(lacks_a_time[owners], 0, events.times), owners))]


def read_events(events: Any, catalogue: Catalogue, dialect: Dialect) -> tuple[pa.Array, Shoppers, list[str]]:
    """A table's session IDs, its shoppers in that order, and the item IDs that the catalogue lacks."""
    try:
        events = pa.table(events)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise ModelError(
            "The sessions must be an Arrow table, or a pandas or Polars frame with one type in each column."
        ) from error
    names = events.column_names
    if missing := [name for name in ("session_id", "item_id") if name not in names]:
        raise ModelError(f"The sessions lack {' and '.join(missing)}; they have {', '.join(names)}.")
    if events["session_id"].null_count:
        raise ModelError("Some rows have no session_id. Fill it in, or leave those rows out.")
    try:
        session_ids = _plain_ids(events["session_id"])
        item_ids = _plain_ids(events["item_id"]).cast(pa.string())
        sessions = pc.unique(session_ids)
    except pa.ArrowException as error:
        raise ModelError(f"session_id and item_id must hold one text or whole number a row ({error}).") from error
    owners = pc.index_in(session_ids, sessions).to_numpy()
    items = rows_in(catalogue, item_ids)
    order = np.flatnonzero(item_ids.is_valid().to_numpy())
    order = order[np.argsort(owners[order], kind="stable")]
    types, times = _no_details(len(events))
    users = None
    try:
        if "event_type" in names:
            types = _converted(events["event_type"], dialect.type_number, np.int64)
        if "time" in names:
            times = _converted(events["time"], dialect.seconds, np.float64)
        if "user_id" in names:
            users = _users(_converted(events["user_id"], _user, object), owners, len(sessions))
    except (pa.ArrowException, OverflowError):
        raise ModelError("user_id, event_type and time must hold one value a row.") from None
    details = (types[order], times[order]) if {"event_type", "time"} & {*names} else None
    shoppers = Shoppers(items[order], np.searchsorted(owners[order], np.arange(len(sessions) + 1)), details, users)
    return sessions, shoppers, pc.unique(item_ids.filter(pa.array(items < 0)).drop_null()).to_pylist()


def _validated(kind: type[Query] | type[Event], values: Mapping[str, Any]) -> Any:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise ModelError(f"`{first['loc'][0]}` of a session's {kind.__name__.lower()}: {problem}.") from None


def _query(values: Mapping[str, Any]) -> Query:
    items = values.get("items", [])
    if isinstance(items, Iterable) and not isinstance(items, str | Mapping):
        items = list(map(_entry, items))
    query: Query = _validated(Query, {**values, "items": items})
    return query


def _entry(entry: object) -> str | Event:
    """In Python, an ID or a type may be a number."""
    if not isinstance(entry, Mapping):
        return entry if isinstance(entry, Event) else str(entry)
    texts = {key: str(entry[key]) for key in ("id", "type") if entry.get(key) is not None}
    event: Event = _validated(Event, {**entry, **texts})
    return event


def _no_details(events: int) -> tuple[Indices, Floats]:
    return np.full(events, UNKNOWN), np.full(events, np.nan)


def _known(items: Indices, offsets: Indices) -> tuple[Indices, Indices, Indices]:
    known = (items >= 0).nonzero()[0]
    if len(known) < len(items):
        items = items[known]
        offsets = known.searchsorted(offsets)
    return items, offsets[:-1], offsets[1:]


def _user(value: Any) -> str | None:
    return None if value is None or value != value else str(value).strip() or None


def _users(by_row: NDArray[Any], owners: Indices, sessions: int) -> list[User | None]:
    """A shopper may log in along the way, so the last user of a session counts."""
    named = by_row.astype(bool)
    users = np.full(sessions, None, dtype=object)
    users[owners[named]] = by_row[named]
    return list(users)


def _converted(column: pa.ChunkedArray, convert: Callable[[Any], Any], dtype: type) -> NDArray[Any]:
    """Each distinct value is converted once."""
    column = _plain(column)
    if pa.types.is_timestamp(column.type):  # Python's datetime has no nanoseconds
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    distinct = pc.unique(column)
    places: Indices = pc.index_in(column, distinct).to_numpy()
    return np.array([convert(value) for value in distinct.to_pylist()], dtype=dtype)[places]


def _plain_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    ids = _plain(ids)
    return ids.cast(pa.int64()) if pa.types.is_floating(ids.type) else ids


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Values as pandas, Polars and DuckDB write them, in a type that Arrow can look up."""
    if pa.types.is_dictionary(column.type):
        values = pa.string() if pa.types.is_string_view(column.type.value_type) else column.type.value_type
        return _plain(column.cast(pa.dictionary(column.type.index_type, values)).cast(values))
    if isinstance(column.type, pa.BaseExtensionType):
        return pa.chunked_array([[value and str(value) for value in column.to_pylist()]], pa.string())
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) or pa.types.is_null(column.type) else column
