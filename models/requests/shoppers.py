"""The shoppers of a request, from queries or from a table of events, and as the prefixes that models read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import ValidationError

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.sessions import Floats, Indices, Prefixes, spans
from windowshop.models.data.timeline import UNKNOWN, Context, Events
from windowshop.models.errors import ModelError
from windowshop.models.histories import NO_EVENTS, Histories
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
    def of(cls, queries: Sequence[Asked], rows: Mapping[str, int], dialect: Dialect) -> Self:
        items = np.array([rows.get(item, -1) for query in queries for item in query.ids], dtype=np.int64)
        offsets = np.cumsum([0, *(len(query.ids) for query in queries)])
        details = None
        if any(query.events for query in queries):
            types, times = details = _no_details(len(items))
            for query, start in zip(queries, offsets.tolist(), strict=False):
                for place, event in query.events.items():
                    types[start + place] = dialect.type_number(event.type)
                    times[start + place] = dialect.seconds(event.time)
        has_users = any(query.user is not None for query in queries)
        return cls(items, offsets, details, [query.user for query in queries] if has_users else None)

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
        lengths = np.diff(self.offsets)
        session = Events(self.items, *(self.details or _no_details(len(self.items))))
        owners = np.repeat(np.arange(len(self)), lengths)
        lacks_a_time = np.bincount(owners, np.isnan(session.times), len(self)) > 0
        session = session[np.lexsort((np.where(lacks_a_time[owners], 0, session.times), owners))]
        times = np.append(session.times, np.nan)
        opened = times[np.where(lengths > 0, self.offsets[:-1], -1)]
        now = times[np.where(lengths > 0, self.offsets[1:] - 1, -1)]

        earlier, firsts, counts = NO_EVENTS, np.zeros_like(lengths), np.zeros_like(lengths)
        if histories and self.users:
            earlier, firsts, counts = histories.of(self.users)
        both = Events(
            np.concatenate([products()[earlier.items], session.items]),
            np.concatenate([earlier.types, session.types]),
            np.concatenate([earlier.times, session.times]),
        )
        # Each shopper's history, and then their session.
        starts = np.stack([firsts, len(earlier) + self.offsets[:-1]], axis=1).ravel()
        events = both[spans(starts, np.stack([counts, lengths], axis=1).ravel())[1]]
        ends = np.cumsum(counts + lengths)
        context = Context(events, ends - lengths - counts, ends - lengths, ends, opened, now)
        return Prefixes(*_known(session.items, self.offsets), context)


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
    known = np.flatnonzero(items >= 0)
    offsets = known.searchsorted(offsets)
    return items[known], offsets[:-1], offsets[1:]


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
