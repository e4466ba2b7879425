"""Times in any spelling, turned into UTC.

ISO 8601 and epochs are read while the rows are loaded. Any other is split into a date and a clock time, which have
few distinct values, and each of those is read once.
"""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

from windowshop.storage.errors import DataError
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.values.dates import DateOrder, read_dates

_ISO = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_TO_THE_SECOND = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?"
_UTC_OFFSET = r"[+-](?:0\d|1[0-4])(?::?[0-5]\d)?"
_ISO_WITH_ZONE = rf"{_TO_THE_SECOND}(?:Z| UTC|{_UTC_OFFSET})"
# As Shopify and Go write it. Go adds the zone's name, and may add a reading of its monotonic clock.
_SPACED_ZONE = rf"{_TO_THE_SECOND} {_UTC_OFFSET}(?: (?:[A-Za-z]{{1,5}}|[+-]\d+))?(?: m=[+-][\d.]+)?"
_CLOCK = (
    r"(?i)(?:T|[ ,_@]+|^)(\d{1,2})[:h](\d\d)(?::(\d\d(?:[.,]\d+)?))? *(?:([ap])\.?m\b\.?)?"
    r" *(Z\b|[a-z]{2,4}T\b|UTC)? *(?:([+-])(\d\d?):?(\d\d)?\b)?"
)
_CLOCK_PARTS = ["hour", "minute", "second", "half", "zone", "sign", "hours", "minutes"]
_CLOCK_PLACE = "chr(31)"  # where in `day_text` the clock time stood
# More than a century of days in several spellings. A column with more is not one of dates.
_MAX_DATE_SPELLINGS = 200_000


def check_timezone(connection: Connection, timezone: str) -> None:
    """DuckDB has its own list of zones, which may be older than Python's."""
    try:
        connection.execute("SELECT timezone(?, TIMESTAMP '2000-01-01')::TIMESTAMP", [timezone]).fetchall()
    except duckdb.Error:
        raise DataError(f'"{timezone}" is not a time zone. Set `timezone` to a name like "Europe/Berlin".') from None


def split_times(query: str, timezone: str) -> str:
    """A query that replaces the column `time_text` of `query`. Pass its stored rows to `read_times`."""
    return f"""
        SELECT * EXCLUDE (written), replace(written, clock_text, {_CLOCK_PLACE}) AS day_text FROM (
            SELECT *, regexp_extract(written, {literal(_CLOCK)}) AS clock_text FROM (
                SELECT * EXCLUDE (time_text),
                    CASE WHEN machine_time IS NULL THEN {_respelled("time_text")} END AS written
                FROM (SELECT *, {_machine_time("time_text", timezone)} AS machine_time FROM ({query}))))"""


def read_times(
    connection: Connection, stored: str, timezone: str, order: DateOrder | None, column: str
) -> tuple[str, list[str]]:
    """Return a query for `stored` with `time`, null where unreadable, and `time_text` to show; and notes."""
    texts = connection.execute(
        f"SELECT day_text, count(*) FROM {stored} WHERE day_text IS NOT NULL GROUP BY 1 LIMIT {_MAX_DATE_SPELLINGS}"
    ).fetchall()
    if not texts:
        return f"SELECT *, machine_time AS time, machine_time::VARCHAR AS time_text FROM {stored}", []
    ((rows,),) = connection.execute(f"SELECT count(*) FROM {stored}").fetchall()
    dates, notes = read_dates(dict(texts), rows, order, column)
    days = {"day_text": pa.array(dates, pa.string()), "day": pa.array(dates.values(), pa.date32())}
    connection.from_arrow(pa.table(days)).create("days")
    connection.execute(
        f"""CREATE TABLE clocks AS
        SELECT clock_text, {_clock_time()} AS since_midnight, {_offset(timezone)} AS utc_offset
        FROM (SELECT clock_text, regexp_extract(clock_text, {literal(_CLOCK)}, {_CLOCK_PARTS}) AS clock
            FROM (SELECT DISTINCT clock_text FROM {stored}))"""
    )
    local = "(day + to_microseconds(since_midnight))"
    query = f"""SELECT {stored}.*,
            coalesce(machine_time, CASE WHEN utc_offset IS NULL THEN {_to_utc(local, timezone)}
                WHEN abs(utc_offset) <= 15 * 60 THEN {local} - to_minutes(utc_offset) END) AS time,
            coalesce(replace(day_text, {_CLOCK_PLACE}, clock_text), machine_time::VARCHAR) AS time_text
        FROM {stored} LEFT JOIN days USING (day_text) LEFT JOIN clocks USING (clock_text)"""
    return query, notes


