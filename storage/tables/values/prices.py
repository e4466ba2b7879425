"""Prices as people write them."""

import math
import re
import unicodedata
from typing import Literal

from price_parser import Price

DecimalMark = Literal[".", ","]

# price-parser finds a number in any text, so the text must first look like a price.
_MAX_CHARACTERS = 60
_MARKUP = re.compile(r"[{}<>;=]")
_NUMBER = r"[.,]?\d(?:[\d.,' ]*\d)?"
_PRICE = re.compile(rf"(?P<before>\D*?)(?P<low>{_NUMBER})(?:\D*?(?:[-–—~]|\bto\b)\D*?(?P<high>{_NUMBER}))?\D*")
_NEGATIVE = re.compile(r"[-−(]")
_SCIENTIFIC = re.compile(r"\d+(?:[.,]\d+)?[eE][-+]?\d+")
_BELOW_ONE = re.compile(r"0?([.,])\d+")


def parse_price(value: object, decimal: DecimalMark | None = None) -> float | None:
    """Read `$1,250.00`, `12,50 €`, a number, or a range as its midpoint. Anything else, or a price ≤ 0, is None.

    `decimal` settles `1.234` and `1,234`; without it, both have a thousands separator.
    """
    if isinstance(value, str):
        price = _from_text(" ".join(unicodedata.normalize("NFKC", value).replace("’", "'").split()), decimal)
    elif isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        price = float(value)
    else:
        return None
    return price if price is not None and math.isfinite(price) and price > 0 else None


def is_ambiguous(text: str) -> bool:
    """Whether `text` means different prices under the two decimal marks, as `1.234` does."""
    return parse_price(text, ".") != parse_price(text, ",")


def _from_text(text: str, decimal: DecimalMark | None) -> float | None:
    if len(text) > _MAX_CHARACTERS or _MARKUP.search(text) or "%" in text:
        return None
    if _SCIENTIFIC.fullmatch(text):
        return float(text.replace(",", "."))
    match = _PRICE.fullmatch(text)
    if not match or _NEGATIVE.search(match["before"]):
        return None
    # The full stop of "Rs.500" is no decimal mark.
    low = match["low"].lstrip(".") if match["before"][-1:].isalpha() else match["low"]
    amounts = [_amount(number, decimal) for number in (low, match["high"]) if number]
    found = [amount for amount in amounts if amount is not None]
    return sum(found) / len(found) if len(found) == len(amounts) else None


def _amount(number: str, decimal: DecimalMark | None) -> float | None:
    marks = re.findall(r"[.,]", number)
    mark: str | None = None
    if _BELOW_ONE.fullmatch(number) or len(set(marks)) == 2 or re.fullmatch(r"[\d' ]{4,}[.,]\d+", number):
        mark = marks[-1]
    elif len(marks) == 1 and re.search(r"[.,]\d{3}$", number):
        mark = decimal
    amount: float | None = Price.fromstring(number, decimal_separator=mark).amount_float
    return amount
