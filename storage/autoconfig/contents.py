"""How much there is to embed, going by the sample of the table that describes the products."""

from dataclasses import dataclass, field
from typing import Any, Self

from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.sources.shop.image_template import ImageTemplate


@dataclass(frozen=True)
class Contents:
    texts: list[str] = field(default_factory=list)  # distinct, and as their cells have them
    galleries: list[set[str]] = field(default_factory=list)  # each product's photos, whether or not they will arrive
    is_partial: bool = False  # the catalogue goes on after the sample

    @classmethod
    def of(cls, sample: Sample, keys: dict[str, Any], *, is_partial: bool = False) -> Self:
        """`keys` are the table's in the config. A platform's layout fills in those that are left out."""

        def columns(key: str) -> list[str]:
            named = keys.get(key) or sample.known(key)
            return [named] if isinstance(named, str) else list(named)

        cells = zip(*(sample.cells[column] for column in columns("text")), strict=True)
        texts = dict.fromkeys(" ".join(filter(None, row)) for row in cells)
        galleries: dict[object, set[str]] = {}
        for template in map(ImageTemplate, columns("image")):
            owners = sample.cells[(columns("group") + columns("item"))[0]]
            for row, owner in enumerate(owners):
                photos = template.fill({column: sample.cells[column][row] for column in template.columns})
                galleries.setdefault(owner or row, set()).update(photos)
        return cls(list(filter(None, texts)), list(galleries.values()), is_partial)

    def photos(self, most_each: int) -> int:
        return len({photo for gallery in self.galleries for photo in sorted(gallery)[:most_each]})
