"""PrestaShop's products, as its back office exports the list and as its import template has them."""

from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport, discounted
from windowshop.storage.sources.shop.rows import Row

PRICE = "Price (tax incl.)|Final price|Price tax included|Price tax excluded|Price (tax excl.)|Base price"
WHEN_SOLD_OUT = "Action when out of stock|Out of stock action"


def _tidy(rows: list[Row], item: str) -> None:
    for row in rows:
        row[PRICE] = discounted(row[PRICE], amount=row["Discount amount"], percent=row["Discount percent"])
        if row[WHEN_SOLD_OUT] == "1":  # orders are allowed
            row["Quantity"] = IN_STOCK


PRODUCTS = ProductExport(
    name="PrestaShop",
    signs=("Reference #", PRICE),
    columns={
        "item": "Product ID|ID",
        "alias": ("Reference #", "EAN13", "UPC", "URL rewritten"),
        "text": ("Name *", "Summary|Short description", "Description"),
        "category": "Categories (x,y,z...)|Category",
        "attributes": "Manufacturer|Brand",
        "price": PRICE,
        "image": "Image URLs (x,y,z...)|Image",
        "in_stock": "Quantity",
    },
    drop={"Active (0/1)|Status|Active": "0", "Visibility": "none", "Available for order (0 = No, 1 = Yes)": "0"},
    tidy=_tidy,
    tidy_columns=("Discount amount", "Discount percent", WHEN_SOLD_OUT),
)
