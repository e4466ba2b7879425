"""RecBole's atomic files, whose headers give each field's type."""

from windowshop.storage.sources.shop.platforms.base import EventExport, ProductExport
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.tables.table import LIST_SEPARATOR

USER = "user_id:token|visitor_id:token"
CATEGORIES = "categories:token_seq|category:token|item_category:token"
GENRES = "class:token_seq|genre:token_seq"


def _tidy(rows: list[Row], item: str) -> None:
    """Genres are single words. Amazon's categories are a Python list that has lost its brackets."""
    for row in rows:
        row[GENRES] = LIST_SEPARATOR.join(row[GENRES].split())
        if row[CATEGORIES].startswith(("'", '"')):
            row[CATEGORIES] = f"[{row[CATEGORIES]}]"


INTERACTIONS = EventExport(
    name="RecBole",
    signs=("item_id:token", f"{USER}|session_id:token"),
    columns={
        "user": USER,
        "session": "session_id:token",
        "time": "timestamp:float",
        "item": "item_id:token",
    },
)

ITEMS = ProductExport(
    name="RecBole",
    signs=("item_id:token",),
    columns={
        "item": "item_id:token",
        "text": "title:token_seq|title:token|movie_title:token_seq|item_name:token_seq|item_name:token|name:token_seq",
        "category": (CATEGORIES, GENRES),
        "attributes": "brand:token",
        "price": "price:float",
    },
    tidy=_tidy,
)
