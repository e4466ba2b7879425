"""What can go wrong in a night. Most kinds turn a whole export into a damaged one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from nights.export import Event, Export

Change = Callable[[Export, Random], Export]


@dataclass(frozen=True)
class Damage:
    export: Change = lambda export, random: export
    days_late: int = 0  # the export of that many nights ago arrives
    weights: Callable[[Path], None] | None = None  # done to the published model's file, after the run


def edit(table: str, change: Callable, share: float = 1) -> Change:
    """Changes each row of "events" or "products", or a random share of them. A row that becomes None is dropped."""

    def edited(export: Export, random: Random) -> Export:
        rows = (change(row) if random.random() < share else row for row in getattr(export, table))
        return replace(export, **{table: [row for row in rows if row]})

    return edited


def fill(table: str, share: float = 1, **cells: object) -> Change:
    return edit(table, lambda row: row._replace(**cells), share)


def shuffle(table: str, column: str) -> Change:
    def shuffled(export: Export, random: Random) -> Export:
        rows = getattr(export, table)
        pairs = zip(rows, random.sample(rows, len(rows)), strict=True)
        return replace(export, **{table: [row._replace(**{column: getattr(other, column)}) for row, other in pairs]})

    return shuffled


def cut(table: str, kept: float, sorted_by: str, *, reverse: bool = False) -> Change:
    def shortened(export: Export, random: Random) -> Export:
        rows = sorted(getattr(export, table), key=lambda row: getattr(row, sorted_by), reverse=reverse)
        return replace(export, **{table: rows[: int(len(rows) * kept)]})

    return shortened


def respell(spelling: Callable[[str], str], *tables: str) -> Change:
    def respelled(export: Export, random: Random) -> Export:
        for table in tables:
            export = edit(table, lambda row: row._replace(sku=spelling(row.sku)))(export, random)
        return export

    return respelled


def edit_days(days_ago: range, change: Callable[[Event], Event | None]) -> Change:
    def edited(export: Export, random: Random) -> Export:
        today = _midnight(export).date()
        within = edit("events", lambda event: change(event) if (today - event.time.date()).days in days_ago else event)
        return within(export, random)

    return edited


def crawler(sessions: int, days: int = 1, length: int = 4) -> Change:
    """Walks the catalogue in order over the last days, as another customer in each session."""

    def crawled(export: Export, random: Random) -> Export:
        steps = sessions * length
        start = _midnight(export) - timedelta(days - 1)
        visits = [
            Event(
                f"c{start:%j}{step // length:06}",
                export.products[step % len(export.products)].sku,
                start + timedelta(seconds=step * days * 86_400 // steps),
            )
            for step in range(steps)
        ]
        return _with_events(export, visits)

    return crawled


def promoted_products(export: Export, random: Random) -> Export:
    """Bots with a shopper's pace go from any product to the same twenty, on every day of the log."""
    skus = [product.sku for product in export.products]
    promoted = random.sample(skus, 20)
    visits = []
    for session, real in enumerate(random.sample(export.events, len(export.events) // 8)):
        time = real.time
        for sku in random.choice(skus), *random.sample(promoted, 3):
            time += timedelta(seconds=random.randrange(10, 240))
            visits.append(Event(f"c9{session:06}", sku, time))
    return _with_events(export, visits)


def doubled_rows(export: Export, random: Random) -> Export:
    return _with_events(export, export.events)


def wrong_text(export: Export, random: Random) -> Export:
    notes = edit("products", lambda product: product._replace(title=f"Ships from warehouse {random.randrange(9)}"))
    return notes(export, random)


def no_photos(export: Export, random: Random) -> Export:
    return replace(export, photos={})


def placeholder_photos(export: Export, random: Random) -> Export:
    return replace(export, photos=dict.fromkeys(export.photos, min(export.photos.values(), default=b"")))


def zero_weights(file: Path) -> None:
    size = file.stat().st_size
    with file.open("r+b") as weights:
        weights.seek(size // 2)
        weights.write(bytes(min(32_768, size // 2)))


def cut_weights(file: Path) -> None:
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def _midnight(export: Export) -> datetime:
    return export.events[-1].time.replace(hour=0, minute=0, second=0)


def _with_events(export: Export, events: list[Event]) -> Export:
    return replace(export, events=sorted(export.events + events, key=lambda event: event.time))


def _years_later(years: int) -> Callable[[Event], Event]:
    return lambda event: event._replace(time=event.time + timedelta(days=round(365.25 * years)))


def _in_minutes(event: Event) -> Event:
    return event._replace(time=int(event.time.replace(tzinfo=UTC).timestamp()) // 60)


def _date_only(event: Event) -> Event:
    return event._replace(time=event.time.replace(hour=0, minute=0, second=0))


def _without_zeros(sku: str) -> str:
    return sku.lstrip("0")


# Every full simulation has these.
CORE = {
    "cut-by-product": Damage(cut("events", 1 / 3, "sku")),
    "cut-by-customer": Damage(cut("events", 1 / 3, "customer")),
    "cut-newest-first": Damage(cut("events", 1 / 3, "time", reverse=True)),
    "no-stock": Damage(fill("products", stock=0)),
    "quarter-catalogue": Damage(cut("products", 1 / 4, "sku")),
    "zeros-lost": Damage(respell(_without_zeros, "products")),
    "wrong-text": Damage(wrong_text),
    "no-photos": Damage(no_photos),
    "crawler": Damage(crawler(2000)),
    "day-in-2062": Damage(edit_days(range(1), _years_later(38))),
    "zeroed-weights": Damage(weights=zero_weights),
}
# The seed picks as many of these as there is room for.
FURTHER = {
    "cut-oldest-first": Damage(cut("events", 1 / 3, "time")),
    "half-the-rows": Damage(edit("events", lambda event: None, 0.5)),
    "week-missing": Damage(edit_days(range(10, 17), lambda event: None)),
    "week-in-2062": Damage(edit_days(range(7), _years_later(38))),
    "day-next-year": Damage(edit_days(range(1), _years_later(1))),
    "last-week-again": Damage(days_late=7),
    "empty-events": Damage(edit("events", lambda event: None)),
    "doubled-rows": Damage(doubled_rows),
    "items-shuffled": Damage(shuffle("events", "sku")),
    "new-items-constant": Damage(edit_days(range(3), lambda event: event._replace(sku="000000"))),
    "customers-shuffled": Damage(shuffle("events", "customer")),
    "customers-blank": Damage(fill("events", customer="")),
    "customers-merged": Damage(edit("events", lambda event: event._replace(customer=event.customer[-1]))),
    "one-customer": Damage(fill("events", customer="guest")),
    "times-in-minutes": Damage(edit("events", _in_minutes)),
    "dates-only": Damage(edit("events", _date_only)),
    "slow-crawler": Damage(crawler(3000, days=28)),
    "one-long-bot": Damage(crawler(1, length=10_001)),
    "promoting-bots": Damage(promoted_products),
    "empty-catalogue": Damage(edit("products", lambda product: None)),
    "catalogue-less-40%": Damage(cut("products", 0.6, "sku")),
    "catalogue-less-15%": Damage(cut("products", 0.85, "sku")),
    "shelf-missing": Damage(edit("products", lambda product: None if product.category == "lamp" else product)),
    "half-the-stock": Damage(fill("products", 0.5, stock=0)),
    "tenth-of-the-stock": Damage(fill("products", 0.1, stock=0)),
    "stock-inverted": Damage(edit("products", lambda product: product._replace(stock=int(not product.stock)))),
    "texts-shuffled": Damage(shuffle("products", "title")),
    "catalogue-ids-shuffled": Damage(shuffle("products", "sku")),
    "no-categories": Damage(fill("products", category="")),
    "prices-in-cents": Damage(edit("products", lambda product: product._replace(price=round(product.price * 100)))),
    "placeholder-photos": Damage(placeholder_photos),
    "zeros-lost-in-both": Damage(respell(_without_zeros, "products", "events")),
    "prefixed-ids": Damage(respell("SKU-{}".format, "products", "events")),
    "cut-weights": Damage(weights=cut_weights),
}
DAMAGES = CORE | FURTHER
