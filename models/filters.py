"""Which items may be recommended. Python, the command line and the HTTP service share this definition."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, model_validator

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Flags, Floats, Indices
from windowshop.models.errors import ModelError

_QUOTED_CHARACTERS = 60


class Filters(BaseModel):
    """An item is recommended only if it passes every filter that is set."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    allow: frozenset[str] | None = Field(default=None, fail_fast=True, description="Only these IDs.")
    exclude: frozenset[str] = Field(default=frozenset(), fail_fast=True, description="None of these IDs.")
    categories: frozenset[str] | None = Field(default=None, fail_fast=True, description="Any of these, in any case.")
    min_price: float | None = Field(default=None, description="This price or more.")
    max_price: float | None = Field(default=None, description="This price or less.")
    in_stock_only: bool | None = Field(default=None, description="By default, true if the model knows the stock.")

    @model_validator(mode="after")
    def _ordered_prices(self) -> Self:
        if self.min_price is not None and self.max_price is not None and self.min_price > self.max_price:
            raise ValueError(f"The lowest price, {self.min_price:g}, is above the highest, {self.max_price:g}")
        return self


NO_FILTERS = Filters()
WHATEVER_THE_STOCK = Filters(in_stock_only=False)  # to see that a model answers, also when its shop is sold out


class _Categories(NamedTuple):
    codes: dict[str, int]  # by folded name, from 1
    of_items: Indices  # each item's code; 0 for no category


class Listing:
    """A catalogue, indexed for filters. Each index is made when it is first needed."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._latest: tuple[Filters | None, Flags | None] = None, None  # the chunks of a batch share one mask

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self._catalogue.ids, range(len(self._catalogue)), strict=True))

    def index(self) -> None:
        """Make every index now, so that no later request waits for one."""
        _ = self.rows, self._categories, self._prices, self._in_stock

    def check(self, filters: Filters) -> None:
        """Refuse a filter that this catalogue cannot answer."""
        if filters.categories is not None and not self._categories.codes:
            raise _unanswerable("category", "categories")
        if (filters.min_price is not None or filters.max_price is not None) and self._prices is None:
            raise _unanswerable("price", "prices")
        if filters.in_stock_only and self._in_stock is None:
            raise _unanswerable("in_stock", "stock")
        if unknown := [name for name in filters.categories or () if _folded(name) not in self._categories.codes]:
            name = min(unknown)[:_QUOTED_CHARACTERS]
            nearest = get_close_matches(_folded(name), self._categories.codes, cutoff=0.5)
            hint = f" The nearest: {', '.join(map(repr, nearest))}." if nearest else ""
            raise ModelError(f"No item has the category {name!r}.{hint}")

    def allowed(self, filters: Filters) -> Flags | None:
        """A mask of the items that pass, or None where nothing is filtered."""
        latest, mask = self._latest
        if filters is not latest:
            self.check(filters)
            masks = list(self._masks(filters))
            mask = np.logical_and.reduce(masks) if masks else None
            self._latest = filters, mask
        return mask

    def _masks(self, filters: Filters) -> Iterable[Flags]:
        if filters.allow is not None:
            yield self._among(filters.allow)
        if filters.exclude:
            yield ~self._among(filters.exclude)
        if filters.categories is not None:
            codes, of_items = self._categories
            wanted = np.zeros(len(codes) + 1, dtype=bool)
            wanted[[codes[_folded(name)] for name in filters.categories]] = True
            yield wanted[of_items]
        if filters.min_price is not None and self._prices is not None:
            yield self._prices >= filters.min_price
        if filters.max_price is not None and self._prices is not None:
            yield self._prices <= filters.max_price
        if filters.in_stock_only is not False and self._in_stock is not None:
            yield self._in_stock

    def _among(self, ids: Iterable[str]) -> Flags:
        mask = np.zeros(len(self._catalogue), dtype=bool)
        mask[[row for row in map(self.rows.get, ids) if row is not None]] = True
        return mask

    @cached_property
    def _categories(self) -> _Categories:
        if (column := self._column("category_name")) is None:
            return _Categories({}, np.zeros(len(self._catalogue), dtype=np.int64))
        spellings = pc.unique(column)
        codes: dict[str, int] = {}
        spelling_codes = [
            0 if name is None else codes.setdefault(_folded(name), len(codes) + 1) for name in spellings.to_pylist()
        ]
        return _Categories(codes, np.array(spelling_codes)[pc.index_in(column, spellings).to_numpy()])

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


def _folded(category: str) -> str:
    return " ".join(category.casefold().split())


def _unanswerable(key: str, what: str) -> ModelError:
    return ModelError(
        f"This model was saved without its items' {what}, so it cannot filter by that. "
        f"See that the config names the column in `items.{key}`, and use `windowshop run`."
    )
