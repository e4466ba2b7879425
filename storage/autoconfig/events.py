"""Proposes whose an event is, when it happened, and which rows to leave out."""

import re
from collections import Counter
from typing import Any

from windowshop.storage.autoconfig.joining import useful_columns
from windowshop.storage.autoconfig.proposal import PREVIEW_CELLS, Proposal, required
from windowshop.storage.autoconfig.sample import Sample, TimeSample, sample_times
from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop import column_names as names
from windowshop.storage.sources.shop.platforms.base import one_or_list
from windowshop.storage.tables.table import listed, simplified

_MAX_EVENT_TYPES = 50
_MOSTLY = 0.9
_UNDOING = re.compile(rf"(?:{'|'.join(names.UNDOING_EVENTS)})(?!ing)", re.IGNORECASE)  # not a "returning" visitor
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")


def has_visitors(sample: Sample) -> bool:
    return bool(sample.known("user") or sample.known("session") or sample.named(f"{names.USER} {names.SESSION}"))


def propose_visitor(proposal: Proposal, log: Sample) -> None:
    # A column that differs on every row numbers the rows, and groups nothing.
    named = [name for name in log.named(names.SESSION, _MOSTLY) if len(set(log.values[name])) < len(log.values[name])]
    sessions = log.known("session", _MOSTLY) + named
    users = log.known("user", _MOSTLY) or log.named(names.USER, _MOSTLY) or log.known("user") or log.named(names.USER)
    required(users + sessions, log, "a visitor's or a session's ID", "user_id")
    if users:
        proposal.events["user"] = users[0]
    if sessions:
        proposal.events["session"] = sessions[0]
        proposal.comments["events.session"] = "Events that share this column are one session."


def propose_time(proposal: Proposal, log: Sample) -> None:
    clocks = [
        column for column, cells in log.values.items() if cells and all(map(_CLOCK.fullmatch, cells[:PREVIEW_CELLS]))
    ]
    # An ID can pass for an epoch, so a column of plain numbers needs a suggestive name.
    written = [column for column, cells in log.values.items() if cells and re.search(r"\d[-/.: ]\w+[-/.:, ]", cells[0])]
    suggestive = [column for column in log.values if re.search("time|date|tstamp", simplified(column))]
    known = (log.known("time", _MOSTLY) or log.known("time"))[:1]
    usual = known or log.named(names.TIME)
    others = [] if known else [column for column in suggestive + written if log.filled(column) > 0.5]
    tried = {column: sample_times(log.values[column]) for column in dict.fromkeys(usual + others)}
    readable = [column for column, times in tried.items() if times.readable > 0.5]
    readable.sort(key=lambda column: (log.filled(column) <= 0.5, tried[column].readable <= 0.8))
    if not readable and (unread := [column for column in usual if column not in clocks]):
        raise DataError(
            f'"{unread[0]}" of {log.table.name} holds times such as {listed(log.values[unread[0]][:1])}, which cannot '
            "be read. Export them as 2024-07-14 15:30:00, or as Unix time."
        )
    # An exact time is better than the date beside it, but a stray `updated_at` is not.
    exact = [column for column in usual if column in readable and tried[column].has_clock and log.filled(column) > 0.5]
    column = required(exact + readable, log, "the time of an event", "timestamp")
    separate_clock = clocks and not tried[column].has_clock
    proposal.events["time"] = [column, clocks[0]] if separate_clock else column
    _propose_date_order(proposal, log, column, tried[column])
    if "session" in proposal.events:
        return
    if separate_clock or tried[column].has_clock:
        proposal.dataset["session"] = "30m"
        proposal.comments["session"] = "A pause this long starts a new session."
    else:
        proposal.dataset["session"] = "day"
        proposal.comments["session"] = "The times are dates, so a visitor's day is a session."


def _propose_date_order(proposal: Proposal, log: Sample, column: str, times: TimeSample) -> None:
    if times.is_ambiguous:  # a later row may be from the 13th
        times = sample_times(log.of_all_rows("min(cell_0)", "left(cell_0, 10)", column))
    if times.order:
        proposal.events["date_order"] = times.order
        proposal.comments["events.date_order"] = "As found here, so that an export of a month's first days is clear."
    elif times.is_ambiguous:
        proposal.comments["events.date_order"] = (
            f'A date such as "{log.values[column][0]}" can be read in two ways. Add date_order = "dmy" or "mdy".'
        )


def propose_item(proposal: Proposal, log: Sample) -> None:
    """Without a catalogue. Where many lines lack a SKU, the name is the better ID for all of them."""
    titles = log.known("text") or log.named(names.TITLE)[:1]
    ids = [column for column in log.known("item") or log.named(names.ITEM)[:1] if column not in titles]
    if titles and sum(map(log.filled, ids)) < _MOSTLY * log.filled(titles[0]):
        ids = []
    columns = useful_columns(log, ids + titles, lambda cell: True)
    required(columns, log, "the product's ID", "item_id")
    proposal.events["item"] = one_or_list(columns)


def propose_filters(proposal: Proposal, log: Sample) -> None:
    events = proposal.events
    drop: dict[str, Any] = {}
    reasons = []
    named = [column for column in log.named(names.EVENT_TYPE) if len(set(log.values[column])) <= _MAX_EVENT_TYPES]
    if kinds := log.known("type") or named[:1]:
        events["type"] = one_or_list(kinds)
        counts = Counter(log.values[kinds[0]]).most_common()
        seen = ", ".join(f'"{value[:40]}" ({count / log.rows:.0%})' for value, count in counts[:12])
        proposal.comments["events.type"] = f"It holds {seen}. What a page only listed is left out."
        undoing = sorted(value for value, _ in counts if _UNDOING.search(value))
        if undoing and not log.known("type"):
            drop[kinds[0]] = undoing
            reasons.append("events that undo an earlier one")
    for column in log.named(names.QUANTITY)[:1]:
        if any(cell.startswith("-") for cell in log.values[column]):
            drop[column] = {"below": 0}
            reasons.append("returns, which have a negative quantity")
    marks = {re.sub(r"\d+$", "", cell) for cell in log.values.get(events.get("session", ""), [])}
    if {"", "C"} <= marks and "invoice" in simplified(events["session"]):
        drop[events["session"]] = {"prefix": "C"}
        reasons.append("cancellations, whose invoice starts with C")
    needed = [events.get("session") or events["user"]]
    if isinstance(events["item"], str) and not log.known("type"):
        needed.insert(0, events["item"])
    for column in needed:
        if log.filled(column) < 0.99 and column not in drop:
            drop[column] = ""
            reasons.append(f'the {1 - log.filled(column):.0%} of rows that have no "{column}"')
    if drop:
        events["drop"] = drop
        proposal.comments["events.drop"] = f"Leaves out {'; '.join(reasons)}."
