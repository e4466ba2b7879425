"""A column of prices, whose decimal mark is the same throughout."""

import re
from collections.abc import Collection

from windowshop.storage.errors import DataError
from windowshop.storage.tables.load import NULL_WORDS
from windowshop.storage.tables.values.prices import DecimalMark, is_ambiguous, parse_price

_DECIMAL_MARK = re.compile(r"\d([.,])(?:\d{1,2}|\d{4,})(?![\d.,])|\b0([.,])\d")
_POINT_CURRENCY = re.compile(r"(?:^|\bUS)\$|[£¥₹₩円]|\b(?:USD|GBP|JPY|INR)\b")
_ZERO = re.compile(r"\D*0[0.,]*\D*")


def plain_amount(text: str) -> str:
    """SQL for a number that needs no thought, such as 12.5; null for any other, 1.234 included."""
    return f"CASE WHEN {text} NOT LIKE '%.___' OR {text} LIKE '0.%' THEN try_cast({text} AS DOUBLE) END"


def read_prices(
    texts: Collection[str], decimal: DecimalMark | None, column: str, known_marks: Collection[str] = ()
) -> tuple[dict[str, float | None], list[str]]:
    """Return each text's price, and notes. `known_marks` are decimal marks met in the rest of the column."""
    texts = sorted(texts)
    if decimal is None and (unclear := [text for text in texts if is_ambiguous(text)]):
        marks = {match[1] or match[2] for text in texts if (match := _DECIMAL_MARK.search(text))} | set(known_marks)
        if not marks and all("," in text and _POINT_CURRENCY.search(text) for text in unclear):
            marks = {"."}
        if len(marks) != 1:
            raise DataError(
                f'The prices in {column} are ambiguous: "{unclear[0]}" may be {parse_price(unclear[0], "."):g} or '
                f'{parse_price(unclear[0], ","):g}. Set `decimal` beside `path` to their decimal mark, "." or ",".'
            )
        decimal = "." if "." in marks else ","
    prices = {text: parse_price(text, decimal) for text in texts}
    unread = [text for text in texts if not (prices[text] or text.lower() in NULL_WORDS or _ZERO.fullmatch(text))]
    if not unread:
        return prices, []
    return prices, [f'Cells of {column} like "{unread[0][:60]}" ({len(unread):,} distinct) were taken as no price.']
