"""WooCommerce's product export."""

import re

from windowshop.storage.sources.shop.platforms.base import ProductExport, is_running, named_options
from windowshop.storage.sources.shop.rows import Row

DESCRIPTIONS = "Short description", "Description"
SALE = "Date sale price starts", "Date sale price ends"
ATTRIBUTES = [(f"Attribute {number} name", f"Attribute {number} value(s)") for number in range(1, 21)]
_NEWLINE = re.compile(r"(?<!\\)\\n")
_FORMULA_GUARD = re.compile(r"^'(?=[-=+@])")
_COMMA = re.compile(r"(?<!\\),")


def _tidy(rows: list[Row], item: str) -> None:
    """`Parent` holds a SKU or, for a product that has none, `id:` and its ID."""
    for row in rows:
        row.cells[:] = [cell and _FORMULA_GUARD.sub("", cell) for cell in row.cells]
    parents = {name: row for row in rows for name in (f"id:{row['ID']}", row["SKU"]) if name}
    for row in rows:
        row.parent = parents.get(row["Parent"])
        for column in DESCRIPTIONS:
            row[column] = _NEWLINE.sub(" ", row[column]).replace("\\\\n", "\\n")
        if not is_running(*(row[column] for column in SALE)):
            row["Sale price"] = ""
        options = named_options(row, ATTRIBUTES)
        row.attributes = [(name, one.replace("\\,", ",")) for name, values in options for one in _COMMA.split(values)]


PRODUCTS = ProductExport(
    name="WooCommerce",
    signs=("Name", "Regular price", "Visibility in catalog|Published", "Visibility in catalog|Parent|Tax status"),
    columns={
        "item": "SKU|ID",
        "alias": ("ID", "GTIN, UPC, EAN, or ISBN"),
        "group": "Parent",
        "text": ("Name", *DESCRIPTIONS),
        "category": "Categories",
        "attributes": "Brands",
        "price": ("Sale price", "Regular price"),
        "image": "Images",
        "in_stock": "In stock?",
    },
    settings={"category_separator": ","},
    keep={"Published": ["1", "true", ""]},  # 0 is private, -1 a draft, and 2 waits for review
    drop={"Visibility in catalog": "hidden"},
    tidy=_tidy,
    tidy_columns=(*SALE, *(column for pair in ATTRIBUTES for column in pair)),
)
