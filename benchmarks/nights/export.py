"""What a shop hands over each night: events, a catalogue and photos."""

import csv
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple


class Event(NamedTuple):
    customer: str
    sku: str
    time: datetime | int


class Product(NamedTuple):
    sku: str
    title: str
    category: str
    price: float
    stock: int
    photo: str


@dataclass(frozen=True)
class Export:
    events: list[Event]  # oldest first
    products: list[Product]
    photos: dict[str, bytes]  # by file name

    def write(self, folder: Path) -> None:
        _write_csv(folder / "events.csv", Event._fields, self.events)
        _write_csv(folder / "products.csv", Product._fields, self.products)
        (folder / "photos").mkdir(exist_ok=True)
        for file in (folder / "photos").iterdir():
            if file.read_bytes() != self.photos.get(file.name):
                file.unlink()
        for name, photo in self.photos.items():
            if not (file := folder / "photos" / name).exists():
                file.write_bytes(photo)


def _write_csv(path: Path, header: tuple[str, ...], rows: list) -> None:
    """No rows make a file of no bytes, as a failed transfer leaves."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows] if rows else [])
