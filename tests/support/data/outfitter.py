"""A small clothes shop with typed events and returning customers, built in memory."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from windowshop.models import load
from windowshop.models.data.catalogue import Catalogue, Vectors
from windowshop.models.data.sessions import Sessions
from windowshop.models.data.timeline import DAY, TYPES, Timeline
from windowshop.models.histories import customer_key, write_histories
from windowshop.models.placements import Sales
from windowshop.models.recommenders import create
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import SknnSettings

SALT = "salt"
START = 1_700_000_000
KINDS = "tee", "jeans", "sock"
IDS = [f"{kind}{number}" for kind in KINDS for number in range(5)]  # sock3 is sold out, and sock4 is not offered
BUYABLE = IDS[:-2]


def catalogue():
    """Like texts go with like kinds. Even numbers are Acme's, and the price rises with the number."""
    kinds, numbers = np.divmod(np.arange(len(IDS)), 5)
    listing = {
        "category_name": [KINDS[kind] for kind in kinds],
        "price": 10.0 * (1 + numbers),
        "in_stock": [item != "sock3" for item in IDS],
        "aliases": [[item.upper()] for item in IDS],
        "attributes": [[{"name": "Brand", "value": ("Acme", "Fjell")[number % 2]}] for number in numbers],
    }
    vectors = {"text": Vectors(np.eye(3, dtype=np.float32)[kinds], np.ones(len(IDS), dtype=bool))}
    columns = {name: pa.chunked_array([values]) for name, values in listing.items()}
    return Catalogue(IDS, numbers + 1, kinds + 1, np.array(IDS) != "sock4", vectors, columns)


def sessions_of(visits, ids=IDS):
    """Each visit is (user or None, day, "tee0 tee1:purchase"), where an event without a type is a view."""
    rows, lists = [], []
    for visit, (user, day, text) in enumerate(visits):
        events = [[*event.split(":"), "view"][:2] for event in text.split()]
        firsts = {}
        for step, (item, kind) in enumerate(events):
            firsts.setdefault(ids.index(item), len(rows))
            key = 0 if user is None else customer_key(SALT, user)
            rows.append((visit, key, ids.index(item), TYPES.index(kind), int((START + day * DAY + step) * 1e6)))
        if len(firsts) > 1:
            lists.append({"items": list(firsts), "places": list(firsts.values()), "first_target": 1})
    events = pa.table(list(map(list, zip(*rows, strict=True))), ["visit", "customer", "item", "type", "time"])
    table = pa.Table.from_pylist(lists)
    return Sessions.from_arrow(table, Timeline.from_arrow(events, table))


def visits():
    """Tees sold in the first weeks, and jeans1 sells now. tee0 is compared with tee3, and bought with sock0."""
    found = [(None, day / 2, "tee3 tee0 tee0:purchase tee1:purchase tee2:purchase") for day in range(8)]
    found += [(None, 4 + day / 2, "tee3 tee0 tee0:purchase tee1:purchase sock0:purchase") for day in range(40)]
    found += [("17850", 24, "jeans4:purchase sock2:purchase"), ("17850", 25, "sock2:purchase")]
    found += [("ann", 25, "tee4 sock1:purchase")]
    return found + [(None, 26 + day / 4, f"jeans1 jeans{(0, 2, 3)[day % 3]}") for day in range(30)]


def saved_in(folder, items=None, settings=None, repeats=False, name="sknn", later=(), **fields):
    items = items or catalogue()
    sessions = sessions_of([*visits(), *later])
    settings = settings or SknnSettings()
    model = create(settings, items, repeats=repeats)
    model.fit(sessions)
    model.catalogue = items  # a counting model would drop the texts
    folder.mkdir(parents=True, exist_ok=True)
    write_histories(folder, sessions.timeline, SALT)
    saved = SavedModel(name, model, sessions.counts(len(IDS)), {}, Sales.of(sessions, len(IDS)))
    replace(saved, **fields).save(folder)
    loaded = load(folder)
    loaded.recommender.catalogue = items
    return loaded
