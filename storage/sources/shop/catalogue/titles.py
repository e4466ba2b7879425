"""Orders without SKUs name their products by title."""

import re
from collections import defaultdict
from functools import cached_property

from windowshop.storage.tables.values.text import plain_text

_OPTIONS = re.compile(r" [-–] ")  # as in "Felt mitten - Red / S"


class Titles:
    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        """Each is a title and its product."""
        self._pairs = pairs

    def find(self, name: str) -> set[str]:
        """The product with this title, which a variant's options may follow. Empty if there are several."""
        name = plain_text(name).casefold()
        ends = [len(name), *reversed([found.start() for found in _OPTIONS.finditer(name)])]
        found = next(filter(None, (self._products.get(name[:end]) for end in ends if end)), set[str]())
        return found if len(found) == 1 else set()

    @cached_property
    def _products(self) -> dict[str, set[str]]:
        products = defaultdict(set)
        for title, item in self._pairs:
            products[plain_text(title).casefold()].add(item)
        return products
