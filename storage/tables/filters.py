"""The config's `keep` and `drop`, as SQL."""

from collections.abc import Mapping
from dataclasses import dataclass

from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.load import without_null_words
from windowshop.storage.tables.settings import Match


@dataclass(frozen=True)
class Filter:
    setting: str  # "keep" or "drop"
    column: str
    match: Match
    alias: str  # of the column, once loaded

    def passes(self) -> str:
        matched = " OR ".join(self._tests().values())
        return f"({matched})" if self.setting == "keep" else f"NOT ({matched})"

    def idle_notes(self, connection: Connection, relation: str) -> list[str]:
        """Name each part that matches no row, since it may be misspelt."""
        tests = self._tests()
        (found,) = connection.execute(
            f"SELECT {', '.join(f'bool_or({test})' for test in tests.values())} FROM {relation}"
        ).fetchall()
        idle = [label for label, any_row in zip(tests, found, strict=True) if not any_row]
        if not idle:
            return []
        commonest = connection.execute(
            f"SELECT coalesce({self.alias}, '') AS cell FROM {relation} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 8"
        ).fetchall()
        seen = ", ".join(f'"{cell[:40]}"' for (cell,) in commonest)
        return [f'In `{self.setting}`, no "{self.column}" is {" or ".join(idle)}. Its commonest values are {seen}.']

    def _tests(self) -> dict[str, str]:
        """SQL that is never null, for each part of the match, by its description."""
        cell, match = f"lower({self.alias})", self.match
        tests = {}
        for value in match.values:
            spellings = [value.strip(), f"{value}.0"] if value.isdigit() else [value.strip()]
            among = f"{cell} IN ({', '.join(f'lower({literal(one)})' for one in spellings)})"
            tests[f'"{value}"'] = among if value else f"({without_null_words(self.alias)}) IS NULL"
        tests |= {f'"{start}..."': f"starts_with({cell}, lower({literal(start)}))" for start in match.prefix}
        if match.below is not None:
            tests[f"below {match.below:g}"] = f"{_signed_number(self.alias)} < {match.below}"
        if match.above is not None:
            tests[f"above {match.above:g}"] = f"{_signed_number(self.alias)} > {match.above}"
        return {label: f"coalesce({test}, false)" for label, test in tests.items()}


def filters(keep: Mapping[str, Match], drop: Mapping[str, Match]) -> list[Filter]:
    return [
        Filter(setting, column, match, f"{setting}_{number}")
        for setting, matches in (("keep", keep), ("drop", drop))
        for number, (column, match) in enumerate(matches.items())
    ]


def _signed_number(text: str) -> str:
    """SQL for a number that may have a currency, grouped digits, a decimal comma, or a minus as in (5) and 5-."""
    digits = rf"regexp_replace(regexp_replace({text}, '[^\d.,]', '', 'g'), '^0[.,]', '0_')"
    whole_and_rest = rf"regexp_replace({digits}, '[.,](\d{{1,2}}|\d{{4,}})$', '_\1')"
    size = f"try_cast(replace(regexp_replace({whole_and_rest}, '[.,]', '', 'g'), '_', '.') AS DOUBLE)"
    sign = f"CASE WHEN regexp_matches({text}, '[-−–(]') THEN -1 ELSE 1 END"
    return f"coalesce(try_cast({text} AS DOUBLE), {sign} * {size})"
