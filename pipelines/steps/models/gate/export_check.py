"""Whether an export is whole, going by the last accepted one. What it has lost cannot be seen by running a model.

A shop's own life passes: a rolling window drops only its oldest days, and a new season replaces what it withdraws.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import islice, pairwise
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel

from windowshop.models.data.catalogue import Catalogue, rows_in
from windowshop.models.data.succession import regrouped, renamed, shared_ids
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features.item_features import current_features
from windowshop.pipelines.steps.graph import SESSIONS
from windowshop.pipelines.steps.metadata import FeaturesMetadata
from windowshop.pipelines.steps.models.gate import export
from windowshop.pipelines.steps.models.gate.export import Days, Product, Products, Traffic
from windowshop.pipelines.steps.models.gate.holdout import changed_share
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.storage.redaction import redact_config
from windowshop.storage.store.disk import digest, read_table
from windowshop.storage.store.history import catalogue_of
from windowshop.storage.store.registry import short_hash

A_FEW = 5  # so many products may change in any way, however small the shop
MOST_SESSIONS_LOST = 0.1
OLDEST_MAY_GO = 0.25  # of the sessions, at once, as when the oldest of four weekly files is deleted
MOST_SESSIONS_CHANGED = 0.5  # on a usual day
MOST_DEMAND_LOST = 0.05  # of the events, on products that are gone
MOST_RESPELLED = 0.02
MOST_COVERAGE_LOST = 0.15  # of the products that stay
MOST_REWRITTEN = 0.5
MOST_COLLAPSED = 0.5  # of the products, into ones of which they are hardly variants
MOST_VARIANTS = 50  # of a product that has no row of its own
MOST_VARIANTS_OF_RANGE = 0.1
SAMPLED_TEXTS = 2_000
REGULAR_DAYS = 3  # a product with events on fewer may have been seen by a bot alone


class Limit(NamedTuple):
    """How many products may stop being offered. More than both shares are too many."""

    of_range: float
    of_demand: float


WITHDRAWN = Limit(0.02, MOST_DEMAND_LOST), Limit(0, 0.15)  # that nothing replaces
SOLD_OUT = Limit(0.15, 0.15), Limit(0, 1 / 3)  # likewise; the shop says so itself, and a sale does it
REPLACED = Limit(0.5, MOST_DEMAND_LOST)
AFTER_ROLLBACK = Limit(0, MOST_DEMAND_LOST)  # or the next export would bring back what the rollback undid


@dataclass(frozen=True)
class Findings:
    """What is wrong, a sentence each. Any of them holds a new model back; those of the catalogue hold that too."""

    events: tuple[str, ...] = ()
    catalogue: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.events or self.catalogue)

    def __str__(self) -> str:
        return " ".join(dict.fromkeys([*self.catalogue, *self.events]))


_latest: dict[str, Findings] = {}


def check_export(data: Dataset, live: Path) -> Findings:
    features = current_features(data)
    if data.source.is_published_split:
        return Findings()
    pinned = data.registry.history().pinned
    key = digest(live, features.catalogue, features.sessions, features.snapshot, pinned)
    if key not in _latest:  # a run asks several times, and a large catalogue takes seconds
        _latest.clear()
        _latest[key] = _findings(data, live, features, pinned=pinned)
    return _latest[key]


def _findings(data: Dataset, live: Path, features: FeaturesMetadata, *, pinned: bool) -> Findings:
    record = ModelRecord.of(live)
    same_catalogue = catalogue_of(live) == short_hash(features.catalogue)
    same_sessions = record.data is not None and record.data.sessions == features.sessions
    if same_catalogue and same_sessions:
        return Findings()
    old = export.model_listing(live)
    new = export.present_listing(data)
    events = () if same_sessions else tuple(_lost_events(data, live, record, old, new))
    if same_catalogue:
        return Findings(events)
    now = export.present_products(data, new)
    parts: dict[str, Products] = {}  # the accepted products, by the ID of the one that they are part of now
    new_ids = renamed(old, new)
    for item, product in export.accepted_products(live, old).items():
        parts.setdefault(new_ids.get(item, item), {})[item] = product
    if cause := (*_respelled(old, new), *_collapsed(parts, now)):  # which explains all else
        return Findings(catalogue=cause)
    then = {item: _merged(item, variants) for item, variants in parts.items()}
    catalogue = tuple(_lost_details(data, then, now))
    if not data.source.has_shop_catalogue:  # the products are those in the events
        return Findings(events, catalogue + events)
    # Damaged events cannot show that nobody wants a product any more.
    demand = dict.fromkeys(then, 1 / len(then)) if events and then else export.newest_demand(data)
    return Findings(events, catalogue + tuple(_lost_products(then, now, demand, pinned=pinned)))


def has_same_settings(settings: BaseModel, record: ModelRecord) -> bool:
    return (
        record.config is not None and redact_config(settings.model_dump(mode="json")).items() <= record.config.items()
    )


def lost_share(then: Days, now: Days) -> float:
    """Of the sessions. Days at either end may go as far as new ones have come; those in between may not."""
    usual = median(then.values())
    expected = {day: usual if count > 2 * usual else count for day, count in then.items()}  # a peak may be a bot's
    shortfall = {day: max(0, count - now.get(day, 0)) for day, count in sorted(expected.items())}
    total = sum(expected.values())
    # Days are counted, and not measured by their dates, which a wrong clock may have put years ahead.
    oldest_kept = min(then.keys() & now.keys(), default=None)
    arrived = [count for day, count in now.items() if day not in then and (oldest_kept is None or day > oldest_kept)]

    first = min(now)
    last = max(now)
    head = [count for day, count in shortfall.items() if day <= first]
    inside = sum(count for day, count in shortfall.items() if first < day <= last)
    tail = sum(count for day, count in shortfall.items() if day > last)
    unexplained_head = min(sum(head[len(arrived) :]), max(0, sum(head) - sum(arrived)))
    return (max(0, unexplained_head - OLDEST_MAY_GO * total) + inside + max(0, tail - sum(arrived))) / total


def _lost_events(data: Dataset, live: Path, record: ModelRecord, old: Catalogue, new: Catalogue) -> Iterator[str]:
    if not has_same_settings(data.split, record):  # the same events then make other sessions
        return
    accepted = Traffic.accepted(live)
    present = Traffic.present(data)
    old_rows, new_rows = shared_ids(old, new)
    active = np.isin(new_rows, rows_in(new, present.activity["item_id"]))
    heard = {old.ids[row] for row in np.unique(old_rows[active]).tolist()}
    # Where IDs are grouped otherwise, the same events give other sessions, and those of a single product are gone.
    touched = int(read_table(live / "items.parquet", ["count"])["count"].to_numpy()[regrouped(old, new)].sum())
    sessions = max(1, sum(accepted.days.values()))
    findings = [
        *_lost_sessions(accepted.days, present.days, min(touched, _dropped_repeats(data)) / sessions),
        *_silent_products(accepted, present, export.available(old) - heard),
    ]
    yield from findings
    if not findings and has_same_settings(data.source, record):
        share = changed_share(live, read_table(data.layout.table("sessions")), new.ids) - touched / sessions
        if share > MOST_SESSIONS_CHANGED:
            yield f"On a usual day, {share:.0%} of the sessions that were accepted have other items or times now."


def _dropped_repeats(data: Dataset) -> int:
    steps = pairwise(SESSIONS.metadata(data.layout).steps)
    return sum(before.events - after.events for before, after in steps if after.step == "repeats dropped")


def _lost_sessions(then: Days, now: Days, explained: float) -> Iterator[str]:
    if then and lost_share(then, now) - explained > MOST_SESSIONS_LOST:
        yield (
            f"Sessions have vanished, as when an export is cut short or misdated: it has {_span(now)}, "
            f"and the last accepted one had {_span(then)}."
        )


def _silent_products(then: Traffic, now: Traffic, unheard: Collection[str]) -> Iterator[str]:
    if not len(then.activity):
        return
    table = then.activity
    regular = pc.greater_equal(table["days"], min(REGULAR_DAYS, len(then.days)))
    in_span = pc.greater(table["last_day"], min(now.days))
    rows = table.filter(pc.and_(regular, in_span)).to_pylist()
    silent = {row["item_id"]: row["events"] for row in rows if row["item_id"] in unheard}
    share = sum(silent.values()) / pc.sum(table["events"]).as_py()
    if len(silent) > A_FEW and share > MOST_DEMAND_LOST:
        yield f"All events of {_some(silent)} have vanished; they were {share:.0%} of the last accepted export's."


def _respelled(old: Catalogue, new: Catalogue) -> Iterator[str]:
    """An old spelling that the events still use lives on as an alias, so the IDs of answers are compared first."""
    for ids_of in _answered_ids, _understood_ids:
        then = ids_of(old)
        now = ids_of(new)
        added = {_plain_id(item): item for item in now if item not in then}
        gone = ((row, item) for item, row in then.items() if item not in now)
        pairs = {row: (item, added[_plain_id(item)]) for row, item in gone if _plain_id(item) in added}
        if len(pairs) > max(1, MOST_RESPELLED * old.offered.sum()):
            before, after = pairs[min(pairs)]
            yield f"The IDs of {len(pairs):,} products are spelled differently: {before} has become {after}."
            return


def _answered_ids(catalogue: Catalogue) -> dict[str, int]:
    """Those of the offered products, each with its row."""
    return {catalogue.shown_ids[row]: row for row in np.flatnonzero(catalogue.offered).tolist()}


def _understood_ids(catalogue: Catalogue) -> dict[str, int]:
    """Likewise, with all aliases."""
    ids, rows = catalogue.every_id
    offered = catalogue.offered[rows]
    return dict(zip(ids.filter(offered).to_pylist(), rows[offered].tolist(), strict=True))


def _collapsed(parts: dict[str, Products], now: Products) -> Iterator[str]:
    """Variants may merge. A wrong `group` column, or one text for all, merges products that are not."""
    total = sum(map(len, parts.values()))

    def are_variants(item: str, products: Products) -> bool:
        text = now[item].text
        if len(products) <= A_FEW or (item in products and products[item].text in (None, text)):  # their parent
            return True
        unlike = sum(not _share_words(one.text, text) for one in products.values() if one.text and text)
        return len(products) <= min(MOST_VARIANTS, MOST_VARIANTS_OF_RANGE * total) and 2 * unlike <= len(products)

    sizes = {item: len(found) for item, found in parts.items() if item in now and not are_variants(item, found)}
    if sum(sizes.values()) > MOST_COLLAPSED * total:
        yield (
            f"Of {total:,} products, {sum(sizes.values()):,} have become {_some(sizes)}, "
            "as when `group` or `text` in `items` names a wrong column."
        )


def _merged(item: str, variants: Products) -> Product:
    """In stock if any is. Each detail is the parent's, or else that of the first variant that has it."""
    products = [variants[one] for one in sorted(variants, key=item.__ne__)]
    if len(products) == 1:
        return products[0]
    details = {name: value for one in reversed(products) for name, value in vars(one).items() if value is not None}
    return replace(replace(products[0], **details), in_stock=any(one.in_stock for one in products))


