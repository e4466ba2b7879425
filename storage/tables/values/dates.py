"""Dates as people spell them, and which of their numbers is the day."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Literal

from windowshop.storage.errors import DataError

DateOrder = Literal["dmy", "mdy", "ymd"]

_NOISE = re.compile(
    r"\(.*\)|(?<=\d)(?:st|nd|rd|th)\b|\b(?:at|of|um|uhr|(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day|s|rs?)?)\b|[年月日]",
    re.IGNORECASE,
)
_WORD = re.compile(r"\d+|[^\W\d]+")
_DOTTED = re.compile(r"\d{1,2}\. ?\d{1,2}\. ?(?:\d{2}|\d{4})\b")
_NUMERIC_FORMATS: dict[DateOrder, tuple[str, ...]] = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_MONTH = re.compile(
    r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\b", re.IGNORECASE
)
_STRAY_SHARE = 0.01  # of all rows, or of those that tell the order of day and month
_ORDER_NAMES = {"dmy": "day, month, year", "mdy": "month, day, year", "ymd": "year, month, day"}


def read_dates(
    texts: Mapping[str, int], rows: int, order: DateOrder | None, column: str
) -> tuple[dict[str, date], list[str]]:
    """Return the texts that are dates, and notes. `texts` has how many of the column's `rows` hold each.

    Without `order`, one order must fit them and no other, but for a few stray rows, which are left unread.
    """
    words = {text: " ".join(_WORD.findall(_MONTH.sub(r"\1", _NOISE.sub(" ", text)))) for text in texts}
    dates = _read(words, _PLAIN_FORMATS)
    rest = {text: spaced for text, spaced in words.items() if text not in dates}
    readings = {one: _read(rest, formats) for one, formats in _NUMERIC_FORMATS.items()}
    if order:
        return dates | readings[order], []
    if not any(readings.values()):
        return dates, []
    try:
        order = _only_order(readings, column)
    except DataError:
        read = {one: sum(map(texts.__getitem__, reading)) for one, reading in readings.items()}
        readable = sum(map(texts.__getitem__, set().union(*readings.values())))
        if readable <= _STRAY_SHARE * rows:
            return dates, []
        order = "dmy" if read["dmy"] > read["mdy"] else "mdy"
        if not 0 < readable - read[order] < _STRAY_SHARE * abs(read["dmy"] - read["mdy"]):
            raise
    return dates | readings[order], [f"The dates in {column} were read as {_ORDER_NAMES[order]}."]


def _only_order(readings: dict[DateOrder, dict[str, date]], column: str) -> DateOrder:
    readable = {text for reading in readings.values() for text in reading}
    year_last = max(readings["dmy"], readings["mdy"], key=len)
    # 13/01/24 is also a date in 2013. Days read as years spread over decades, so the shorter span tells.
    if year_last and (len(readings["ymd"]) < len(readable) or _span(readings["ymd"]) >= _span(year_last)):
        readable = {*readings["dmy"], *readings["mdy"]}
        readings = {"dmy": readings["dmy"], "mdy": readings["mdy"]}
    fitting = [order for order, reading in readings.items() if len(reading) == len(readable)]
    if fitting == ["dmy", "mdy"] and all(map(_DOTTED.search, readable)):
        return "dmy"  # no country writes the month first with full stops
    if fitting and all(readings[order] == readings[fitting[0]] for order in fitting):
        return fitting[0]
    if fitting:
        first = readings[fitting[0]]
        second = readings[fitting[-1]]
        text = min(readable, key=lambda text: (first[text] == second[text], text))
        cause = f'"{text}" may be {first[text]:%d %B %Y} or {second[text]:%d %B %Y}'
    else:
        examples = [min(readable - set(readings[order])) for order in ("mdy", "dmy")]
        cause = 'no one order fits both "{}" and "{}"'.format(*examples)
    choices = " or ".join(f'"{order}" ({_ORDER_NAMES[order]})' for order in readings)
    raise DataError(f"The dates in {column} are ambiguous: {cause}. Set `date_order` in `events` to {choices}.")


def _span(reading: dict[str, date]) -> int:
    return (max(reading.values()) - min(reading.values())).days


def _read(words: dict[str, str], formats: tuple[str, ...]) -> dict[str, date]:
    dates = {}
    for text, spaced in words.items():
        for spelling in formats if spaced.count(" ") == 2 else ():
            try:
                dates[text] = datetime.strptime(spaced, spelling).date()
                break
            except ValueError:
                continue
    return dates
