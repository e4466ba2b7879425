"""Shopify's product export: a row for each variant or extra photo, with the title on a product's first row only."""

from windowshop.storage.sources.file_settings import ItemsFile
from windowshop.storage.tables.table import Table

# Each key's column in the older and the newer export.
_NAMES = {
    "item": ("Handle", "URL handle"),
    "alias": ("Variant SKU", "SKU"),
    "title": ("Title",),
    "body": ("Body (HTML)", "Description"),
    "category": ("Type", "Product Category"),
    "price": ("Variant Price", "Price"),
    "image": ("Image Src", "Product image URL"),
}
_SIGNS = ("Variant SKU", "Variant Price", "Option1 Name")
HEADER_HINTS = (*_NAMES["item"], *_SIGNS)


def shopify_keys(table: Table) -> dict[str, str | list[str]] | None:
    """The `items` keys for a Shopify export, or None for any other table."""
    found = {key: name for key, names in _NAMES.items() for name in reversed(names) if table.has(name)}
    if "item" not in found or not any(map(table.has, _SIGNS)):
        return None
    text = [found.pop(key) for key in ("title", "body") if key in found]
    return {**found, "text": text}


def with_shopify_defaults(settings: ItemsFile, table: Table) -> tuple[ItemsFile, str | None]:
    """Complete the settings of a Shopify export. Also return its handle column, if the items are its variants."""
    keys = shopify_keys(table)
    if keys is None:
        return settings, None
    handle = str(keys["item"])
    given = settings.model_dump(exclude_defaults=True)
    if settings.item is None:
        return ItemsFile.model_validate(keys | given), None
    if table.index(settings.item) == table.index(handle):
        return ItemsFile.model_validate({"alias": keys.get("alias", ())} | given), None
    return settings, handle
