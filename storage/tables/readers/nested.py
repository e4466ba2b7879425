"""Arrow's nested columns turned into rows, by the rules of `records.py`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.storage.tables.readers.records import key_field, typed_values

Route = tuple[str, ...]  # the fields and keys that lead to a column


@dataclass(frozen=True)
class Rows:
    """What some records expand to: columns that are yet to be repeated, so that their size can be checked first."""

    counts: np.ndarray | None  # of rows for each record; None for one each
    values: dict[Route, pa.Array]
    picks: dict[Route, np.ndarray]  # for each row, the place of its value, or -1; absent where they are in order

    def column(self, route: Route, start: int, stop: int) -> pa.Array:
        if route not in self.picks:
            return self.values[route][start:stop]
        return _take(self.values[route], self.picks[route][start:stop])


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) and not pa.types.is_struct(kind) and not pa.types.is_union(kind))


def member_type(kind: pa.DataType) -> pa.DataType:
    return kind.field(0).type


def pair_key(kind: pa.DataType) -> str | None:
    """The name of the key's field, if `kind` is a map or a list of key-value pairs."""
    if pa.types.is_map(kind):
        return str(kind.key_field.name)
    if not is_list(kind) or not pa.types.is_struct(member_type(kind)) or member_type(kind).num_fields != 2:
        return None
    key = key_field(member_type(kind).names)
    return key if key and not pa.types.is_nested(member_type(kind).field(key).type) else None


def value_type(pairs: pa.DataType) -> pa.DataType:
    return next(field.type for field in member_type(pairs) if field.name != pair_key(pairs))


def is_cell(kind: pa.DataType, in_pair: bool = False) -> bool:
    """Whether `kind` is a value or a list of them. A pair's value may also be a struct of one value in many types."""
    if pa.types.is_struct(kind):
        return in_pair and bool(typed_values(kind.names))
    return is_cell(member_type(kind)) if is_list(kind) else True


def members(lists: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """All the lists' members, and how many each has."""
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(lists.type.field(0)))
    return lists.flatten(), pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def list_sums(numbers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Add up a number for each member, list by list."""
    totals: np.ndarray = np.append(0, numbers.cumsum())
    return np.diff(totals.take(np.append(0, lengths.cumsum())))


def expand(array: pa.Array, kind: pa.DataType, routes: Sequence[Route], depth: int = 0) -> Rows:
    """The rows of the columns at `routes`, whose first `depth` steps led to `array`.

    `kind` is the array's type in the file. The array itself may lack the fields that are not read.
    """
    if len(routes[0]) == depth:
        return Rows(None, {routes[0]: array}, {})
    if is_list(kind) and not pair_key(kind):
        records, lengths = members(array)
        rows = expand(records, member_type(kind), routes, depth)
        return Rows(lengths if rows.counts is None else list_sums(rows.counts, lengths), rows.values, rows.picks)
    steps: dict[str, list[Route]] = {}
    for route in routes:
        steps.setdefault(route[depth], []).append(route)
    return _side_by_side(
        [expand(child, inner, steps[step], depth + 1) for step, child, inner in _children(array, kind, steps)]
    )


def _children(
    array: pa.Array, kind: pa.DataType, steps: Mapping[str, object]
) -> Iterator[tuple[str, pa.Array, pa.DataType]]:
    key = pair_key(kind)
    if key is None:
        yield from ((step, pc.struct_field(array, [step]), kind.field(step).type) for step in steps)
        return
    pairs, lengths = members(array)
    fields = dict(zip(pairs.type.names, pairs.flatten(), strict=True))
    keys = fields.pop(key).cast(pa.string())
    (values,) = fields.values()
    owners = np.repeat(np.arange(len(array)), lengths)
    for step in steps:
        found = pc.indices_nonzero(pc.equal(keys, step)).to_numpy()
        picks = np.full(len(array), -1)
        picks[owners[found]] = found
        yield step, _take(values, picks), value_type(kind)


def _side_by_side(parts: Sequence[Rows]) -> Rows:
    values = {route: array for part in parts for route, array in part.values.items()}
    expanded = [part.counts for part in parts if part.counts is not None]
    if not expanded:
        return Rows(None, values, {})
    counts = np.maximum(1, np.max(expanded, axis=0))
    record = np.repeat(np.arange(len(counts)), counts)
    offset = np.arange(len(record)) - (counts.cumsum() - counts)[record]
    picks = {}
    for part in parts:
        row = record
        if part.counts is not None:
            own = part.counts[record]
            first = (part.counts.cumsum() - part.counts)[record]
            row = np.where(own == 1, first, np.where(offset < own, first + offset, -1))
        for route in part.values:
            picks[route] = np.append(part.picks[route], -1)[row] if route in part.picks else row
    return Rows(counts, values, picks)


def _take(array: pa.Array, picks: np.ndarray) -> pa.Array:
    return array.cast(_without_views(array.type)).take(pa.array(picks, mask=picks < 0))


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot take from text that is held as views, as Polars holds it."""
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if is_list(kind) and (member := _without_views(member_type(kind))) != member_type(kind):
        return pa.large_list(member)
    return kind
