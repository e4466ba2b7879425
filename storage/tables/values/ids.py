"""IDs are text. This joins those that differ only by what a spreadsheet did to them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal

ROUNDED = "an ID was rounded by a spreadsheet"

_SCIENTIFIC = r"\d[.,]\d+[eE]\+\d\d?"
_FORMULA = re.compile(r'="(.*)"')
_WHOLE_NUMBER = re.compile(r"(\d+|\d{1,3}(?:[,' \xa0\u202f]\d{3})+)(?:[.,]00?)?")


def unwrapped(text: str) -> str:
    """`007` from `="007"`, which exports write to keep a spreadsheet off an ID."""
    match = _FORMULA.fullmatch(text)
    return match[1] if match else text


def is_rounded(text: str) -> bool:
    """Whether an ID is like 1.23457E+12: its last digits are lost, and different IDs may have become one."""
    return bool(re.fullmatch(_SCIENTIFIC, text)) and int(Decimal(text.replace(",", ".")).as_tuple().exponent) > 0


def is_rounded_sql(column: str) -> str:
    digits = f"(strpos({column}, '+') - 4)"
    exponent = f"try_cast(split_part({column}, '+', 2) AS INT)"
    is_rounded = f"regexp_full_match({column}, '{_SCIENTIFIC}') AND {exponent} > {digits}"
    return f"CASE WHEN contains({column}, '+') THEN {is_rounded} ELSE false END"


def without_float_suffix_sql(column: str) -> str:
    """SQL that makes 17850.0 and 17850 one visitor."""
    stripped = rf"regexp_replace({column}, '^(\d+)[.,]0$', '\1')"
    return f"CASE WHEN suffix({column}, '.0') OR suffix({column}, ',0') THEN {stripped} ELSE {column} END"


def canonical_id(text: str) -> str:
    """The one spelling of all that a spreadsheet may make of an ID."""
    text = unicodedata.normalize("NFC", unwrapped(text).removeprefix("'"))
    if match := _WHOLE_NUMBER.fullmatch(text):
        return re.sub(r"\D", "", match[1]).lstrip("0") or "0"
    if re.fullmatch(_SCIENTIFIC, text) and not is_rounded(text):
        return f"{Decimal(text.replace(',', '.')):f}"
    return text


class IdIndex:
    """Finds the catalogue's spelling of an ID: exactly, by an alias such as a SKU, or by its canonical form."""

    def __init__(self, ids: Iterable[str], aliases: Mapping[str, set[str]] | None = None) -> None:
        self._exact = dict(aliases or {}) | {one: {one} for one in ids}
        self._canonical: dict[str, set[str]] = {}
        for spelling, meant in self._exact.items():
            self._canonical.setdefault(canonical_id(spelling), set()).update(meant)

    def candidates(self, text: str) -> set[str]:
        """The IDs that `text` may mean. More than one is ambiguous."""
        return self._exact.get(unwrapped(text)) or self._canonical.get(canonical_id(text), set())


def restore_leading_zeros(unmatched: Iterable[str], matched: Mapping[str, str]) -> dict[str, str]:
    """Where events lost the catalogue's leading zeros, a product gets them back after it has been withdrawn too."""
    widths = {len(item) for one, item in matched.items() if item != one and canonical_id(item) == canonical_id(one)}
    if len(widths) != 1 or not all(item.isdigit() and len(item) in widths for item in matched.values()):
        return {}
    return {one: canonical_id(one).zfill(min(widths)) for one in unmatched if canonical_id(one).isdigit()}


def merge_float_spellings(ids: Iterable[str]) -> dict[str, str]:
    """Without a catalogue to go by, 17850.0 is 17850 if both occur, and 007 stays apart from 7."""
    spelled = {one: unwrapped(one) for one in ids}
    known = set(spelled.values())
    return {
        one: text[:-2] if re.fullmatch(r"\d+[.,]0", text) and text[:-2] in known else text
        for one, text in spelled.items()
    }
