"""Fit, select, test, refit and publish."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.bundle import SavedModel, describe, is_whole
from windowshop.models.evaluator import SELECTION_METRIC, accuracy, evaluate
from windowshop.models.recommenders import create
from windowshop.models.recommenders.base import Recommender
from windowshop.models.sessions import Sessions
from windowshop.pipelines.config import RELEASE, Dataset
from windowshop.pipelines.steps.features import read_catalogue
from windowshop.pipelines.steps.tables import keeps_repeats
from windowshop.storage.disk import digest, file_digest, read_table, write_json
from windowshop.storage.errors import DataError
from windowshop.storage.memo import recall
from windowshop.storage.registry import Registry
from windowshop.storage.sources.prepared import PreparedSource

# Enough to tell models apart, and a bound on the time that scoring the whole catalogue takes.
COMPARISON_EXAMPLES = 200_000


@dataclass(frozen=True)
class Trained:
    folder: Path
    reused: bool = True

    @property
    def record(self) -> dict[str, Any]:
        record: dict[str, Any] = describe(self.folder)["record"]
        return record


def train(data: Dataset, name: str) -> Trained:
    """Make the current version of a model, unless one was trained on the same data with the same settings."""
    registry, folder = Registry(data.layout.models), _versions(data)[name]
    reused = is_whole(folder)
    if not reused:
        model = _fit(data, name)
        with registry.adding(folder) as draft:
            model.save(draft)
    registry.make_current(folder)
    return Trained(folder, reused)


def is_trained(data: Dataset, name: str) -> bool:
    """Whether the model exists for features that were made after the present split."""
    features, split = data.layout.report("item_features"), data.layout.report("sessions")
    return features.exists() and features.stat().st_mtime >= split.stat().st_mtime and is_whole(_versions(data)[name])


def compare(data: Dataset) -> dict[str, Trained]:
    """The configured models, best on validation first. All must come from the present split."""
    trained = {name: Trained(folder) for name, folder in _versions(data).items()}
    if stale := [name for name, model in trained.items() if not is_whole(model.folder)]:
        raise DataError(f"Not trained on the present data and settings: {', '.join(stale)}. Materialise that first.")
    return dict(sorted(trained.items(), key=lambda pair: -pair[1].record["validation"][SELECTION_METRIC]))


def write_comparison(data: Dataset) -> dict[str, dict[str, Any]]:
    records = {name: model.record for name, model in compare(data).items()}
    write_json({"models": records}, data.layout.report("evaluation"))
    return records


def publish(data: Dataset) -> Path:
    best = next(iter(compare(data).values())).folder
    Registry(data.layout.models).publish(best, data.models)
    return best


def _versions(data: Dataset) -> dict[str, Path]:
    """The folder of each configured model, named by all that its training depends on."""
    split, features = recall(data.layout, "sessions")["hash"], file_digest(data.layout.table("item_features"))
    shared = RELEASE, data.run.seed, keeps_repeats(data), _tests_served_model(data), split, features
    registry = Registry(data.layout.models)
    return {
        name: registry.version(name, digest(shared, settings.model_dump())) for name, settings in data.models.items()
    }


def _tests_served_model(data: Dataset) -> bool:
    """A published test file is never trained on, so there the refitted model is the one tested."""
    return isinstance(data.source, PreparedSource)


def _fit(data: Dataset, name: str) -> SavedModel:
    table = read_table(data.layout.table("sessions"))
    settings = data.models[name]

    def sessions(*parts: str) -> Sessions:
        return Sessions.from_arrow(table.filter(pc.is_in(table["part"], pa.array(parts))))

    def untrained(*, current_prices: bool) -> Recommender[Any]:
        catalogue = read_catalogue(data, current_prices=current_prices)
        read = catalogue if settings.reads_content else catalogue.without_content()
        return create(settings, read, repeats=keeps_repeats(data), seed=data.run.seed)

    training_part, validation = sessions("train"), sessions("validation")
    selected = untrained(current_prices=False)
    started = time.perf_counter()
    training = selected.fit(training_part, validation)
    train_seconds = time.perf_counter() - started

    everything = sessions("train", "validation") if _tests_served_model(data) else Sessions.from_arrow(table)
    served = untrained(current_prices=not _tests_served_model(data))
    started = time.perf_counter()
    served.fit(everything, epochs=training.epochs)
    refit_seconds = time.perf_counter() - started

    tested, its_sessions = (served, everything) if _tests_served_model(data) else (selected, training_part)
    test = evaluate(tested, sessions("test").examples(), its_sessions.counts(len(served.catalogue)) > 0)
    split = recall(data.layout, "sessions")
    record = {
        "dataset": data.name,
        "protocol": split["protocol"],
        "split": split["hash"],
        "seed": data.run.seed,
        "test": test.metrics,
        "slices": test.slices,
        "validation": accuracy(selected, validation.examples().sample(COMPARISON_EXAMPLES, data.run.seed)),
        "train_seconds": train_seconds,
        "refit_seconds": refit_seconds,
    }
    return SavedModel(name, served, everything.counts(len(served.catalogue)), record | asdict(training))
