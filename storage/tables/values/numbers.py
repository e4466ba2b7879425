"""Numbers as people write them: the one parser behind prices, filters' comparisons and stock quantities.

Most cells show their own decimal mark. One like `1.250` does not, and takes that of the `decimal` key, or else that of
the column's other cells. If they do not tell and the result depends on it, the run stops.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
from price_parser import Price

from windowshop.storage.errors import DataError
from windowshop.storage.store.database import Connection

DecimalMark = Literal[".", ","]
Meaning = Callable[[str, DecimalMark], object]  # what the caller makes of a cell under a decimal mark

# price-parser finds a number in any text, so the text must first look like a single number or a range.
_MAX_CHARACTERS = 60
_DIGITS = r"[.,]?\d(?:[\d.,' ]*\d)?"
_NUMBER = re.compile(
    rf"(?P<before>\D*?)(?P<low>{_DIGITS})(?:\D*?(?:[-–—~]|\bto\b)\D*?(?P<high>{_DIGITS}))?(?P<after>\D*)"
)
_LEADING_MINUS = re.compile(r"[-−–(]")
_TRAILING_MINUS = re.compile(r"[-−–](?!\w)")  # straight after the digits: `5-` is negative, and `5,-` a price
_SCIENTIFIC = re.compile(r"\+?-?(?:\d+(?:[.,]\d*)?|[.,]\d+)[eE][-+]?\d+")
_BELOW_ONE = re.compile(r"0?[.,]\d+")
_THREE_PLACES = re.compile(r"[.,]\d{3}(?!\d)")
_DECIMAL_MARK = re.compile(r"\d([.,])(?:\d{1,2}|\d{4,})(?![\d.,])|\b0([.,])\d")
_POINT_CURRENCY = re.compile(r"(?:^|\bUS)\$|[£¥₹₩円]|\b(?:USD|GBP|JPY|INR)\b")


def parse_number(text: str, decimal: DecimalMark | None = None) -> float | None:
    """Read `$1,250.00`, `12,5 kg`, `1e3`, a negative such as `-5`, `(5)` or `5-`, or a range as its midpoint.

    `decimal` settles `1.234` and `1,234`; without it, both have a thousands separator.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").split())
    if _SCIENTIFIC.fullmatch(text):
        number = float(text.removeprefix("+").replace(",", "."))
        return number if math.isfinite(number) else None
    match = _NUMBER.fullmatch(text) if len(text) <= _MAX_CHARACTERS else None
    if not match:
        return None
    # The full stop of "Rs.500" is no decimal mark.
    low = match["low"].lstrip(".,") if match["before"][-1:].isalpha() else match["low"]
    ends = [_parse_digits(digits, decimal) for digits in (low, match["high"]) if digits]
    found = [end for end in ends if end is not None]
    sign = -1 if _LEADING_MINUS.search(match["before"]) or _TRAILING_MINUS.match(match["after"]) else 1
    return sign * sum(found) / len(found) if found == ends else None


def find_decimal_mark(texts: Collection[str], meaning: Meaning, column: str, *, has_point: bool = False) -> DecimalMark:
    """The decimal mark of a column. `has_point` says that cells other than `texts` have a decimal point."""
    ambiguous = [text for text in texts if _THREE_PLACES.search(text) and meaning(text, ".") != meaning(text, ",")]
    if not ambiguous:
        return "."
    marks = {match[1] or match[2] for text in texts if (match := _DECIMAL_MARK.search(text))}
    if has_point or (not marks and all("," in text and _POINT_CURRENCY.search(text) for text in ambiguous)):
        marks.add(".")
    if len(marks) != 1:
        example = min(ambiguous)
        raise DataError(
            f'The numbers in {column} are ambiguous: "{example}" may be {parse_number(example, "."):g} or '
            f'{parse_number(example, ","):g}. Set `decimal` beside `path` to their decimal mark, "." or ",".'
        )
    return "." if "." in marks else ","


def plain_number_sql(text: str) -> str:
    """SQL for `parse_number` of a cell such as 12.5, which needs no decimal mark; null for others, 1.234 included."""
    number = f"try_cast({text} AS DOUBLE)"
    is_clear = f"strlen({text}) <= {_MAX_CHARACTERS} AND ({text} NOT LIKE '%.___' OR {text} LIKE '0.%')"
    # DuckDB also casts `1_000`, `inf` and `nan`.
    return f"CASE WHEN {is_clear} AND NOT contains({text}, '_') AND isfinite({number}) THEN {number} END"


@dataclass(frozen=True)
class NumberColumn:
    """A large column. SQL reads the plain numbers as they are loaded, and Python each other spelling once."""

    alias: str

    @property
    def stored_names(self) -> list[str]:
        return [f"{self.alias}_{part}" for part in ("plain", "text", "has_point")]

    def stored_sql(self) -> str:
        """The columns to store in place of the text."""
        alias = self.alias
        return f"""{plain_number_sql(alias)} AS {alias}_plain,
            CASE WHEN {alias}_plain IS NULL THEN {alias} END AS {alias}_text,
            {alias}_plain IS NOT NULL AND contains({alias}, '.') AS {alias}_has_point"""

    def texts(self, connection: Connection, rows: str) -> list[str]:
        """The distinct cells of the relation `rows` that SQL did not read."""
        query = f"SELECT DISTINCT {self.alias}_text AS text FROM {rows} WHERE text IS NOT NULL"
        return [text for (text,) in connection.execute(query).fetchall()]

    def decimal_mark(self, connection: Connection, rows: str, meaning: Meaning, column: str) -> DecimalMark:
        texts = self.texts(connection, rows)
        with_point = texts and connection.execute(f"FROM {rows} WHERE {self.alias}_has_point LIMIT 1").fetchall()
        return find_decimal_mark(texts, meaning, column, has_point=bool(with_point))

    def store(self, connection: Connection, numbers: Mapping[str, float | None]) -> None:
        """Give `number_sql` the numbers of `texts`."""
        table = pa.table({"text": pa.array(numbers, pa.string()), "number": pa.array(numbers.values(), pa.float64())})
        connection.from_arrow(table).create(f"{self.alias}_numbers")

    def number_sql(self) -> str:
        alias = self.alias
        return f"coalesce({alias}_plain, (SELECT number FROM {alias}_numbers WHERE text = {alias}_text))"


def _parse_digits(digits: str, decimal: DecimalMark | None) -> float | None:
    marks = re.findall(r"[.,]", digits)
    mark: str | None = None
    if _BELOW_ONE.fullmatch(digits) or len(set(marks)) == 2 or re.fullmatch(r"[\d' ]{4,}[.,]\d+", digits):
        mark = marks[-1]
    elif len(marks) == 1 and _THREE_PLACES.search(digits[-4:]):
        mark = decimal
    # Without the 0, price-parser would read ",5" as 5.
    number: float | None = Price.fromstring(f"0{digits}", decimal_separator=mark).amount_float
    return number
