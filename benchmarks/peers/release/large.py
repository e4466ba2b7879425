"""A whole default fit of `blend` on a large generated shop, and the lists that a search of every item gives."""

import resource
import time
from pathlib import Path
from typing import Any

from scale import generate

from windowshop.models.placements.sales import Sales
from windowshop.models.recommenders import create
from windowshop.models.recommenders.blend.retrieval import index
from windowshop.models.saved_model import SavedModel
from windowshop.models.settings import BlendSettings
from windowshop.storage.store.disk import write_json

ASKED = 1000


def publish(project: str, items: int, events: int) -> dict[str, Any]:
    catalogue, sessions = generate(items, events)
    train = sessions[:-ASKED]
    asked = sessions[-ASKED:].examples().sample(ASKED, 0)
    started = time.perf_counter()
    model = create(BlendSettings(), catalogue, repeats=True)
    older = len(train) * 9 // 10
    training = model.fit(train[:older], train[older:])
    model = model.refitted(train, catalogue, training)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    fit = f"the fit took {time.perf_counter() - started:.0f} s and {peak:.1f} GB, and chose {training.epochs} epochs"
    models = Path(project, "store/models/large")
    SavedModel("blend", model, train.counts(items), {}, Sales.of(train, items)).save(models / "blend/only")
    write_json({"folder": "blend/only"}, models / "current.json")
    Path(project, "windowshop.toml").write_text("[datasets.large]\n")

    index.MAX_SCANNED = index.PROBED_ITEMS = 2 * items
    exact, _ = model.with_catalogue(catalogue).top(asked, 20)
    ids = catalogue.ids
    bounds = zip(asked.starts, asked.ends, strict=True)
    return {
        "fit": fit,
        "sessions": [[ids[item] for item in asked.items[start:end]] for start, end in bounds],
        "targets": [ids[item] for item in asked.targets],
        "exact": [[ids[item] for item in row] for row in exact],
    }
