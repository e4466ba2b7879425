"""The product export of Wix Stores."""

from windowshop.storage.sources.shop.platforms.base import ProductExport, discounted
from windowshop.storage.sources.shop.rows import Row

HANDLE = "handleId|handle"
MEDIA = "https://static.wixstatic.com/media/"
OPTIONS = [(f"productOptionName{number}", f"productOptionDescription{number}") for number in range(1, 7)]


def _tidy(rows: list[Row], item: str) -> None:
    """A product's row is followed by those of its variants, which have its handle."""
    products = {row[HANDLE]: row for row in reversed(rows)}
    with_variants = {row[HANDLE] for row in rows if row["fieldType"].lower() == "variant"}
    for row in rows:
        if row is not products[row[HANDLE]]:
            row["inventory"] = "0" if row["visible"].lower() == "false" else row["inventory"]
            continue
        if row[HANDLE] in with_variants:
            row["inventory"] = ""
        photo = row["productImageUrl"].partition(";")[0]
        row["productImageUrl"] = photo if not photo or "//" in photo else MEDIA + photo
        discount = {"percent" if row["discountMode"].lower() == "percent" else "amount": row["discountValue"]}
        row["price"] = discounted(row["price"], **discount)
        row.attributes = [(row[name], one) for name, values in OPTIONS for one in row[values].split(";") if row[name]]


PRODUCTS = ProductExport(
    name="Wix",
    signs=(HANDLE, "fieldType"),
    columns={
        "item": HANDLE,
        "alias": "sku",
        "group": HANDLE,
        "text": ("name", "description|plainDescription"),
        "category": "collection",
        "attributes": "brand",
        "price": "price",
        "image": "productImageUrl",
        "in_stock": "inventory",
    },
    settings={"category_separator": ";"},
    drop={"visible": "false"},
    tidy=_tidy,
    tidy_columns=("fieldType", "discountMode", "discountValue", *(column for pair in OPTIONS for column in pair)),
)
