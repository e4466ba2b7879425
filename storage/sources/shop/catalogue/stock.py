"""A catalogue's stock column, as shops keep it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from windowshop.storage.errors import DataError
from windowshop.storage.sources.shop.rows import Row
from windowshop.storage.sources.shop.settings import ItemsFile
from windowshop.storage.tables.table import Table, listed, simplified
from windowshop.storage.tables.values.numbers import parse_number

# Of simplified names and values.
_OPPOSITE_COLUMN = re.compile(r"(?:is)?(?:outofstock|soldout|unavailable|notavailable|oos)")
_YES = re.compile(
    r"t|true|y|yes|ja|wahr|oui|vrai|s[ií]|verdadero|instock|available|lowstock|limitedstock|limitedavailability|"
    r"untracked|nottracked|unlimited|availablefororder|onlineonly|(?:on)?backorder|preorder|presale|madetoorder|auflager|lieferbar|verfügbar|enstock"
)
_NO = re.compile(
    r"f|false|n|no|nein|falsch|non|faux|falso|outofstock|oos|nostock|notinstock|soldout|unavailable|notavailable|"
    r"discontinued|ausverkauft|nicht(?:auflager|lieferbar|verfügbar)|épuisé"
)
_SCHEMA_ORG = re.compile(r"^https?://schema\.org/")
_QUANTITY = re.compile(
    r"(?P<more_than>> ?)?(?P<number>[-−(+]? ?\d[\d.,'’ ]{0,30}(?:e[-+]?\d+)?[-)+]?) ?(?:pcs\.?|units?|left|in stock)?"
)


@lru_cache(maxsize=4096)
def is_in_stock(cell: str) -> bool | None:
    """None for a cell that says neither."""
    text = " ".join(cell.lower().split())
    if quantity := _QUANTITY.fullmatch(text):
        number = parse_number(quantity["number"])  # only its sign matters, and no decimal mark changes that
        return None if number is None else number > 0 or bool(quantity["more_than"])
    word = "" if "?" in text else simplified(_SCHEMA_ORG.sub("", text))
    return True if _YES.fullmatch(word) else False if _NO.fullmatch(word) else None


class Stock:
    """Gathers a catalogue's rows. A product is in stock if any of its rows is: a variant, or a warehouse."""

    def __init__(self, settings: ItemsFile, table: Table) -> None:
        self.by_item: dict[str, bool] = {}
        self._column = str(settings.in_stock)
        self._table = table.name
        self._out_of_stock = set(map(_folded, settings.out_of_stock))
        self._seen: set[str] = set()
        self._rows = 0
        self._unclear: list[tuple[str, int, str]] = []  # a source, a position and a cell
        if _OPPOSITE_COLUMN.fullmatch(simplified(self._column)) and not self._out_of_stock:
            raise DataError(
                f'"{self._column}" of {table.name} seems to mark what is not in stock. List the values that mean so '
                'beside `in_stock`, such as out_of_stock = ["true"].'
            )

    def add(self, item: str, row: Row) -> None:
        cell = _folded(row.as_written(self._column))
        self._seen.add(cell)
        self._rows += 1
        if cell in self._out_of_stock:
            in_stock: bool | None = False
        elif not row[self._column]:
            return
        elif self._out_of_stock:
            in_stock = True
        elif (in_stock := is_in_stock(cell)) is None:
            self._unclear.append((row.source, row.position, row[self._column]))
        self.by_item[item] = self.by_item.get(item, False) or bool(in_stock)

    def notes(self, products: Sequence[bool | None], max_unclear: float) -> list[str]:
        """Cells that say neither yes nor no count as no, up to the share `max_unclear` of the rows."""
        unclear = self._unclear_notes(max_unclear)
        place = f'"{self._column}" of {self._table}'
        has_unclear_minus = "-1" in self._seen and not self._out_of_stock
        if has_unclear_minus and not any(self.by_item.values()):
            raise DataError(
                f"{place} holds -1 and nothing above 0, and -1 may mean yes or oversold. Beside `in_stock`, set "
                'out_of_stock = ["0"] or ["0", "-1"].'
            )
        sold_out = products.count(False)
        found = f"By {place}, {sold_out:,} of {len(products):,} products are out of stock, and are not recommended."
        notes = [found] if sold_out else []
        if unknown := products.count(None):
            notes.append(f"Products with no value in {place} ({unknown:,}) count as in stock.")
        if has_unclear_minus:
            notes.append(f'-1 in {place} counts as out of stock. If it means unlimited, set out_of_stock = ["0"].')
        if unmatched := sorted(self._out_of_stock - self._seen):
            notes.append(f'No cell of {place} is "{unmatched[0]}", which `out_of_stock` lists.')
        return notes + unclear

    def _unclear_notes(self, max_unclear: float) -> list[str]:
        if not self._unclear:
            return []
        source, position, cell = self._unclear[0]
        fault = (
            f'Row {position:,} of {source} has {listed([cell])} in "{self._column}", which is neither yes, no nor a '
            "quantity. Correct it, or list all the values that mean out of stock beside `in_stock`, such as "
            'out_of_stock = ["0", "gone"].'
        )
        if len(self._unclear) > max_unclear * self._rows:
            raise DataError(fault)
        return [f"{fault} Until then, such rows ({len(self._unclear):,}) count as out of stock."]


def _folded(cell: str) -> str:
    """Without the case, the spacing and the `.0` that a data frame gives a whole number."""
    return " ".join(cell.lower().split()).removesuffix(".0")
