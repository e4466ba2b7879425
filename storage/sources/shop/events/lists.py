"""What a page listed is not what a shopper chose, so such events are left out."""

from collections.abc import Mapping, Sequence
from typing import get_args

from windowshop.storage.sources.shop.events.orders import SAMPLED_ROWS
from windowshop.storage.sources.shop.settings import EventType
from windowshop.storage.store.database import Connection, literal
from windowshop.storage.tables.table import listed, simplified

# Simplified names, of GA4, Segment, Snowplow, Matomo, Meta's and Shopify's pixels, Google's retail search and public
# data sets.
USUAL_TYPES: dict[EventType, str] = {
    "view": "view viewitem selectitem productviewed viewedproduct productview viewproduct productclicked productclick "
    "clickedproduct click listclick detail detailview productdetail detailpageview viewcontent pv",
    "cart": "cart addtocart addedtocart productadded addedproduct productaddedtocart wishlistproductaddedtocart add "
    "cartadd addtobasket basket",
    "purchase": "purchase buy order transaction transactionitem ordercompleted completedorder purchasecomplete "
    "checkoutcompleted orderedproduct ecommerceorder",
    "list": "viewitemlist viewsearchresults viewpromotion productlistviewed viewedproductlist productlistfiltered "
    "viewedproductcategory promotionviewed viewedpromotion listview listviewed promoview impression impressions "
    "itemimpression productimpression productimpressions listimpression categorypageview viewcategory "
    "collectionviewed searchresults searchsubmitted",
}
# The most products that a shopper can choose at one time, where times are given to the second, and to the minute.
MOST_IN_A_SECOND: dict[EventType, int] = {"view": 3, "cart": 5}
MOST_IN_A_MINUTE: dict[EventType, int] = {"view": 9, "cart": 9}
_MAX_TYPE_NAMES = 1000


def type_names(connection: Connection, own: Mapping[EventType, Sequence[str]]) -> dict[EventType, list[str]]:
    """How the log spells each type. The config's `own` words go before the usual ones."""
    meanings = {word: kind for kind, words in USUAL_TYPES.items() for word in words.split()}
    meanings |= {simplified(word): kind for kind, words in own.items() for word in words}
    query = (
        f"SELECT type FROM loaded WHERE type IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_MAX_TYPE_NAMES}"
    )
    found = [name for (name,) in connection.execute(query).fetchall()]
    return {kind: [name for name in found if meanings.get(simplified(name)) == kind] for kind in get_args(EventType)}


def is_among(names: Sequence[str]) -> str:
    """SQL that is never null."""
    return f"coalesce(type IN ({', '.join(map(literal, names))}), false)" if names else "false"


def leave_out_impressions(connection: Connection, names: Sequence[str]) -> list[str]:
    rows = _leave_out(connection, is_among(names)) if names else 0
    return [f"Rows of {listed(names)} ({rows:,}) say what a page listed, and were left out."] if rows else []


def leave_out_lists(
    connection: Connection, timed: str, timezone: str, names: Mapping[EventType, Sequence[str]]
) -> list[str]:
    """Views and additions to the cart that name many products at one instant. `timed` is a query with `time`."""
    if not names["view"] and not names["cart"]:
        return []
    instant = '"user", session, type, machine_time, day_text, clock_text'
    limits = MOST_IN_A_SECOND
    # Where times are days, hours or a session's start, only one record is one instant.
    if not _has_times_within(connection, timed, minutes=15) or _has_times_of_sessions(connection):
        instant += ", source_number, position"
    else:
        instant += f", if({_lacks_clock_time(timezone)}, hash(source_number, position), 0)"
        if not _has_times_within(connection, timed, minutes=1):
            limits = MOST_IN_A_MINUTE
    chosen = f"kept AND {is_among([*names['view'], *names['cart']])}"
    limit = f"if({is_among(names['view'])}, {limits['view']}, {limits['cart']})"
    # Counting distinct items is slow, so it is done only where the rows are enough.
    connection.execute(
        f"""CREATE TABLE lists AS
        SELECT hash({instant}) AS key FROM loaded_rows WHERE {chosen} AND key IN (
            SELECT hash({instant}) FROM loaded_rows WHERE {chosen} GROUP BY 1 HAVING count(*) > {min(limits.values())})
        GROUP BY key HAVING count(DISTINCT item) > min({limit})"""
    )
    ((events,),) = connection.execute("SELECT count(*) FROM lists").fetchall()
    if not events:
        return []
    rows = _leave_out(connection, f"hash({instant}) IN (FROM lists)")
    return [
        f"Views and additions to the cart that name many products at one instant ({events:,}, in {rows:,} rows) "
        "say what a page listed, and were left out."
    ]


def _has_times_within(connection: Connection, timed: str, minutes: int) -> bool:
    query = f"FROM ({timed}) WHERE epoch_us(time) % {minutes * 60_000_000} > 0 LIMIT 1"
    return bool(connection.execute(query).fetchall())


def _lacks_clock_time(timezone: str) -> str:
    """SQL. Only a time on the quarter hour can be a local midnight, which spares most rows the slower test."""
    return f"""CASE WHEN machine_time IS NULL THEN coalesce(clock_text, '') = ''
        WHEN epoch_us(machine_time) % 900000000 > 0 THEN false
        ELSE timezone({literal(timezone)}, machine_time::TIMESTAMPTZ)::TIME = '00:00' END"""


def _has_times_of_sessions(connection: Connection) -> bool:
    """Whether each session has one time on all its rows."""
    ((found,),) = connection.execute(
        f"""SELECT count(*) > 2 AND max(times) = 1 FROM (
            SELECT count(DISTINCT hash(machine_time, day_text, clock_text)) AS times FROM loaded
            WHERE serial < {SAMPLED_ROWS} AND session IS NOT NULL GROUP BY session
            HAVING count(DISTINCT position) > 1)"""
    ).fetchall()
    return bool(found)


def _leave_out(connection: Connection, condition: str) -> int:
    update = f"UPDATE loaded_rows SET kept = false, is_list = true WHERE kept AND {condition}"
    ((rows,),) = connection.execute(update).fetchall()
    return int(rows)
