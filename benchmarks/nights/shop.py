"""A generated shop whose true behaviour is known.

Night n follows day n. Its export holds the events up to day n, and the catalogue with which day n + 1 opens.
"""

import io
from datetime import datetime, timedelta

import numpy as np
from PIL import Image, ImageDraw

from nights.export import Event, Export, Product

SHELVES = ("boot", "scarf", "kettle", "pillow", "lamp", "jacket", "mug", "backpack", "towel", "vase", "glove", "rug")
COLOURS = ("red", "blue", "green", "black", "orange", "purple")
STYLES = ("classic", "light", "rustic", "modern", "compact", "soft", "large", "slim", "vintage", "everyday")
WINDOW = 28
DAY_ZERO = datetime(2024, 3, 3)  # a Sunday
FIRST_DAY = -WINDOW - 7
WEEK = (1.3, 0.9, 0.85, 0.85, 0.9, 1.0, 1.2)  # traffic, from Sunday
SALE = range(15, 21)
NEW_SEASON = 33
HOLIDAY = range(48, 53)
LONGEST_SESSION = 8

# How a shopper picks the next product. Within each rule but the first, popular products are likelier.
RULES = {"successor": 0.35, "shelf": 0.45, "colour": 0.1, "any": 0.1}


def real_life(night: int) -> str:
    """What is unusual in a night's whole export."""
    if night + 1 == SALE.start:
        return "sale prices"
    if night + 1 == SALE.stop:
        return "sale ends"
    if night + 1 == NEW_SEASON:
        return "new season"
    return "sale" if night in SALE else "holiday" if night in HOLIDAY else ""


def longest_hold(night: int) -> int:
    """How many nights old a model can be and stay within 5% of tonight's. No gate makes up for longer damage."""
    if -1 <= night - NEW_SEASON < 4:
        return 0
    if SALE.start - 1 <= night <= SALE.stop or 0 < night - NEW_SEASON < 12:
        return 1
    return 3 if night < SALE.start else 2


