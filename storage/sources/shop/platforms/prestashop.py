"""PrestaShop's products, as its back office exports the list and as its import template has them."""

from windowshop.storage.sources.shop.platforms.base import IN_STOCK, ProductExport, discounted, is_running
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.tables.values.numbers import parse_number

LIST_PRICES = "Price (tax incl.)|Final price", "Price (tax excl.)|Base price"
PRICES = "Price tax included|Price tax excluded or Price tax included", "Price tax excluded"
DISCOUNT = "Discount amount", "Discount percent", "Discount from (yyyy-mm-dd)", "Discount to (yyyy-mm-dd)"
WHEN_SOLD_OUT = "Out of stock action|Action when out of stock|Out of stock"
FEATURES = "Feature (Name:Value:Position)|Feature (Name:Value:Position:Customized)"


def _tidy_list(rows: list[Row], item: str) -> None:
    """Releases 1.7 and 8 do not fill `Status` with whether a product is active, but with whether it is sold out."""
    sold_out = [(parse_number(row["Quantity"]) or 0) <= 0 for row in rows]
    if sold_out == [row["Status"] == "1" for row in rows]:
        for row in rows:
            row["Status"] = ""
    if all(sold_out):  # the shop has turned stock management off
        for row in rows:
            row["Quantity"] = IN_STOCK


def _tidy_template(rows: list[Row], item: str) -> None:
    for row in rows:
        amount, percent, start, end = (row[column] for column in DISCOUNT)
        for column in PRICES if is_running(start, end) else ():
            row[column] = discounted(row[column], amount=amount, percent=percent)
        if row[WHEN_SOLD_OUT] == "1":  # orders are allowed
            row["Quantity"] = IN_STOCK
        if row.as_written("Visibility") == "none":  # which would be taken for an empty cell
            row["Visibility"] = "nowhere"
        features = (feature.split(":") for feature in row[FEATURES].split(","))
        row.attributes = [(feature[0].strip(), feature[1]) for feature in features if len(feature) > 1]


LIST = ProductExport(
    name="PrestaShop",
    signs=("Product ID|ID", "Reference", *LIST_PRICES),
    columns={
        "item": "Product ID|ID",
        "alias": "Reference",
        "text": "Name",
        "category": "Category",
        "price": LIST_PRICES,
        "image": "Image|Photo",
        "in_stock": "Quantity",
    },
    settings={"category_separator": ""},
    drop={"Status": "0"},
    tidy=_tidy_list,
)

TEMPLATE = ProductExport(
    name="PrestaShop",
    signs=("Name *", "Active (0/1)|Categories (x,y,z...)"),
    columns={
        "item": "Product ID|ID|Reference #",
        "alias": ("Reference #", "EAN13", "UPC", "URL rewritten|Rewritten URL"),
        "text": ("Name *", "Summary|Short description", "Description"),
        "category": "Categories (x,y,z...)",
        "attributes": "Manufacturer|Brand",
        "price": PRICES,
        "image": "Image URLs (x,y,z...)",
        "in_stock": "Quantity",
    },
    settings={"category_separator": ","},
    drop={
        "Active (0/1)": "0",
        "Visibility": "nowhere",
        "Available for order (0 = No, 1 = Yes)|Available for order (0/1)": "0",
    },
    tidy=_tidy_template,
    tidy_columns=(*DISCOUNT, WHEN_SOLD_OUT, FEATURES),
)