def _lost_products(then: Products, now: Products, demand: dict[str, float], *, pinned: bool) -> Iterator[str]:
    """Products that shoppers still choose, and that nothing replaces. Once nobody chooses them, they may go."""
    were = [item for item, product in then.items() if product.in_stock]
    withdrawn = [item for item in were if item not in now]
    sold_out = [item for item in were if item in now and not now[item].in_stock]
    # The same texts under new IDs replace nothing, though a season may well bring some of its names back.
    uses = Counter(product.text for product in then.values())
    moved = {then[item].text for item in withdrawn if uses[then[item].text] == 1} - {None}
    moved &= {product.text for item, product in now.items() if item not in then}
    if 2 * len(moved) <= len(withdrawn):
        moved = set()
    joined = sum(
        product.in_stock and (not then[item].in_stock if item in then else product.text not in moved)
        for item, product in now.items()
    )
    for items, what, replaced, limits in (
        (withdrawn, "are no longer in the catalogue", joined, WITHDRAWN),
        (sold_out, "are out of stock", joined, SOLD_OUT),
        (withdrawn + sold_out, "are no longer offered", 0, [AFTER_ROLLBACK if pinned else REPLACED]),
    ):
        net = len(items) - replaced
        share = sum(demand.get(item, 0) for item in items)
        if net > min(A_FEW, len(were) - 1) and any(
            net > limit.of_range * len(were) and share * net / len(items) > limit.of_demand for limit in limits
        ):
            yield f"Of {len(were):,} on offer, {_some(items)} {what}, though they have {share:.0%} of the demand."
            return


