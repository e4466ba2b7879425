"""Matomo's visits log, which has a visit's actions side by side in one row."""

from windowshop.storage.sources.shop.platforms.base import EventExport

VISITS = EventExport(
    name="Matomo",
    signs=("idVisit", "visitorId", "actionDetails.timestamp"),
    columns={
        "user": "visitorId",
        "session": "idVisit",
        "time": "actionDetails.timestamp",
        "type": "actionDetails.type",
        "item": ("actionDetails.productViewSku", "actionDetails.itemDetails.itemSKU"),
        "text": ("actionDetails.productViewName", "actionDetails.itemDetails.itemName"),
        "category": ("actionDetails.productViewCategories", "actionDetails.itemDetails.itemCategory"),
        "price": ("actionDetails.productViewPrice", "actionDetails.itemDetails.price"),
    },
)
