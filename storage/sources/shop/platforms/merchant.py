"""Product feeds for Google Merchant Center and for Meta, which took over Google's fields."""

from windowshop.storage.sources.shop.image_template import gallery_cell
from windowshop.storage.sources.shop.platforms.base import ProductExport, is_running
from windowshop.storage.sources.shop.rows import Row

SALE = "sale_price_effective_date"
MORE_PHOTOS = "additional_image_link"


def _tidy(rows: list[Row], item: str) -> None:
    rows[:] = [row for row in rows if not row["id"].startswith("# ")]  # the instructions of Meta's template
    for row in rows:
        row["image_link"] = gallery_cell([row["image_link"], row[MORE_PHOTOS]])
        start, _, end = row[SALE].partition("/")
        if not is_running(start.strip(), end.strip()):
            row["sale_price"] = ""
        if row["availability"].lower() in ("pending", "mark_as_sold"):
            row["availability"] = "out of stock"


FEED = ProductExport(
    name="Google Merchant or Meta",
    signs=("id", "title", "image_link|item_group_id", "availability"),
    columns={
        "item": "id",
        "alias": "gtin",
        "group": "item_group_id",
        "text": ("title", "description"),
        "category": ("product_type", "google_product_category", "fb_product_category"),
        "attributes": ("brand", "color", "size", "gender", "age_group", "material", "condition"),
        "price": ("sale_price", "price"),
        "image": "image_link",
        "in_stock": "availability",
    },
    drop={"status": ["archived", "staging"], "visibility": ["staging", "hidden"]},
    tidy=_tidy,
    tidy_columns=(SALE, MORE_PHOTOS),
)
