"""A small, plainly synthetic shop: drawn products, and shoppers who compare a few and then buy a matching pair."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from windowshop.pipelines.config.project import CONFIG_NAME
from windowshop.storage.errors import DataError

CONFIG = """\
# A generated shop. Its products and shoppers are made up.
[datasets.demo]
source = "files"
session = "30m"
features = "light"
models = ["blend", "mmsbr", "sknn", "spop"]
events = { path = "events.csv", user = "visitor", item = "sku", time = "time", type = "event" }

[datasets.demo.items]
path = "products.csv"
item = "sku"
group = "style"
text = "title"
category = "kind"
attributes = ["colour", "size"]
price = "price"
in_stock = "stock"
image = "photos/{style}.png"
"""


class Kind(NamedTuple):
    goes_with: str
    price: float  # the usual one
    sizes: str
    outline: tuple[int, ...]  # on a grid of 16 by 16
    handle: tuple[int, ...] = ()  # the box of a ring


COLOURS = {
    "red": "#c8453b",
    "orange": "#e5852f",
    "yellow": "#e8c33c",
    "green": "#4e9150",
    "pink": "#e58fb0",
    "blue": "#3568b5",
    "purple": "#7c52a6",
    "black": "#2b2b30",
}
PATTERNS = ("plain", "striped", "dotted")
KINDS = {
    "T-shirt": Kind("trousers", 18, "SML", (5, 2, 8, 4, 11, 2, 15, 5, 13, 8, 12, 7, 12, 14, 4, 14, 4, 7, 3, 8, 1, 5)),
    "trousers": Kind("T-shirt", 45, "SML", (5, 1, 11, 1, 13, 15, 9, 15, 8, 6, 7, 15, 3, 15)),
    "dress": Kind("handbag", 60, "SML", (6, 1, 8, 3, 10, 1, 11, 4, 10, 7, 14, 15, 2, 15, 6, 7, 5, 4)),
    "handbag": Kind("dress", 40, "", (3, 7, 13, 7, 14, 14, 2, 14), (5, 2, 11, 12)),
    "cup": Kind("teapot", 9, "", (2, 4, 11, 4, 11, 11, 9, 13, 4, 13, 2, 11), (9, 5, 15, 11)),
    "teapot": Kind("cup", 28, "", (1, 5, 2, 5, 4, 8, 6, 4, 8, 3, 10, 4, 12, 8, 12, 13, 4, 13), (9, 5, 15, 11)),
    "vase": Kind("lamp", 30, "", (5, 1, 11, 1, 9, 5, 13, 9, 10, 15, 6, 15, 3, 9, 7, 5)),
    "lamp": Kind("vase", 55, "", (5, 1, 11, 1, 14, 8, 9, 8, 9, 13, 12, 15, 4, 15, 7, 13, 7, 8, 2, 8)),
}
SESSIONS = 4000
VISITS_OF_A_REGULAR = 5  # on average; half of all visits are theirs


@dataclass(frozen=True)
class Product:
    style: str
    kind: str
    colour: str
    pattern: str
    price: float

    @property
    def skus(self) -> dict[str, str]:
        """By size."""
        return {size: f"{self.style}-{size}" for size in KINDS[self.kind].sizes} or {"": self.style}


def write_demo_shop(project: Path) -> Path:
    """Fill an empty or new folder. One that holds the demo shop already is left as it is."""
    config = project / CONFIG_NAME
    if config.is_file() and config.read_text(encoding="utf-8").startswith(CONFIG.splitlines()[0]):
        return project
    if any((project / name).exists() for name in (CONFIG_NAME, "events.csv", "products.csv", "photos")):
        raise DataError(f"{project} holds files that the demo would overwrite. Name an empty folder with -C.")
    random = np.random.default_rng(0)
    products = [
        Product(f"{number:04}", kind, colour, pattern, round(KINDS[kind].price * random.uniform(0.8, 1.4)) - 0.05)
        for number, (kind, colour, pattern) in enumerate(itertools.product(KINDS, COLOURS, PATTERNS), 1)
    ]
    (project / "photos").mkdir(parents=True)
    for product in products:
        if random.random() > 0.03:  # real shops lack some photos too
            _draw(product).save(project / "photos" / f"{product.style}.png")
    header = "sku", "style", "title", "kind", "colour", "size", "price", "stock"
    _write_csv(project / "products.csv", header, _variants(products, random))
    _write_csv(project / "events.csv", ("visitor", "event", "sku", "time"), _events(products, random))
    config.write_text(CONFIG, encoding="utf-8")
    return project


def _draw(product: Product) -> Image.Image:
    size = 224
    cloth = Image.new("RGB", (size, size), COLOURS[product.colour])
    outline = Image.new("L", (size, size))
    draw = ImageDraw.Draw(cloth)
    for x, y in itertools.product(range(0, size, 20), repeat=2):
        if product.pattern == "striped":
            draw.rectangle([x, y, x + 20, y + 5], "linen")
        elif product.pattern == "dotted":
            draw.circle((x, y), 4, "linen")
    kind = KINDS[product.kind]
    ImageDraw.Draw(outline).polygon([step * size / 16 for step in kind.outline], 255)
    if kind.handle:
        ImageDraw.Draw(outline).ellipse([step * size / 16 for step in kind.handle], outline=255, width=size // 16)
    return Image.composite(cloth, Image.new("RGB", (size, size), "white"), outline)


def _variants(products: list[Product], random: np.random.Generator) -> Iterator[tuple[object, ...]]:
    for product in products:
        title = f"{product.colour.title()} {product.pattern} {product.kind}"
        for size, sku in product.skus.items():
            stock = random.integers(40)
            yield sku, product.style, title, product.kind, product.colour, size, f"{product.price:.2f}", stock


def _events(products: list[Product], random: np.random.Generator) -> Iterator[tuple[str, str, str, str]]:
    kinds, colours, patterns = np.array([(one.kind, one.colour, one.pattern) for one in products]).T
    # Some products are in fashion for a while, so what sells now is not what has always sold.
    since_peak = np.linspace(0, 1, SESSIONS)[:, None] - random.uniform(0, 5, len(products))
    appeals = random.normal(0, 0.5, len(products)) + 4 * np.exp(-((since_peak / 0.15) ** 2))
    # A few products arrive late, so that the test part has targets which training never saw.
    arrival = np.where(random.random(len(products)) < 0.06, 0.85 * SESSIONS, 0)
    regulars = SESSIONS // (2 * VISITS_OF_A_REGULAR)
    ideals = random.integers(len(products), size=regulars + SESSIONS)  # each visitor's taste, as a product

    def choose(weights: NDArray[np.float64], count: int) -> list[Product]:
        return [products[row] for row in random.choice(len(products), count, replace=False, p=weights / weights.sum())]

    for session in range(SESSIONS):
        visitor = int(random.integers(regulars)) if random.random() < 0.5 else regulars + session
        ideal = products[ideals[visitor]]
        taste = 3 * (colours == ideal.colour) + 2 * (patterns == ideal.pattern)
        weights = np.exp(taste + appeals[session]) * (arrival <= session)
        kind = ideal.kind if random.random() < 0.5 else random.choice(list(KINDS))
        viewed = choose(weights * np.where(kinds == kind, 1, 0.03), int(random.integers(2, 5)))
        steps = [("view", product) for product in viewed]
        if random.random() < 0.5:
            first = viewed[-1]
            matching = np.exp(2 * (colours == first.colour) + 2 * (patterns == first.pattern))
            partners = choose(weights * matching * (kinds == KINDS[first.kind].goes_with), int(random.random() < 0.7))
            steps.append(("cart", first))
            steps += itertools.product(("view", "cart"), partners)
            if random.random() < 0.8:
                steps += itertools.product(["purchase"], [first, *partners])
        for minute, (event, product) in enumerate(steps):
            skus = list(product.skus.values())
            time = datetime(2026, 1, 1) + timedelta(minutes=10 * session + minute)
            yield f"visitor-{visitor}", event, skus[visitor % len(skus)], time.isoformat(" ")


def _write_csv(path: Path, header: tuple[str, ...], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
