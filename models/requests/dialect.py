"""How a shop writes an event's type and time."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from windowshop.models.data.timeline import OTHER, TYPES, UNKNOWN
from windowshop.models.errors import ModelError
from windowshop.models.query import parse_time

_USUAL_WORDS = {
    "view": "viewed viewitem viewproduct productview productviewed viewedproduct pageview click detail pv",
    "cart": "addtocart addedtocart productadded productaddedtocart add addtobasket basket",
    "purchase": "purchased buy bought order ordered transaction ordercompleted checkoutcompleted",
}


@dataclass(frozen=True)
class Dialect:
    timezone: str = "UTC"  # of times without one
    types: dict[str, str] = field(default_factory=dict)  # the log's own words, each with one of `TYPES`

    def type_number(self, word: object) -> int:
        if word is None or not (text := str(word).strip()):
            return UNKNOWN
        return self._numbers.get(_simplified(text), OTHER)

    def seconds(self, time: Any) -> float:
        """Since 1970, or NaN."""
        try:
            parsed = parse_time(time)
        except ValueError as error:
            raise ModelError(f"{error}.") from None
        if not isinstance(parsed, datetime):
            return np.nan if parsed is None else parsed
        if parsed.tzinfo:
            return parsed.timestamp()
        # Where the clocks change, training takes the later reading too.
        local = datetime.combine(parsed.date(), parsed.time(), ZoneInfo(self.timezone))
        return max(local.replace(fold=fold).timestamp() for fold in (0, 1))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        names = {word: name for name, words in _USUAL_WORDS.items() for word in words.split()}
        names |= {name: name for name in TYPES} | {_simplified(word): name for word, name in self.types.items()}
        return {word: TYPES.index(name) for word, name in names.items()}


@lru_cache(maxsize=64)
def _simplified(word: str) -> str:
    return re.sub(r"[\W_]", "", word.casefold()) or word
