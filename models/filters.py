"""Which items may be recommended. Python, the command line and the HTTP service share this definition."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from windowshop.models.data.catalogue import Catalogue, entries
from windowshop.models.data.ids import Rows
from windowshop.models.data.masks import MASKS_KEPT, read_only
from windowshop.models.data.sessions import Flags, Floats, Indices
from windowshop.models.errors import ModelError
from windowshop.models.rules import Rules, Selection

_QUOTED_CHARACTERS = 60
_QUOTED_NAMES = 20
LONGEST_KEPT_LIST = 5000  # of allowed IDs, since a cached mask keeps its filter in memory
CATEGORY = "category"  # what a cap says in place of an attribute's name


class Filters(BaseModel):
    """An item is recommended only if it passes every filter that is set."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    allow: frozenset[str] | None = Field(default=None, fail_fast=True, description="Only these IDs.")
    exclude: frozenset[str] = Field(default=frozenset(), fail_fast=True, description="None of these IDs.")
    categories: frozenset[str] | None = Field(default=None, fail_fast=True, description="Any of these, in any case.")
    attributes: dict[str, Annotated[frozenset[str], Field(fail_fast=True)]] = Field(
        default={}, description="For each of these names, any of its values, in any case."
    )
    min_price: float | None = Field(default=None, description="This price or more.")
    max_price: float | None = Field(default=None, description="This price or less.")
    in_stock_only: bool | None = Field(default=None, description="By default, true if the model knows the stock.")

    @model_validator(mode="after")
    def _ordered_prices(self) -> Self:
        if self.min_price is not None and self.max_price is not None and self.min_price > self.max_price:
            raise ValueError(f"The lowest price, {self.min_price:g}, is above the highest, {self.max_price:g}")
        return self

    def __hash__(self) -> int:
        values = vars(self) | {"attributes": frozenset(self.attributes.items())}
        return hash(tuple(values.values()))


NO_FILTERS = Filters()
WHATEVER_THE_STOCK = Filters(in_stock_only=False)  # to see that a model answers, also when its shop is sold out


class _Coded(NamedTuple):
    """A column of texts, in which case and spacing make no difference."""

    codes: dict[str, int]  # by folded text
    of_entries: Indices

    @classmethod
    def of(cls, texts: pa.Array) -> Self:
        spellings = texts.dictionary_encode()
        codes: dict[str, int] = {}
        spelling_codes = [codes.setdefault(_folded(text), len(codes)) for text in spellings.dictionary.to_pylist()]
        return cls(codes, np.array(spelling_codes, dtype=np.int64)[spellings.indices.to_numpy()])

    def among(self, folded: Iterable[str]) -> Flags:
        wanted = np.zeros(len(self.codes), dtype=bool)
        wanted[[self.codes[text] for text in folded if text in self.codes]] = True
        return wanted[self.of_entries]


class _Categories:
    """An entry for each path of each item."""

    def __init__(self, paths: pa.Array, rows: Indices) -> None:
        self.paths = _Coded.of(paths)
        self.rows = rows
        self.by_level: dict[str, dict[str, str]] = {}  # the paths that have a level, each with its `_delimited` form
        for path in self.paths.codes:
            delimited = _delimited(path)
            for level in _levels(path):
                self.by_level.setdefault(level, {})[path] = delimited

    def matching(self, run: str) -> list[str]:
        """The paths that hold a `_delimited` run of levels."""
        candidates = min((self.by_level.get(level, {}) for level in _levels(run[1:-1])), key=len)
        return [path for path, delimited in candidates.items() if run in delimited]


class _Attributes(NamedTuple):
    """An entry for each value of each item."""

    names: _Coded
    values: _Coded
    rows: Indices


class Groups:
    """The items of each category, or of each value of an attribute. An item may be in several groups, or in none."""

    def __init__(self, rows: Indices, groups: Indices) -> None:
        self._keys = np.unique(rows << 32 | groups)

    def of(self, item: int) -> list[int]:
        keys: list[int] = self._keys[slice(*self._keys.searchsorted([item << 32, item + 1 << 32]))].tolist()
        return [key & 0xFFFFFFFF for key in keys]

    def holds(self, group: int, items: Indices) -> Flags:
        keys = items << 32 | group
        found: Flags = self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys
        return found


