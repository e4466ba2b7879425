"""Segment's track calls by its e-commerce specification, as JSON or as a warehouse's table."""

from windowshop.storage.sources.shop.platforms.base import EventExport

UNDOING = "Product Removed", "Removed Product", "Product Removed from Wishlist", "Order Refunded", "Order Cancelled"


def _product(field: str) -> tuple[str, ...]:
    """An event about one product has it in its properties, and an order has a list of them."""
    return f"properties.{field}|{field}", f"properties.products.{field}|products.{field}"


EVENTS = EventExport(
    name="Segment",
    signs=("anonymousId", "event", "messageId|receivedAt|sentAt|properties.product_id|properties.products.product_id"),
    columns={
        "user": ("anonymousId", "userId"),
        "time": ("timestamp", "originalTimestamp", "receivedAt"),
        "type": ("event", "type"),  # page and identify calls have no `event`
        "item": (*_product("product_id"), *_product("sku")),
        "price": _product("price"),
        "text": _product("name"),
        "category": _product("category"),
        "attributes": _product("brand"),
    },
    drop={"event": [*UNDOING, *(name.lower().replace(" ", "_") for name in UNDOING)]},
)
