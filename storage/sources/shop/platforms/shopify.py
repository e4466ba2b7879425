"""Shopify's product export: a row for each variant or extra photo, with the title on a product's first row only."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from windowshop.storage.sources.shop.settings import ItemsFile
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
_QUANTITY = ("Variant Inventory Qty", "Inventory quantity")
_TRACKER = ("Variant Inventory Tracker", "Inventory tracker")
_POLICY = ("Variant Inventory Policy", "Continue selling when out of stock")


@dataclass(frozen=True)
class Inventory:
    """The columns that say whether a variant can be bought."""

    quantity: str
    tracker: str | None
    policy: str | None

    @classmethod
    def of(cls, table: Table) -> Self | None:
        quantity, tracker, policy = (next(filter(table.has, names), None) for names in (_QUANTITY, _TRACKER, _POLICY))
        return cls(quantity, tracker, policy) if quantity and shopify_keys(table) else None

    def never_sells_out(self, cells: Mapping[str, str | None]) -> bool:
        """Shopify ignores the quantity of a variant that is not tracked, or that is sold on when it runs out."""
        policy = cells.get(self.policy or "") or ""
        is_variant = bool(policy or cells[self.quantity])  # and not a row for an extra photo
        return policy.lower() in ("continue", "true") or bool(is_variant and self.tracker and not cells[self.tracker])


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
