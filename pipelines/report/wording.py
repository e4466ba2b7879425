"""Numbers, dates and names as the report words them."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from windowshop.models.placements.routing import Route


class Slot(NamedTuple):
    """A placement, for a reader who runs a shop."""

    title: str
    task: str  # what its figure means
    best_sellers: str = "Best sellers"  # the list that it is set against


PLACEMENTS: dict[Route, Slot] = {
    "next": Slot("Next product", "How often 20 suggestions held the shopper's next product."),
    "together": Slot("Bought together", "How often 10 held what was then added from another category."),
    "similar": Slot("Similar products", "How often 10 held the shopper's other choice in that category."),
    "for_you": Slot("For you", "How many of 10 on a home page the customer then bought."),
    "trending": Slot("Trending", "How often 10 held something that a visitor bought.", "All-time best sellers"),
}
INPUTS = {"text": "Text", "image": "Photos", "pseudo": "Pseudo-modalities", "price": "Price", "category": "Category"}


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return "under 0.1 s"
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def percent(share: float) -> str:
    return f"{share:.1%}"


def price(amount: float) -> str:
    """The catalogue names no currency. Some shops' prices are rescaled to fractions."""
    return f"{amount:.3g}" if 0 < amount < 0.1 else f"{amount:,.2f}"


def days(*times: str | None, timezone: str) -> str:
    """The shop's day of one time in UTC, or those from the first time to the last. Empty if one is unknown."""
    if None in times:
        return ""
    first, last = (_day(str(time), timezone) for time in (times[0], times[-1]))
    end = f"{last.day} {last:%B %Y}"
    if first == last:
        return end
    unlike = "" if first.replace(day=1) == last.replace(day=1) else " %B" if first.year == last.year else " %B %Y"
    return f"{first.day}{first.strftime(unlike)} to {end}"


def with_code(message: str) -> Markup:
    """Messages for the terminal put commands and keys between backticks."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(message)))


def _day(time: str, timezone: str) -> date:
    return datetime.fromisoformat(time).replace(tzinfo=UTC).astimezone(ZoneInfo(timezone)).date()
