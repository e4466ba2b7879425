"""Times in any spelling, turned into UTC.

Machines' spellings are read in SQL while the rows are loaded. Any other is split into a clock time, which SQL
reads, and a date, which Python reads once for each distinct spelling.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

from windowshop.storage.database import Connection, literal
from windowshop.storage.errors import DataError
from windowshop.storage.tables.dates import read_dates
from windowshop.storage.tables.settings import DateOrder

_ISO = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ISO_WITH_ZONE = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z| UTC|[+-]\d\d(?::?\d\d)?)"
_CLOCK = (
    r"(?i)^(?P<before>.*?)(?:T|[\s,_@]+|^)(?P<hour>\d{1,2})[:h](?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\b\.?)?\s*(?P<zone>Z\b|[a-z]{2,4}T\b|UTC)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b)?(?P<after>.*)$"
)
_CLOCK_PARTS = ["before", "hour", "minute", "second", "half", "zone", "sign", "hours", "minutes", "after"]
# More than a century of days in several spellings. A column with more is not one of dates.
_MAX_DATE_SPELLINGS = 200_000


def check_timezone(connection: Connection, timezone: str) -> None:
    try:
        ZoneInfo(timezone)
        connection.execute("SELECT timezone(?, TIMESTAMP '2000-01-01')::TIMESTAMP", [timezone]).fetchall()
    except (KeyError, ValueError, OSError, duckdb.Error):
        raise DataError(f'"{timezone}" is not a time zone. Set `timezone` to a name like "Europe/Berlin".') from None


def machine_time(text: str, timezone: str) -> str:
    """SQL for the UTC time of ISO 8601, an epoch in any unit, 20240131[235959] or an Excel day number; else null."""
    number = f"try_cast(replace({text}, ',', '.') AS DOUBLE)"
    whole = f"try_cast({text} AS BIGINT)"
    compact = f"try_strptime(rpad({text}, 14, '0'), '%Y%m%d%H%M%S')"
    excel = f"TIMESTAMP '1899-12-30' + to_milliseconds(round({number} * 86400000)::BIGINT)"
    return f"""CASE
        WHEN {text} LIKE '____-%' THEN CASE
            WHEN regexp_full_match({text}, '{_ISO}') THEN {_to_utc(f"try_cast({text} AS TIMESTAMP)", timezone)}
            WHEN regexp_full_match({text}, '{_ISO_WITH_ZONE}') THEN try_cast({text} AS TIMESTAMPTZ)::TIMESTAMP END
        WHEN strlen({text}) IN (8, 12, 14) AND regexp_full_match({text}, '(19|20)\\d+')
            THEN {_to_utc(compact, timezone)}
        WHEN regexp_full_match({text}, '[1-9]\\d{{8,18}}') THEN make_timestamp(CASE
            WHEN strlen({text}) <= 11 THEN {whole} * 1000000 WHEN strlen({text}) <= 14 THEN {whole} * 1000
            WHEN strlen({text}) <= 17 THEN {whole} ELSE {whole} // 1000 END)
        WHEN regexp_full_match({text}, '\\d{{5,16}}([.,]\\d+)?|\\d\\.\\d{{9,}}[eE]\\+?\\d\\d?') THEN CASE
            WHEN {number} BETWEEN 20000 AND 80000 THEN {_to_utc(excel, timezone)}
            WHEN {number} BETWEEN 1e8 AND 1e19 THEN make_timestamp(({number} * CASE WHEN {number} < 1e11 THEN 1e6
                WHEN {number} < 1e14 THEN 1e3 WHEN {number} < 1e17 THEN 1 ELSE 1e-3 END)::BIGINT) END
    END"""


def is_plausible(time: str) -> str:
    """SQL that is false for the placeholders of a missing time, such as 1970-01-01 and 9999-12-31."""
    return f"{time} BETWEEN TIMESTAMP '1970-01-03' AND TIMESTAMP '2100-01-01'"


def read_written_times(
    connection: Connection, relation: str, timezone: str, order: DateOrder | None, column: str
) -> list[str]:
    """Fill the null `time`s of the table `relation` from its `time_text`. Return notes."""
    parts = f"regexp_extract({_regular('time_text')}, {literal(_CLOCK)}, {_CLOCK_PARTS})"
    day_text = "CASE WHEN clock.hour <> '' THEN trim(clock.before || ' ' || clock.after) ELSE time_text END"
    connection.execute(
        f"""CREATE OR REPLACE TABLE written_times AS
        SELECT serial, {day_text} AS day_text, {_clock_time()} AS since_midnight, {_offset(timezone)} AS utc_offset
        FROM (SELECT rowid AS serial, time_text, {parts} AS clock FROM {relation} WHERE time_text IS NOT NULL)"""
    )
    texts = connection.execute(f"SELECT DISTINCT day_text FROM written_times LIMIT {_MAX_DATE_SPELLINGS}").fetchall()
    dates, notes = read_dates([text for (text,) in texts], order, column)
    if dates:
        connection.register("dates", pa.table({"day_text": list(dates), "day": list(dates.values())}))
        local = "(day + to_microseconds(since_midnight))"
        connection.execute(
            f"""UPDATE {relation} SET time = CASE WHEN utc_offset IS NULL THEN {_to_utc(local, timezone)}
                WHEN abs(utc_offset) <= 15 * 60 THEN {local} - to_minutes(utc_offset) END
            FROM written_times JOIN dates USING (day_text) WHERE {relation}.rowid = serial"""
        )
    connection.execute("DROP TABLE written_times")
    return notes


def _to_utc(local: str, timezone: str) -> str:
    return local if timezone == "UTC" else f"timezone({literal(timezone)}, {local})::TIMESTAMP"


def _regular(text: str) -> str:
    """SQL that respells 20240131T235959, 23.59.59 and 3 PM with colons, and odd spaces as plain ones."""
    for pattern, replacement in [
        (r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\S{6,},? \d\d?)\.(\d\d)\.(\d\d)", r"\1:\2:\3"),
        (r"^(\S{6,},? \d\d?)\.(\d\d)$", r"\1:\2"),
        (r"(?i)( \d\d?)( ?[ap]m)$", r"\1:00\2"),
    ]:
        text = f"regexp_replace({text}, '{pattern}', '{replacement}')"
    return f"CASE WHEN time_text LIKE '% %:%' THEN {_plain_spaces('time_text')} ELSE {_plain_spaces(text)} END"


def _plain_spaces(text: str) -> str:
    return f"replace(replace({text}, chr(160), ' '), chr(8239), ' ')"


def _clock_time() -> str:
    """SQL for the microseconds since midnight: 0 without a clock time, null for an impossible one."""
    hour, minute = "try_cast(clock.hour AS BIGINT)", "try_cast(clock.minute AS BIGINT)"
    second = "coalesce(try_cast(replace(clock.second, ',', '.') AS DOUBLE), 0)"
    of_day = f"CASE lower(clock.half) WHEN 'a' THEN {hour} % 12 WHEN 'p' THEN {hour} % 12 + 12 ELSE {hour} END"
    return f"""CASE WHEN coalesce(clock.hour, '') = '' THEN 0 WHEN {hour} <= 24 AND {minute} < 60 AND {second} < 61
        THEN (({of_day} * 3600 + {minute} * 60 + {second}) * 1e6)::BIGINT END"""


def _offset(timezone: str) -> str:
    """SQL for the written zone's minutes east of UTC: null if none is written, and impossible if it is unknown."""
    # An abbreviation means different things in different countries, so only the shop's own are known.
    seasons = [datetime(2024, month, 15, tzinfo=ZoneInfo(timezone)) for month in (1, 7)]
    zones = {day.tzname(): (day.utcoffset() or timedelta()) // timedelta(minutes=1) for day in seasons}
    known = " ".join(
        f"WHEN {literal(name)} THEN {east}" for name, east in (zones | {"Z": 0, "UTC": 0, "GMT": 0}).items()
    )
    minutes = "(try_cast(clock.hours AS INT) * 60 + coalesce(try_cast(clock.minutes AS INT), 0))"
    return f"""CASE clock.sign WHEN '+' THEN {minutes} WHEN '-' THEN -{minutes}
        ELSE CASE upper(coalesce(clock.zone, '')) WHEN '' THEN NULL {known} ELSE 9999 END END"""