class Shop:
    """Each day depends on the seed and the days before it, and not on the order in which days are asked for."""

    def __init__(
        self, seed: int, sessions_per_day: int = 200, *, growing: bool = False, photos: bool = True, products: int = 420
    ) -> None:
        self.seed = seed
        self.sessions_per_day = sessions_per_day
        self.growing = growing
        self.has_photos = photos
        self._random = np.random.default_rng([seed, 0])
        self._products: list[Product] = []
        self._colours: list[int] = []
        self._successors: list[np.ndarray] = []
        self._photos: dict[str, bytes] = {}
        self._appeal = np.empty(0)  # log popularity
        self._listed = np.empty(0, bool)
        self._stock = np.empty(0, int)
        self._discounted = np.empty(0, int)
        self._catalogues: dict[int, list[Product]] = {}
        self._demand: dict[int, np.ndarray] = {}  # [products so far]; 0 for those that cannot be bought
        self._events: dict[int, list[Event]] = {}
        self._add_products(products)

    def export(self, night: int) -> Export:
        self._advance_to(night + 1)
        start = max(FIRST_DAY, 1 - WINDOW if self.growing and night >= 0 else night + 1 - WINDOW)
        products = self._catalogues[night + 1]
        return Export(
            [event for day in range(start, night + 1) for event in self._events[day]],
            products,
            {product.photo: self._photos[product.photo] for product in products if product.photo},
        )

    def fresh_sessions(self, night: int, count: int) -> list[list[str]]:
        """Sessions of the next day that are in no export."""
        self._advance_to(night + 1)
        return self._sessions(night + 1, count, np.random.default_rng([self.seed, 1, night - FIRST_DAY]))

    def _advance_to(self, last: int) -> None:
        for day in range(FIRST_DAY + len(self._events), last + 1):
            self._change_range(day)
            self._change_stock(day)
            self._open(day)
            self._events[day] = self._visits(day)

    def _add_products(self, count: int) -> None:
        random = self._random
        self._appeal = np.append(self._appeal, random.normal(0, 0.8, count))
        self._listed = np.append(self._listed, np.ones(count, bool))
        self._stock = np.append(self._stock, random.integers(5, 90, count))
        free = np.setdiff1d(np.arange(1, 10_000), [int(product.sku) for product in self._products])
        for number in random.choice(free, count, replace=False).tolist():
            shelf = int(random.integers(len(SHELVES)))
            colour = random.integers(len(COLOURS))
            sku = f"{number:06}"
            title = f"{random.choice(STYLES)} {COLOURS[colour]} {SHELVES[shelf]}".capitalize()
            price = round((10 + 5 * shelf) * random.lognormal(0, 0.3)) - 0.01
            self._products.append(Product(sku, title, SHELVES[shelf], price, 0, f"{sku}.png" * self.has_photos))
            self._colours.append(colour)
            self._successors.append(random.choice(np.flatnonzero(self._listed), 4, replace=False))
            self._photos[f"{sku}.png"] = _photo(shelf, colour, number)

    def _change_range(self, day: int) -> None:
        listed = np.flatnonzero(self._listed)
        leaving, joining = self._random.poisson(1, 2)
        if day == NEW_SEASON:
            leaving = joining = len(listed) // 3
        self._listed[self._random.choice(listed, leaving, replace=False)] = False
        self._add_products(joining)
        self._appeal = 0.995 * self._appeal + self._random.normal(0, 0.07, len(self._appeal))

    def _change_stock(self, day: int) -> None:
        random = self._random
        count = len(self._stock)
        restocked = random.random(count) < np.where(self._stock, 0.3, 0.12)
        self._stock = np.where(restocked, random.integers(5, 90, count), self._stock)
        self._stock[random.random(count) < 0.005] = 0
        if day == SALE.start:
            listed = np.flatnonzero(self._listed)
            self._discounted = random.choice(listed, len(listed) // 4, replace=False)
        elif day in SALE:
            self._stock[random.choice(self._discounted, 6)] = 0

    def _open(self, day: int) -> None:
        discounted = np.isin(np.arange(len(self._products)), self._discounted) & (day in SALE)
        self._demand[day] = np.exp(self._appeal) * np.where(discounted, 3, 1) * self._listed * (self._stock > 0)
        self._catalogues[day] = sorted(
            product._replace(price=round(product.price * (0.6 if cut else 1), 2), stock=int(stock))
            for product, listed, stock, cut in zip(self._products, self._listed, self._stock, discounted, strict=True)
            if listed
        )

    def _visits(self, day: int) -> list[Event]:
        random = self._random
        traffic = WEEK[day % 7] * (3 if day in SALE else 0.1 if day in HOLIDAY else 1)
        sessions = self._sessions(day, max(1, random.poisson(self.sessions_per_day * traffic)), random)
        customers = random.choice(100 * self.sessions_per_day + 100, len(sessions), replace=False)
        events = []
        for customer, session in zip(customers, sessions, strict=True):
            seconds = random.integers(6 * 3600, 23 * 3600) + random.integers(10, 240, len(session)).cumsum()
            times = (DAY_ZERO + timedelta(day, int(second)) for second in seconds)
            events += (Event(f"c{customer}", sku, time) for sku, time in zip(session, times, strict=True))
        return sorted(events, key=lambda event: event.time)

    def _transitions(self, day: int) -> np.ndarray:
        """The chance of each next product: [from, to]."""
        demand = self._demand[day]
        count = len(demand)
        shelves = np.array([SHELVES.index(product.category) for product in self._products[:count]])
        colours = np.array(self._colours[:count])
        same_colour = colours[:, None] == colours
        successors = np.zeros((count, count))
        successors[np.arange(count)[:, None], self._successors[:count]] = 1
        weights = {
            "successor": successors * (demand > 0),
            "shelf": (shelves[:, None] == shelves) * (1 + 3 * same_colour) * demand,
            "colour": same_colour * demand,
            "any": demand[None],
        }
        return sum(RULES[rule] * rows / rows.sum(1, keepdims=True).clip(1e-9) for rule, rows in weights.items())

    def _sessions(self, day: int, count: int, random: np.random.Generator) -> list[list[str]]:
        transitions = self._transitions(day)
        walks = np.empty((count, LONGEST_SESSION), int)  # [session, step]
        chances = np.tile(self._demand[day], (count, 1))  # [session, product]
        for step in range(LONGEST_SESSION):
            np.put_along_axis(chances, walks[:, :step], 0, axis=1)
            totals = chances.cumsum(1)
            walks[:, step] = (totals > random.random((count, 1)) * totals[:, -1:]).argmax(1)
            chances = transitions[walks[:, step]]
        lengths = 1 + random.geometric(0.4, count)
        return [[self._products[i].sku for i in walk[:length]] for walk, length in zip(walks, lengths, strict=True)]


def _photo(shelf: int, colour: int, number: int) -> bytes:
    """The shelf decides the shape, and the number makes each photo distinct."""
    image = Image.new("RGB", (48, 48), (255 - number % 22, 255 - number // 22 % 22, 255 - number // 484))
    draw = ImageDraw.Draw(image)
    draw.regular_polygon((24, 24, 22 - 5 * (shelf // 4)), 3 + shelf % 4, fill=COLOURS[colour])
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
