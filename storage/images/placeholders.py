"""Pictures that stand in for a photo, known by how many unrelated products share them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

UNRELATED_PRODUCTS = 5  # that share a picture, at least, for it to be a placeholder
_CHARACTERS = 150  # of a text, which hold the name
_SAMPLED_TEXTS = 2_000
_UNSPACED = "\u2e80-\u9fff"  # Chinese and Japanese, where each character stands for a word
_WORD = re.compile(rf"[^\W\d_{_UNSPACED}]+|\d+|[{_UNSPACED}]")
_SIZE = re.compile(r"[a-z]|x+[sl]|small|medium|large|extra|size")


class _Product(NamedTuple):
    category: str | None
    words: frozenset[str]

    def is_related_to(self, other: "_Product") -> bool:
        shared = len(self.words & other.words)
        alike = self.words == other.words or 2 * shared > min(len(self.words), len(other.words))
        return alike and self.category == other.category


def find_placeholders(pictures: Sequence[str | None], items: pa.Table) -> dict[str, int]:
    """Each placeholder among the items' `pictures`, with the number of items that have it."""
    counts = Counter(filter(None, pictures))
    if not any(count >= UNRELATED_PRODUCTS for count in counts.values()):
        return {}
    sharing: dict[str, dict[str, str | None]] = defaultdict(dict)  # the category of each text
    columns = (items[name].to_pylist() for name in ("item_id", "text", "category"))
    for picture, item, text, category in zip(pictures, *columns, strict=True):
        if picture:
            sharing[picture][(text or item)[:_CHARACTERS]] = category
    common = _common_words([next(iter(texts)) for texts in sharing.values()])
    return {
        picture: counts[picture]
        for picture, texts in sharing.items()
        if len(texts) >= UNRELATED_PRODUCTS
        and _are_unrelated(_Product(category, _name(text, common)) for text, category in texts.items())
    }


def _are_unrelated(products: Iterable[_Product]) -> bool:
    unrelated: list[_Product] = []
    for product in products:
        if not any(map(product.is_related_to, unrelated)):
            unrelated.append(product)
            if len(unrelated) == UNRELATED_PRODUCTS:
                return True
    return False


def _common_words(texts: list[str]) -> set[str]:
    """Those of most texts, such as the shop's brand. They relate nothing."""
    if len(texts) < UNRELATED_PRODUCTS:
        return set()
    sample = texts[:: -(-len(texts) // _SAMPLED_TEXTS)]
    counts = Counter(word for text in sample for word in set(_WORD.findall(text.casefold())))
    return {word for word, count in counts.items() if 2 * count > len(sample)}


def _name(text: str, common: set[str]) -> frozenset[str]:
    """The words that the sizes of a product share. A number is taken for a size, unless nothing else is left."""
    words = [word for word in _WORD.findall(text.casefold()) if word not in common and not _SIZE.fullmatch(word)]
    return frozenset([word for word in words if not word.isdecimal()] or words[:1])
