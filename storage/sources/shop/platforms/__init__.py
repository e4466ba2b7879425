"""One module for each shop platform's layout. A new one is a `Platform`, listed here."""

from windowshop.storage.sources.shop.platforms.base import ProductExport
from windowshop.storage.sources.shop.platforms.shopify import SHOPIFY
from windowshop.storage.tables.table import Table

PLATFORMS = (SHOPIFY,)
# These find the header of a catalogue whose config names no column.
HEADER_HINTS = [name for one in PLATFORMS for name in (*one.columns["item"], *one.distinctive_columns)]


def find_product_export(table: Table) -> ProductExport | None:
    return next(filter(None, (platform.match(table) for platform in PLATFORMS)), None)


def order_number_columns(table: Table) -> list[str]:
    """What `table` calls its order numbers, if it is a platform's order export."""
    return [name for one in PLATFORMS for distinctive, name in one.order_columns.items() if table.has(distinctive)]
