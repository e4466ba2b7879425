"""Shopify's exports. A product has a row for each variant or extra photo, with its title on the first row only."""

from windowshop.storage.sources.shop.platforms.base import Fields, Platform


def _never_sells_out(row: Fields) -> bool:
    """Shopify ignores the quantity of a variant that is not tracked, or that is sold on when it runs out."""
    policy = (row.get("policy") or "").lower()
    is_variant = bool(policy or row["quantity"])  # and not a row for an extra photo
    is_untracked = "tracker" in row and not row["tracker"]
    return policy in ("continue", "true") or (is_variant and is_untracked)


SHOPIFY = Platform(
    name="Shopify",
    columns={  # in the older and the newer export
        "item": ("Handle", "URL handle"),
        "alias": ("Variant SKU", "SKU"),
        "title": ("Title",),
        "body": ("Body (HTML)", "Description"),
        "category": ("Type", "Product Category"),
        "price": ("Variant Price", "Price"),
        "image": ("Image Src", "Product image URL"),
        "quantity": ("Variant Inventory Qty", "Inventory quantity"),
        "tracker": ("Variant Inventory Tracker", "Inventory tracker"),
        "policy": ("Variant Inventory Policy", "Continue selling when out of stock"),
    },
    text_fields=("title", "body"),
    distinctive_columns=("Variant SKU", "Variant Price", "Option1 Name"),
    stock_fields=("quantity", "tracker", "policy"),
    never_sells_out=_never_sells_out,
    order_columns={"Lineitem quantity": "Name"},
)
