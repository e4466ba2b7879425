"""BigCommerce's product exports, in the bulk-edit template and in the newer one."""

from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport
from windowshop.storage.sources.shop.rows import Row

KIND = "Item Type|Item"
ID = "Product ID|ID"
NAME = "Product Name|Name"
IMAGE = "Product Image URL - 1|Internal Image URL (Export)|Product Image File - 1"
STOCK = "Current Stock Level|Current Stock"
TRACKING = "Track Inventory|Inventory Tracking"


def _tidy(rows: list[Row], item: str) -> None:
    """A product's row is followed by those of its variants, photos, videos and price rules."""
    product = None
    for row in rows:
        kind = row[KIND].lower()
        if kind == "product" or product is None:
            product = row
            row[STOCK] = IN_STOCK if row[TRACKING].lower() == "none" else row[STOCK]
            continue
        row.parent = product
        row[ID] = row[NAME] = ""  # they are numbered apart from the products, and named by their options alone
        if kind == "image":
            product.inherit(row, [IMAGE])
        if product[TRACKING].lower() not in ("by option", "variant"):
            row[STOCK] = ""
    rows[:] = [row for row in rows if row.parent is None or row[KIND].lower() in ("sku", "variant")]


PRODUCTS = ProductExport(
    name="BigCommerce",
    signs=(KIND, f"Product Code/SKU|{TRACKING}"),
    columns={
        "item": "Product Code/SKU|SKU",
        "alias": (ID, "Product UPC/EAN|UPC/EAN"),
        "text": (NAME, "Product Description|Description"),
        "category": "Category|Categories",
        "attributes": "Brand Name|Brand ID",
        "price": ("Sale Price", "Price"),
        "image": IMAGE,
        "in_stock": STOCK,
    },
    settings={"category_separator": ";"},
    drop={"Product Visible?|Is Visible": ["n", "false"], "Allow Purchases?": "n"},
    tidy=_tidy,
    tidy_columns=(KIND, TRACKING),
)
