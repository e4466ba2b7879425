"""WooCommerce's product export."""

import re

from windowshop.storage.sources.shop.platforms.base import ProductExport, named_options
from windowshop.storage.sources.shop.rows import Row

DESCRIPTIONS = "Short description", "Description"
ATTRIBUTES = [(f"Attribute {number} name", f"Attribute {number} value(s)") for number in range(1, 21)]
_NEWLINE = re.compile(r"(?<!\\)\\n")
_COMMA = re.compile(r"(?<!\\),")


def _tidy(rows: list[Row], item: str) -> None:
    by_id = {f"id:{row['ID']}": row for row in rows}  # how `Parent` names one that has no SKU
    for row in rows:
        row.parent = by_id.get(row["Parent"])
        for column in DESCRIPTIONS:
            row[column] = _NEWLINE.sub(" ", row[column])
        options = named_options(row, ATTRIBUTES)
        row.attributes = [(name, one.replace("\\,", ",")) for name, values in options for one in _COMMA.split(values)]


PRODUCTS = ProductExport(
    name="WooCommerce",
    signs=("Name", "Regular price", "Visibility in catalog|Is featured?|In stock?|Published"),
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
    keep={"Published": ["1", "true", ""]},  # 0 is private, and -1 a draft
    drop={"Visibility in catalog": "hidden"},
    tidy=_tidy,
    tidy_columns=tuple(column for pair in ATTRIBUTES for column in pair),
)