def _lost_details(data: Dataset, then: Products, now: Products) -> Iterator[str]:
    """Among the products in both. Texts and photos count once each, so that a placeholder is none."""
    both = [item for item in then if item in now]
    read = {"text": data.features.text != OFF, "photo": data.features.image != OFF, "category": True, "price": True}
    for name in filter(read.get, read):
        values = ([attrgetter(name)(products[item]) for item in both] for products in (then, now))
        distinct = name in ("text", "photo")
        before, after = (len({*one} - {None}) if distinct else len(one) - one.count(None) for one in values)
        if before - after > max(A_FEW, MOST_COVERAGE_LOST * len(both)):
            own = " of their own" * distinct
            yield f"Of {len(both):,} products, {after:,} have a {name}{own}, where {before:,} had one."
            return
    if not read["text"]:
        return
    pairs = ((then[item].text, now[item].text) for item in both)
    texts = list(islice(((old, new) for old, new in pairs if old and new), SAMPLED_TEXTS))
    rewritten = [pair for pair in texts if not _share_words(*pair)]
    if len(rewritten) > max(A_FEW, MOST_REWRITTEN * len(texts)):
        old, new = rewritten[0]
        yield f'Most products have quite another text, as from a wrong column: "{old}" has become "{new}".'


def _share_words(old: str, new: str) -> bool:
    words = [set(re.findall(r"\w+", text.casefold())) for text in (old, new)]
    return 2 * len(set.intersection(*words)) >= min(map(len, words))


def _plain_id(item: str) -> str:
    """Without what a spreadsheet or another export would change."""
    return re.sub(r"\.0+$|[\W_]|(?<!\d)0+(?=\d)", "", item).casefold()


def _some(items: Collection[str]) -> str:
    return f"{len(items):,} products (such as {', '.join(islice(items, 3))})"


def _span(days: Days) -> str:
    first, last = (date(1970, 1, 1) + timedelta(day) for day in (min(days), max(days)))
    return f"{sum(days.values()):,} from {first} to {last}"