class Listing:
    """A catalogue, indexed for requests. Each index is made when it is first needed."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._shared: dict[Filters, Flags | None] = {}
        self._latest_shown: tuple[frozenset[str] | None, dict[int, str]] = None, {}
        self._groups: dict[str, Groups] = {}
        self._overruled_stock: Flags | None = None

    @cached_property
    def rows(self) -> Rows:
        """By ID or alias."""
        return Rows(*self._catalogue.every_id)

    def index(self) -> None:
        """Make every index now, so that no later request waits for one."""
        _ = self.rows, self._catalogue.shown_ids, self._categories, self._attributes, self._prices, self._in_stock

    def saved_stock(self) -> Flags:
        """A new mask of the items that the catalogue does not know to be out of stock."""
        return np.ones(len(self._catalogue), dtype=bool) if self._in_stock is None else self._in_stock.copy()

    def overrule_stock(self, in_stock: Flags | None) -> None:
        """Filter by this in place of the catalogue's stock, or by the catalogue's again."""
        self._overruled_stock = in_stock
        self._shared.clear()
        vars(self).pop("_usually_allowed", None)

    def shown_ids(self, filters: Filters | None) -> Sequence[str] | Mapping[int, str]:
        """What to call each row that passes. With `allow`, an ID from that list, preferably the usual one."""
        usual = self._catalogue.shown_ids
        if filters is None or filters.allow is None:
            return usual
        latest, shown = self._latest_shown
        if filters.allow is not latest:
            shown = {}
            for item in filters.allow & self.rows.keys():
                row = self.rows[item]
                shown[row] = usual[row] if usual[row] in filters.allow else min(item, shown.get(row, item))
            self._latest_shown = filters.allow, shown
        return shown

    def check(self, filters: Filters) -> None:
        """Refuse a filter that this catalogue cannot answer."""
        if filters.categories is not None and not self._categories.by_level:
            raise _unanswerable("category", "categories")
        if (filters.min_price is not None or filters.max_price is not None) and self._prices is None:
            raise _unanswerable("price", "prices")
        if filters.in_stock_only and self._in_stock is None:
            raise _unanswerable("in_stock", "stock")
        if filters.categories and len(unknown := self.unknown_categories(filters.categories)) == len(
            filters.categories
        ):
            known = self._categories.paths.codes if ">" in unknown[0] else self._categories.by_level
            quoted = unknown[0][:_QUOTED_CHARACTERS]
            nearest = get_close_matches(_folded(quoted), known, cutoff=0.5)
            hint = f" The nearest: {_listed(nearest)}." if nearest else ""
            raise ModelError(f"No item has the category {quoted!r}.{hint}")
        self._check_attributes(filters.attributes)

    def check_rules(self, rules: Rules) -> None:
        """Refuse a rule on something that the model was saved without."""
        by_category = any(_folded(cap.per) == CATEGORY for cap in rules.caps)
        if (by_category or rules.categories) and not self._categories.by_level:
            raise _unanswerable("category", "categories")
        names = [name for rule in (*rules.boosts, *rules.blocks) for name in rule.attributes]
        self._check_attributes(names + [cap.per for cap in rules.caps if _folded(cap.per) != CATEGORY])

    def unknown_categories(self, names: Iterable[str]) -> list[str]:
        runs = {name: _delimited(name) for name in names}
        unknown = {run for run in set(runs.values()) if not self._categories.matching(run)}
        return sorted(name for name, run in runs.items() if run in unknown)

    def selected(self, selection: Selection) -> Flags:
        """A mask of the items that a rule names."""
        masks = self._named(selection.ids, selection.categories, selection.attributes)
        selected: Flags = np.logical_and.reduce(list(masks))
        return selected

    def groups(self, per: str) -> Groups:
        """By the items' main category, or by the values of an attribute."""
        if (name := _folded(per)) not in self._groups:
            if name == CATEGORY:
                column = self._column("category_name") or pa.chunked_array([], pa.string())
                rows = np.flatnonzero(column.is_valid().to_numpy())
                self._groups[name] = Groups(rows, _Coded.of(column.drop_null().combine_chunks()).of_entries)
            else:
                found = self._attributes
                chosen = found.names.among([name])
                self._groups[name] = Groups(found.rows[chosen], found.values.of_entries[chosen])
        return self._groups[name]

    def allowed(self, filters: Filters | None) -> Flags | None:
        """A mask of the items that pass, or None where all do. One that requests share is cached and read-only."""
        if filters is None or filters is NO_FILTERS:
            return self._usually_allowed
        if not filters.exclude:
            return self._allowed(filters)
        # Each shopper may exclude other items, and that must not drive out the masks that they share.
        shared = self._allowed(filters.model_copy(update={"exclude": frozenset()}))
        mask = np.ones(len(self._catalogue), dtype=bool) if shared is None else shared.copy()
        mask[self._known(filters.exclude)] = False
        return mask

    @cached_property
    def _usually_allowed(self) -> Flags | None:
        return self._allowed(NO_FILTERS)

    def _allowed(self, filters: Filters) -> Flags | None:
        with suppress(KeyError):
            return self._shared[filters]
        self.check(filters)
        passing: Flags = np.logical_and.reduce(list(self._masks(filters)))
        if len(self._shared) >= MASKS_KEPT:
            self._shared.clear()
        if len(filters.allow or ()) > LONGEST_KEPT_LIST:
            return passing
        mask = self._shared[filters] = None if passing.all() else read_only(passing)
        return mask

    def _check_attributes(self, wanted: Iterable[str]) -> None:
        for name in wanted:
            if not (names := self._attributes.names.codes):
                raise _unanswerable("attributes", "attributes")
            if _folded(name) not in names:
                raise ModelError(
                    f"No item has the attribute {_listed([name])}. The model knows {_listed(sorted(names))}. "
                    "To add one, name its column in `items.attributes`, and use `windowshop run`."
                )

    def _named(
        self, ids: Iterable[str] | None, names: Iterable[str] | None, attributes: Mapping[str, Iterable[str]]
    ) -> Iterable[Flags]:
        """A mask for the IDs, one for the categories of these `names`, and one for each attribute."""
        if ids is not None:
            yield self._marked(self._known(ids))
        if names is not None:
            categories = self._categories
            paths = (path for run in set(map(_delimited, names)) for path in categories.matching(run))
            yield self._marked(categories.rows[categories.paths.among(paths)])
        wanted: dict[str, set[str]] = {}
        for name, given in attributes.items():
            wanted.setdefault(_folded(name), set()).update(map(_folded, given))
        for name, chosen in wanted.items():
            found = self._attributes
            yield self._marked(found.rows[found.names.among([name]) & found.values.among(chosen)])

    def _masks(self, filters: Filters) -> Iterable[Flags]:
        yield from self._named(filters.allow, filters.categories, filters.attributes)
        if filters.min_price is not None and self._prices is not None:
            yield self._prices >= filters.min_price
        if filters.max_price is not None and self._prices is not None:
            yield self._prices <= filters.max_price
        in_stock = self._in_stock if self._overruled_stock is None else self._overruled_stock
        if filters.in_stock_only is not False and in_stock is not None:
            yield in_stock

    def _known(self, ids: Iterable[str]) -> list[int]:
        return [row for row in self.rows.find(ids) if row >= 0]

    def _marked(self, rows: Indices | list[int]) -> Flags:
        mask = np.zeros(len(self._catalogue), dtype=bool)
        mask[rows] = True
        return mask

    @cached_property
    def _categories(self) -> _Categories:
        """An item's `category_name` counts as one of its paths."""
        paths, rows = self._entries("categories", pa.string())
        if (names := self._column("category_name")) is not None:
            paths = pa.concat_arrays([paths, names.drop_null().combine_chunks()])
            rows = np.concatenate([rows, np.flatnonzero(names.is_valid().to_numpy())])
        return _Categories(paths, rows)

    @cached_property
    def _attributes(self) -> _Attributes:
        pairs, rows = self._entries("attributes", pa.struct({"name": pa.string(), "value": pa.string()}))
        return _Attributes(_Coded.of(pairs.field("name")), _Coded.of(pairs.field("value")), rows)

    @cached_property
    def _prices(self) -> Floats | None:
        """NaN for an item without a price, so that it is in no range."""
        return None if (column := self._column("price")) is None else column.to_numpy()

    @cached_property
    def _in_stock(self) -> Flags | None:
        return None if (column := self._column("in_stock")) is None else column.fill_null(True).to_numpy()

    def _column(self, name: str) -> pa.ChunkedArray | None:
        column = self._catalogue.listing.get(name)
        return None if column is None or column.null_count == len(column) else column

    def _entries(self, name: str, kind: pa.DataType) -> tuple[pa.Array, Indices]:
        column = self._column(name)
        return entries(pa.chunked_array([], pa.list_(kind)) if column is None else column)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _levels(path: str) -> list[str]:
    return [_folded(level) for level in path.split(">")]


def _delimited(path: str) -> str:
    """A form of which only a run of whole levels is a part: ">home>kettles>"."""
    return f">{'>'.join(_levels(path))}>"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _QUOTED_NAMES:,} more" if len(names) > _QUOTED_NAMES else ""
    return ", ".join(repr(name[:_QUOTED_CHARACTERS]) for name in names[:_QUOTED_NAMES]) + more


def _unanswerable(key: str, what: str) -> ModelError:
    return ModelError(
        f"This model was saved without its items' {what}, so it cannot filter by that. "
        f"See that the config names the column in `items.{key}`, and use `windowshop run`."
    )
