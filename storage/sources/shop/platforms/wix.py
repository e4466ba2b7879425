"""The product export of Wix Stores, in the older and the newer layout."""

import re
from collections import defaultdict

from windowshop.storage.sources.shop.image_template import gallery_cell
from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport, discounted, named_options
from windowshop.storage.sources.shop.rows import Row

HANDLE = "handleId|handle"
TEXT = "name", "description|plainDescription"
CATEGORY = "collection|categorySlugs"
IMAGE = "productImageUrl|media"
MEDIA = "https://static.wixstatic.com/media/"
OPTIONS = [(f"productOptionName{n}", f"productOptionDescription{n}|productOptionChoices{n}") for n in range(1, 7)]
PRODUCT_COLUMNS = *TEXT, CATEGORY, "brand", "discountMode", "discountValue", "inventory", "preOrderEnabled"
_SWATCH = re.compile(r"^(?:#|rgb)[^:]*:", re.IGNORECASE)  # as in "#ffffff:White"


def _tidy(rows: list[Row], item: str) -> None:
    """A product's row is followed by those of its variants and, in the newer layout, of its photos."""
    products = {row[HANDLE]: row for row in reversed(rows)}
    photos: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        photos[row[HANDLE]] += [one if "//" in one else MEDIA + one for one in row[IMAGE].split(";") if one]
    rows[:] = [row for row in rows if row["fieldType"].lower() != "media"]
    variants = [row for row in rows if row is not products[row[HANDLE]]]
    for row in variants:
        product = products[row[HANDLE]]
        row.inherit(product, PRODUCT_COLUMNS)
        row["price"] = row["price"] or discounted(product["price"], surcharge=row["surcharge"])
    for row in rows:
        row[IMAGE] = gallery_cell(photos[row[HANDLE]])
        discount = {"percent" if row["discountMode"].lower() == "percent" else "amount": row["discountValue"]}
        row["price"] = discounted(row["price"], **discount)
        options = named_options(row, OPTIONS)
        row.attributes = [(name, _SWATCH.sub("", one)) for name, choices in options for one in choices.split(";")]
        if row["preOrderEnabled"].lower() == "true":
            row["inventory"] = IN_STOCK
    for row in variants:
        product = products[row[HANDLE]]
        product["inventory"] = ""
        if row["visible"].lower() == "false":
            row["inventory"] = "0"
        row["visible"] = product["visible"]


PRODUCTS = ProductExport(
    name="Wix",
    signs=(HANDLE, "fieldType"),
    columns={
        "item": HANDLE,
        "alias": ("sku", "barcode"),
        "group": HANDLE,
        "text": TEXT,
        "category": CATEGORY,
        "attributes": "brand",
        "price": "price",
        "image": IMAGE,
        "in_stock": "inventory",
    },
    settings={"category_separator": ";"},
    drop={"visible": "false"},
    tidy=_tidy,
    tidy_columns=("fieldType", "surcharge", *PRODUCT_COLUMNS, *(column for pair in OPTIONS for column in pair)),
)
