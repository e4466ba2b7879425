"""The config's `keep` and `drop`, as SQL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from windowshop.storage.redaction import redact
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.settings import Match
from windowshop.storage.tables.table import listed
from windowshop.storage.tables.values.nulls import without_null_words
from windowshop.storage.tables.values.numbers import DecimalMark, NumberColumn, parse_number

_MAX_CATEGORIES = 50  # a column with more distinct values may be one of names or IDs


@dataclass(frozen=True)
class Filter:
    setting: str  # "keep" or "drop"
    column: str
    match: Match
    alias: str  # of the column, once loaded

    @property
    def compares(self) -> bool:
        """Whether it has `below` or `above`. Its SQL then needs `numbers`, which take the whole column to read."""
        return self.match.below is not None or self.match.above is not None

    @property
    def numbers(self) -> NumberColumn:
        return NumberColumn(f"{self.alias}_number")

    def compare(self, text: str, decimal: DecimalMark) -> bool:
        """Whether a cell meets `below` or `above`. A decimal mark that changes no such answer need not be known."""
        number = parse_number(text, decimal)
        if number is None:
            return False
        is_below = self.match.below is not None and number < self.match.below
        return is_below or (self.match.above is not None and number > self.match.above)

    def passes(self) -> str:
        matched = " OR ".join(self._tests().values())
        return f"({matched})" if self.setting == "keep" else f"NOT ({matched})"

    def read_numbers(
        self, connection: Connection, rows: str, usual_rows: str, decimal: DecimalMark | None, table: str
    ) -> None:
        """Prepare a comparison on the relation `rows`. Without `decimal`, the `usual_rows` decide the decimal mark."""
        column = f'"{self.column}" of {table}'
        decimal = decimal or self.numbers.decimal_mark(connection, usual_rows, self.compare, column)
        texts = self.numbers.texts(connection, rows)
        self.numbers.store(connection, {text: parse_number(text, decimal) for text in texts})

    def unmatched_notes(self, connection: Connection, relation: str, *, is_personal: bool) -> list[str]:
        """Name each part that matches no row, since it may be misspelt. No value that may identify someone is shown."""
        tests = self._tests()
        (found,) = connection.execute(
            f"SELECT {', '.join(f'bool_or({test})' for test in tests.values())} FROM {relation}"
        ).fetchall()
        unmatched = " or ".join(label for label, any_row in zip(tests, found, strict=True) if not any_row)
        if not unmatched:
            return []
        if is_personal:
            return [f'In `{self.setting}`, a value given for "{self.column}" matches no row.']
        counted = connection.execute(
            f"SELECT coalesce({self.alias}, '') FROM {relation} GROUP BY 1 ORDER BY count(*) DESC, 1 "
            f"LIMIT {_MAX_CATEGORIES + 1}"
        ).fetchall()
        cells = [cell for (cell,) in counted]
        note = f'In `{self.setting}`, no "{self.column}" is {redact(unmatched)}.'
        if len(cells) > _MAX_CATEGORIES or any("@" in cell or "\n" in cell for cell in cells):
            return [note]
        seen = ", ".join(listed([cell]) or '""' for cell in cells[:8])
        return [f"{note} Its commonest values are {seen}."]

    def _tests(self) -> dict[str, str]:
        """SQL that is never null, for each part of the match, by its description."""
        cell = f"lower({self.alias})"
        match = self.match
        tests = {}
        for value in match.values:
            spellings = [value.strip(), f"{value}.0"] if value.isdigit() else [value.strip()]
            among = f"{cell} IN ({', '.join(f'lower({literal(one)})' for one in spellings)})"
            tests[f'"{value}"'] = among if value else f"({without_null_words(self.alias)}) IS NULL"
        tests |= {f'"{start}..."': f"starts_with({cell}, lower({literal(start)}))" for start in match.prefix}
        # As a quoted DOUBLE: a bare number would be a DECIMAL, whose conversion may differ in the last bit.
        if match.below is not None:
            tests[f"below {match.below:g}"] = f"{self.numbers.number_sql()} < {literal(match.below)}::DOUBLE"
        if match.above is not None:
            tests[f"above {match.above:g}"] = f"{self.numbers.number_sql()} > {literal(match.above)}::DOUBLE"
        return {label: f"coalesce({test}, false)" for label, test in tests.items()}


def filters(keep: Mapping[str, Match], drop: Mapping[str, Match], prefix: str) -> list[Filter]:
    """`prefix` keeps their aliases apart from those of other filters on the same connection."""
    return [
        Filter(setting, column, match, f"{prefix}_{setting}_{number}")
        for setting, matches in (("keep", keep), ("drop", drop))
        for number, (column, match) in enumerate(matches.items())
    ]


def all_pass(rules: Sequence[Filter]) -> str:
    return " AND ".join(rule.passes() for rule in rules) or "true"
