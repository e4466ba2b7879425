"""One module for each platform's layouts. A new one is a `ProductExport` or an `EventExport`, listed here."""

from collections.abc import Sequence
from typing import TypeVar

from windowshop.storage.sources.shop.platforms import (
    bigcommerce,
    ga4,
    magento,
    matomo,
    merchant,
    prestashop,
    recbole,
    segment,
    shopify,
    snowplow,
    wix,
    woocommerce,
)
from windowshop.storage.sources.shop.platforms.base import EventExport, Platform, ProductExport
from windowshop.storage.tables.table import Table

_STATUS = "Order status|Status", "Financial status|Payment status", "Fulfillment status"
_CALLED_OFF = "cancelled", "canceled", "wc-cancelled", "void", "voided", "failed", "wc-failed", "declined", "storniert"
ANY_ORDERS = EventExport(name="", signs=("|".join(_STATUS),), columns={}, drop=dict.fromkeys(_STATUS, _CALLED_OFF))

# The first that fits counts.
PRODUCT_EXPORTS: tuple[ProductExport, ...] = (
    shopify.PRODUCTS,
    woocommerce.PRODUCTS,
    magento.PRODUCTS,
    bigcommerce.PRODUCTS,
    prestashop.TEMPLATE,
    prestashop.LIST,
    wix.PRODUCTS,
    merchant.FEED,
    recbole.ITEMS,
)
EVENT_EXPORTS: tuple[EventExport, ...] = (
    shopify.ORDERS,
    ga4.EVENTS,
    snowplow.EVENTS,
    segment.EVENTS,
    matomo.VISITS,
    recbole.INTERACTIONS,
    ANY_ORDERS,
)

P = TypeVar("P", bound=Platform)


def recognise(platforms: Sequence[P], table: Table) -> P | None:
    return next((one for one in platforms if all(any(map(table.has, sign.split("|"))) for sign in one.signs)), None)


def header_hints(platforms: Sequence[Platform]) -> list[str]:
    """These find the header of a table whose config names no column."""
    return [name for one in platforms for sign in one.signs for name in sign.split("|")]
