"""Prices: numbers above zero."""

import re
from collections.abc import Collection

from windowshop.storage.tables.values.nulls import NULL_WORDS
from windowshop.storage.tables.values.numbers import DecimalMark, parse_number

_MARKUP_OR_PERCENTAGE = re.compile(r"[{}<>;=%％]")


def parse_price(value: object, decimal: DecimalMark | None = None) -> float | None:
    """Read a text as `parse_number` does, or take a number. Anything else, or a price ≤ 0, is None."""
    if isinstance(value, str):
        price = None if _MARKUP_OR_PERCENTAGE.search(value) else parse_number(value, decimal)
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        price = float(value)
    else:
        return None
    return price if price is not None and price > 0 else None


def no_price_notes(texts: Collection[str], column: str) -> list[str]:
    """A note on `texts`, the cells that gave no price, unless they plainly say that there is none."""
    unread = [text for text in texts if text.lower() not in NULL_WORDS and parse_number(text) != 0]
    if not unread:
        return []
    return [f'Cells of {column} like "{min(unread)[:60]}" ({len(unread):,} distinct) were taken as no price.']
