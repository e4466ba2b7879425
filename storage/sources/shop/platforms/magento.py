"""The product export of Magento 2 and Adobe Commerce."""

import re

from windowshop.storage.sources.shop.image_template import gallery_cell
from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport, is_running, slashed_path
from windowshop.storage.sources.shop.rows import Row

PRICES = "special_price", "price"
SALE = "special_price_from_date", "special_price_to_date"
STOCK = "is_in_stock|qty"
_VARIATION = re.compile(r"(?:^|[|,])sku=([^,|]+)")
_ATTRIBUTE = re.compile(r'(?:^|,)(\w+)=(?:"([^"]*)"|([^,]*))')


def _tidy(rows: list[Row], item: str) -> None:
    """Further rows say what differs in each store view. Variations are rows of their own, which their parent lists."""
    with_defaults = {row["sku"] for row in rows if not row["store_view_code"]}
    rows[:] = [row for row in rows if not row["store_view_code"] or row["sku"] not in with_defaults]
    parents = {sku: row for row in reversed(rows) for sku in _VARIATION.findall(row["configurable_variations"])}
    for row in rows:
        _tidy_cells(row)
    for row in rows:
        row.parent = parents.get(row["sku"])
        if not row.parent:
            continue
        if row["visibility"] == "Not Visible Individually":  # it is sold through its parent
            row["visibility"] = ""
        if row.parent["is_in_stock"] == "0":
            row["is_in_stock"] = "0"
        for column in PRICES if row["price"] else ():  # the shop shows its variations' price
            row.parent[column] = ""


def _tidy_cells(row: Row) -> None:
    if row["manage_stock"] == "0" and row["use_config_manage_stock"] == "0":
        row[STOCK] = IN_STOCK
    if not is_running(*(row[column] for column in SALE)):
        row["special_price"] = ""
    below_root = (path.partition("/")[2] for path in row["categories"].split(","))
    row["categories"] = ",".join(map(slashed_path, below_root))
    pairs = _ATTRIBUTE.findall(row["additional_attributes"])
    row.attributes = [(name, value) for name, quoted, plain in pairs for value in (quoted or plain).split("|")]
    # A path within pub/media/catalog/product, which is read where the config names this column and that folder.
    photos = dict.fromkeys([row["base_image"], *row["additional_images"].split(",")])
    row["base_image"] = gallery_cell(re.sub(r"^/(?!/)", "", one) for one in photos if one != "no_selection")


PRODUCTS = ProductExport(
    name="Magento",
    signs=("sku", "attribute_set_code|store_view_code|product_online"),
    columns={
        "item": "sku",
        "alias": "url_key",
        "text": ("name", "short_description", "description"),
        "category": "categories",
        "price": PRICES,
        "in_stock": STOCK,
    },
    settings={"category_separator": ","},
    keep={"product_online": ["1", ""]},
    drop={"visibility": "Not Visible Individually"},
    tidy=_tidy,
    tidy_columns=(
        *SALE,
        "store_view_code",
        "configurable_variations",
        "additional_attributes",
        "additional_images",
        "manage_stock",
        "use_config_manage_stock",
    ),
)
