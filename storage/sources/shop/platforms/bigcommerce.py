"""BigCommerce's product exports: the modern one, and the older "Bulk Edit" and "Default" templates."""

import re

from windowshop.storage.sources.shop.image_template import MOST_PHOTOS, gallery_cell
from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport, slashed_path
from windowshop.storage.sources.shop.rows import Row

KIND = "Item Type|Item"
ID = "Product ID|ID"
NAME = "Product Name|Name"
CATEGORY = "Category|Categories|Category String|Category Details"
IMAGES = "Product Image URL - 1", "Internal Image URL (Export)", "Image URL (Import)", "Images"
NUMBERED_IMAGES = [f"Product Image URL - {number}" for number in range(1, MOST_PHOTOS + 1)]
THUMBNAIL = "Image is Thumbnail"
STOCK = "Current Stock Level|Current Stock|Stock Level"
TRACKING = "Track Inventory|Inventory Tracking|Product Inventoried"
VARIANTS = "sku", "variant"
OTHER_ROWS = "image", "video", "rule"
# "Type=Swatch|Name=Color|Value=Red[#f00]" and "[CS]Color=Red:#f00", several in a cell.
_OPTION = re.compile(r"(?:\|Name=|\[[A-Z]{1,2}\])([^=|\[]+)(?:\|Value)?=(.*?)(?=Type=|,?\[|:#|$)", re.MULTILINE)


def _tidy(rows: list[Row], item: str) -> None:
    """A product's row is followed by those of its variants, photos, videos and price rules."""
    product = None
    for row in rows:
        kind = row[KIND].lower()
        if product is None or kind not in (*VARIANTS, *OTHER_ROWS):
            product = row
            _tidy_product(row)
            continue
        row.parent = product
        row.attributes = _OPTION.findall(row["Options"] or row[NAME])
        row[ID] = ""  # they are numbered apart from the products
        row[NAME] = ""
        if product[TRACKING].lower() not in ("by option", "variant"):
            row[STOCK] = product[STOCK]
        for column in IMAGES:
            row[column] = row[column] or row["Variant Image URL"]
            if kind == "image":
                both = [product[column], row[column]]
                product[column] = gallery_cell(reversed(both) if row[THUMBNAIL].lower() == "true" else both)
    rows[:] = [row for row in rows if row.parent is None or row[KIND].lower() in VARIANTS]


def _tidy_product(row: Row) -> None:
    if row.as_written(TRACKING).lower() in ("none", "n"):
        row[STOCK] = IN_STOCK
    paths = re.findall(r"Category Path: ([^|]*)", row[CATEGORY]) or row[CATEGORY].split(";")
    row[CATEGORY] = ";".join(map(slashed_path, paths))
    row["Images"] = gallery_cell(re.findall(r"Product Image URL: ([^|]*)", row["Images"]))
    row[IMAGES[0]] = gallery_cell(row[column] for column in NUMBERED_IMAGES)


PRODUCTS = ProductExport(
    name="BigCommerce",
    signs=(
        f"{KIND}|Product Inventoried",
        "Product Code/SKU|Inventory Tracking|Calculated Price",
        "Product Code/SKU|Is Visible|Allow Purchases?",
    ),
    columns={
        "item": "Product Code/SKU|Product SKU|SKU|Code",
        "alias": (ID, "Product UPC/EAN|UPC/EAN", "Global Trade Number|Global Trade Item Number"),
        "text": (NAME, "Product Description|Description"),
        "category": CATEGORY,
        "attributes": "Brand Name|Brand|Brand ID",
        "price": ("Sale Price", "Price|Calculated Price"),
        "image": "|".join(IMAGES),
        "in_stock": STOCK,
    },
    settings={"category_separator": ";"},
    drop={"Product Visible?|Is Visible": ["n", "false", "0"], "Allow Purchases?": ["n", "0"]},
    tidy=_tidy,
    tidy_columns=(KIND, TRACKING, THUMBNAIL, "Options", "Variant Image URL", *NUMBERED_IMAGES),
)
