"""Google Analytics 4, as BigQuery exports it, or flattened by a query."""

from windowshop.storage.sources.shop.platforms.base import EventExport

EVENTS = EventExport(
    name="Google Analytics 4",
    signs=("event_name", "event_timestamp", "user_pseudo_id"),
    columns={
        "user": "user_pseudo_id",
        "session": "event_params.ga_session_id|ga_session_id",
        "time": "event_timestamp",
        "type": "event_name",
        "item": ("items.item_id|item_id", "items.item_name|item_name"),
        "price": "items.price|price",
        "text": "items.item_name|item_name",
        "category": "items.item_category|item_category",
        "attributes": "items.item_brand|item_brand",
    },
    drop={"event_name": ["remove_from_cart", "refund"]},
)
