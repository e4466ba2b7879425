"""RecBole's atomic files, whose headers give each field's type."""

from windowshop.storage.sources.shop.platforms.base import EventExport, ProductExport

INTERACTIONS = EventExport(
    name="RecBole",
    signs=("item_id:token", "user_id:token|session_id:token"),
    columns={
        "user": "user_id:token",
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
        "text": "title:token_seq|title:token|movie_title:token_seq|item_name:token_seq",
        "category": "categories:token_seq|category:token|class:token_seq|genre:token_seq",
        "attributes": "brand:token",
        "price": "price:float",
    },
)