def is_plausible(time: str) -> str:
    """SQL that is false for the placeholders of a missing time, such as 1970-01-01 and 9999-12-31."""
    return f"{time} BETWEEN TIMESTAMP '1970-01-03' AND TIMESTAMP '2100-01-01'"


def _machine_time(text: str, timezone: str) -> str:
    """SQL for the UTC time of ISO 8601, an epoch in any unit, 20240131[235959] or an Excel day number; else null."""
    number = f"try_cast(replace({text}, ',', '.') AS DOUBLE)"
    whole = f"try_cast({text} AS BIGINT)"
    iso = _to_utc(f"try_cast({text} AS TIMESTAMP)", timezone)
    words = f"string_split(replace({text}, 'T', ' '), ' ')"
    unspaced = f"{words}[1] || ' ' || {words}[2] || {words}[3]"
    compact = f"try_strptime(rpad({text}, 14, '0'), '%Y%m%d%H%M%S')"
    excel = f"TIMESTAMP '1899-12-30' + to_milliseconds(round({number} * 86400000)::BIGINT)"
    return f"""CASE
        WHEN {text} LIKE '____-__-_____:__:__' THEN {iso} -- the commonest spelling, spared the slower pattern
        WHEN {text} LIKE '____-%' THEN CASE
            WHEN regexp_full_match({text}, '{_ISO}') THEN {iso}
            WHEN regexp_full_match({text}, '{_ISO_WITH_ZONE}') THEN try_cast({text} AS TIMESTAMPTZ)::TIMESTAMP
            WHEN regexp_full_match({text}, '{_SPACED_ZONE}') THEN try_cast({unspaced} AS TIMESTAMPTZ)::TIMESTAMP END
        WHEN contains({text}, ':') THEN NULL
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


def _to_utc(local: str, timezone: str) -> str:
    return local if timezone == "UTC" else f"timezone({literal(timezone)}, {local})::TIMESTAMP"


def _respelled(text: str) -> str:
    """SQL that respells 20240131T235959, 23.59.59, 3 PM and web servers' times, and odd spaces as plain ones."""
    spaced = f"replace(replace({text}, chr(160), ' '), chr(8239), ' ')"
    respelled = spaced
    for pattern, replacement in [
        (r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3 \4:\5:\6"),
        (r"^(\S+/\d{4}):", r"\1 "),
        (r"^(\S{6,} \d\d?)\.(\d\d)\.(\d\d)", r"\1:\2:\3"),
        (r"^(\S{6,} \d\d?)\.(\d\d)$", r"\1:\2"),
        (r"(?i)( \d\d?)( ?[ap]m)$", r"\1:00\2"),
    ]:
        respelled = f"regexp_replace({respelled}, '{pattern}', '{replacement}')"
    return f"CASE WHEN {text} LIKE '%/% %:%' OR {text} LIKE '%.% %:%' THEN {spaced} ELSE {respelled} END"


def _clock_time() -> str:
    """SQL for the microseconds since midnight: 0 without a clock time, null for an impossible one."""
    hour = "try_cast(clock.hour AS BIGINT)"
    minute = "try_cast(clock.minute AS BIGINT)"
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
        f"WHEN {literal(name)} THEN {utc_offset}" for name, utc_offset in (zones | {"Z": 0, "UTC": 0, "GMT": 0}).items()
    )
    minutes = "(try_cast(clock.hours AS INT) * 60 + coalesce(try_cast(clock.minutes AS INT), 0))"
    return f"""CASE clock.sign WHEN '+' THEN {minutes} WHEN '-' THEN -{minutes}
        ELSE CASE upper(coalesce(clock.zone, '')) WHEN '' THEN NULL {known} ELSE 9999 END END"""
