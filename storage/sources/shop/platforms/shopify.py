"""Shopify's CSV exports, in the older and the newer spelling."""

import re
from collections import defaultdict

from windowshop.storage.sources.shop.image_template import gallery_cell
from windowshop.storage.sources.shop.platforms.base import IN_STOCK, EventExport, ProductExport, named_options
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.tables.table import LIST_SEPARATOR

HANDLE = "Handle|URL handle"
SKU = "Variant SKU|SKU"
BARCODES = "Variant Barcode|Variant Barcodes|Barcode|Barcodes"
PRICE = "Variant Price|Price"
BODY = "Body (HTML)|Description"
CATEGORIES = "Type", "Product Category"
PUBLISHED = "Published|Published on online store"
IMAGE = "Image Src|Product image URL"
VARIANT_IMAGE = "Variant Image|Variant image URL"
QUANTITY = "Variant Inventory Qty|Inventory quantity"
TRACKER = "Variant Inventory Tracker|Inventory tracker"
POLICY = "Variant Inventory Policy|Continue selling when out of stock"
OPTIONS = [(f"Option{number} Name", f"Option{number} Value") for number in (1, 2, 3)]
PRODUCT_COLUMNS = "Title", BODY, *CATEGORIES, "Vendor", "Status", PUBLISHED, *(name for name, _ in OPTIONS)
_BARCODE = re.compile(r"(?:[a-z]{3,4}:)?([^;\s][^;]*)")  # as in "ean:4006381333931; upc:036000291452"


def _tidy(rows: list[Row], item: str) -> None:
    """A product has a row for each variant or extra photo. Only the first holds the product's own cells."""
    firsts: dict[str, Row] = {}
    photos = defaultdict(list)
    for row in rows:
        photos[row[HANDLE]].append(row[IMAGE])  # the n-th row has the n-th photo
    galleries = {handle: gallery_cell(cells) for handle, cells in photos.items()}
    for row in rows:
        row.inherit(firsts.setdefault(row[HANDLE], row), PRODUCT_COLUMNS)
        is_read_as_variant = row.places[item] != row.places[HANDLE]
        row[IMAGE] = (is_read_as_variant and row[VARIANT_IMAGE]) or galleries[row[HANDLE]]
        row.attributes = [option for option in named_options(row, OPTIONS) if option[0] != "Title"]
        barcodes = _BARCODE.findall(row[BARCODES])
        row[BARCODES] = LIST_SEPARATOR.join(barcodes[:1] if row.places[item] == row.places[BARCODES] else barcodes)
        is_untracked = row.has(TRACKER) and not row[TRACKER] and bool(row[POLICY] or row[QUANTITY] or row[PRICE])
        if is_untracked or row[POLICY].lower() in ("continue", "true"):
            row[QUANTITY] = IN_STOCK
        elif row[QUANTITY].startswith("-"):  # oversold
            row[QUANTITY] = "0"


PRODUCTS = ProductExport(
    name="Shopify",
    signs=(HANDLE, "Variant SKU|Variant Price|Option1 Name|Published on online store|Product image URL"),
    columns={
        "item": HANDLE,
        "alias": (SKU, BARCODES, "Variant ID"),
        "group": HANDLE,
        "text": ("Title", BODY),
        "category": CATEGORIES,
        "attributes": "Vendor",
        "price": PRICE,
        "image": IMAGE,
        "in_stock": QUANTITY,
    },
    settings={"category_separator": ""},
    drop={"Status": ["draft", "archived", "unlisted"], PUBLISHED: ["false"]},
    tidy=_tidy,
    tidy_columns=(VARIANT_IMAGE, TRACKER, POLICY, *(column for pair in OPTIONS for column in pair)),
)

ORDERS = EventExport(
    name="Shopify",
    signs=("Name", "Lineitem name|Lineitem sku", "Lineitem quantity"),
    columns={
        "user": "Email",
        "session": "Name",
        "time": "Created at",
        "item": ("Lineitem sku", "Lineitem name"),
        "price": "Lineitem price",
        "text": "Lineitem name",
        "attributes": "Vendor",
    },
    keep={"Cancelled at": ""},
    drop={"Financial Status": "voided"},
    order="Name",
    line_columns=("Lineitem", "Vendor"),
)
