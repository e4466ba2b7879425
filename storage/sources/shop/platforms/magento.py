"""The product export of Magento 2 and Adobe Commerce."""

import re

from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport
from windowshop.storage.sources.shop.rows import Row

_VARIATION = re.compile(r"(?:^|[|,])sku=([^,|]+)")
_ATTRIBUTE = re.compile(r'(\w+)=(?:"([^"]*)"|([^,]*))')
_ROOT_CATEGORY = re.compile(r"(^|,)[^,/]*/")


def _tidy(rows: list[Row], item: str) -> None:
    """A product has a row for each store view, and its variations are rows of their own that it lists."""
    rows.sort(key=lambda row: bool(row["store_view_code"]))  # the default values go first
    parents = {sku: row for row in reversed(rows) for sku in _VARIATION.findall(row["configurable_variations"])}
    for row in rows:
        row.parent = parents.get(row["sku"])
        if row.parent and row["visibility"] == "Not Visible Individually":  # it is sold through its parent
            row["visibility"] = ""
        if row["manage_stock"] == "0" and row["use_config_manage_stock"] == "0":
            row["is_in_stock"] = IN_STOCK
        row["categories"] = _ROOT_CATEGORY.sub(r"\1", row["categories"]).replace("/", " > ")
        pairs = _ATTRIBUTE.findall(row["additional_attributes"])
        row.attributes = [(name, value) for name, quoted, plain in pairs for value in (quoted or plain).split("|")]
    for row in rows:
        if row.parent and row.parent["is_in_stock"] == "0":
            row["is_in_stock"] = "0"


PRODUCTS = ProductExport(
    name="Magento",
    signs=("sku", "attribute_set_code|store_view_code|product_online"),
    columns={
        "item": "sku",
        "alias": "url_key",
        "text": ("name", "short_description", "description"),
        "category": "categories",
        "price": ("special_price", "price"),
        "in_stock": "is_in_stock|qty",
    },
    settings={"category_separator": ","},
    keep={"product_online": ["1", ""]},
    drop={"visibility": "Not Visible Individually"},
    tidy=_tidy,
    tidy_columns=(
        "store_view_code",
        "configurable_variations",
        "additional_attributes",
        "manage_stock",
        "use_config_manage_stock",
    ),
)
