"""Prices: numbers above zero."""

import re
from collections.abc import Mapping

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


def unreadable_prices(prices: Mapping[str, float | None]) -> list[str]:
    """The cells that gave no price, less those that plainly say that there is none."""
    unread = (text for text, price in prices.items() if price is None)
    return [text for text in unread if text.lower() not in NULL_WORDS and parse_number(text) != 0]
