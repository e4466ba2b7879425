"""A small, plainly synthetic shop: drawn products, and shoppers who keep to a colour, a room and a budget."""

import csv
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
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
events = { path = "events.csv", user = "visitor", item = "sku", time = "time" }

[datasets.demo.items]
path = "products.csv"
item = "sku"
text = "title"
category = "kind"
price = "price"
image = "photos/{sku}.png"
"""
COLOURS = ("red", "orange", "gold", "green", "teal", "blue", "purple", "black")
PATTERNS = ("plain", "striped", "dotted")
# Each kind's department, usual price, and outline on a grid of 16 by 16.
KINDS = {
    "T-shirt": (0, 18, [5, 2, 8, 4, 11, 2, 15, 5, 13, 8, 12, 7, 12, 14, 4, 14, 4, 7, 3, 8, 1, 5]),
    "trousers": (0, 45, [5, 1, 11, 1, 13, 15, 9, 15, 8, 6, 7, 15, 3, 15]),
    "dress": (0, 60, [6, 1, 8, 3, 10, 1, 11, 4, 10, 7, 14, 15, 2, 15, 6, 7, 5, 4]),
    "sock": (0, 6, [7, 1, 12, 1, 12, 11, 6, 15, 3, 14, 3, 12, 7, 9]),
    "cup": (1, 9, [2, 4, 12, 4, 12, 6, 15, 6, 15, 10, 11, 11, 10, 14, 4, 14]),
    "bottle": (1, 14, [7, 1, 9, 1, 9, 5, 11, 7, 11, 15, 5, 15, 5, 7, 7, 5]),
    "vase": (1, 30, [5, 1, 11, 1, 9, 5, 13, 9, 10, 15, 6, 15, 3, 9, 7, 5]),
    "lamp": (1, 55, [5, 1, 11, 1, 14, 8, 9, 8, 9, 13, 12, 15, 4, 15, 7, 13, 7, 8, 2, 8]),
}
SESSIONS = 4000


@dataclass(frozen=True)
class Product:
    sku: str
    kind: str
    colour: str
    pattern: str
    price: float


def write_demo_shop(project: Path) -> Path:
    """Fill an empty or new folder. One that holds the demo shop already is left as it is."""
    config = project / CONFIG_NAME
    if config.is_file() and config.read_text(encoding="utf-8").startswith(CONFIG.splitlines()[0]):
        return project
    if any((project / name).exists() for name in (CONFIG_NAME, "events.csv", "products.csv", "photos")):
        raise DataError(f"{project} holds files that the demo would overwrite. Name an empty folder with -C.")
    random = np.random.default_rng(0)
    products = [
        Product(f"{number:04}", kind, colour, pattern, round(KINDS[kind][1] * random.uniform(0.6, 1.8), 2))
        for number, (kind, colour, pattern) in enumerate(itertools.product(KINDS, COLOURS, PATTERNS), 1)
    ]
    (project / "photos").mkdir(parents=True)
    for product in products:
        if random.random() > 0.05:  # real shops lack some photos too
            _draw(product).save(project / "photos" / f"{product.sku}.png")
    rows = ((p.sku, f"{p.colour.title()} {p.pattern} {p.kind}", p.kind, p.price) for p in products)
    _write_csv(project / "products.csv", ("sku", "title", "kind", "price"), rows)
    _write_csv(project / "events.csv", ("visitor", "sku", "time"), _events(products, random))
    config.write_text(CONFIG, encoding="utf-8")
    return project


def _draw(product: Product) -> Image.Image:
    size = 224
    cloth = Image.new("RGB", (size, size), product.colour)
    outline = Image.new("L", (size, size))
    draw = ImageDraw.Draw(cloth)
    for x, y in itertools.product(range(0, size, 20), repeat=2):
        if product.pattern == "striped":
            draw.rectangle([x, y, x + 20, y + 5], "linen")
        elif product.pattern == "dotted":
            draw.circle((x, y), 4, "linen")
    ImageDraw.Draw(outline).polygon([step * size / 16 for step in KINDS[product.kind][2]], 255)
    return Image.composite(cloth, Image.new("RGB", (size, size), "white"), outline)


def _events(products: list[Product], random: np.random.Generator) -> Iterable[tuple[str, str, str]]:
    colours, patterns = (np.array([getattr(product, name) for product in products]) for name in ("colour", "pattern"))
    departments = np.array([KINDS[product.kind][0] for product in products])
    dearness = np.array([product.price / KINDS[product.kind][1] for product in products])
    appeal = random.normal(0, 0.6, len(products))
    # A few products arrive late, so that the test part has targets which training never saw.
    arrival = np.where(random.random(len(products)) < 0.06, 0.8 * SESSIONS, 0)
    for session in range(SESSIONS):
        ideal = random.integers(len(products))
        taste = 3.5 * (colours == colours[ideal]) + 2.5 * (departments == departments[ideal])
        taste += (patterns == patterns[ideal]) - 2 * abs(dearness - dearness[ideal])
        weights = np.exp(taste + appeal) * (arrival <= session)
        viewed = random.choice(len(products), random.integers(2, 6), replace=False, p=weights / weights.sum())
        for minute, row in enumerate(viewed):
            time = datetime(2026, 1, 1) + timedelta(minutes=10 * session + minute)
            yield f"visitor-{session}", products[row].sku, time.isoformat(" ")


def _write_csv(path: Path, header: tuple[str, ...], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
