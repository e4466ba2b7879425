"""One asset for each model, their comparison, and the model that is served."""

from collections.abc import Iterable

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.curves import curves
from windowshop.pipelines.orchestration.assets.spec import COMPUTED, Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps import checks
from windowshop.pipelines.steps.features.item_features import feature_facts
from windowshop.pipelines.steps.models import publishing, refresh, training
from windowshop.pipelines.steps.models.comparison import comparison_rows, percentages, slice_rows
from windowshop.storage.store.disk import digest


def refreshed_models(data: Dataset) -> Made:
    """The models that are served take in new, changed and withdrawn products, before any training starts."""
    folders = refresh.refresh_served(data)
    catalogue = feature_facts(data)["catalogue"]
    return Made(catalogue, {COMPUTED: len(folders), "models": ", ".join(folder.parent.name for folder in folders)})


def model(name: str) -> Asset:
    def train(data: Dataset) -> Made:
        """Trained with early stopping on validation, tested, then refitted on all data and saved."""
        if name not in data.models:
            return Made("unused", {"note": "This data set does not list the model."})
        trained = training.train(data, name)
        record = trained.record
        metadata = {f"test {metric} (%)": value for metric, value in percentages(record["test"]).items()} | {
            "train seconds": round(record["train_seconds"], 1),
            COMPUTED: int(not trained.reused),
            "test slices": table(slice_rows(record)),
            "folder": dg.MetadataValue.path(trained.folder),
        }
        if record["curve"]:
            metadata |= {"epochs": record["epochs"], "training curves": curves(record["curve"], record["epochs"])}
        return Made(trained.folder.name, metadata)

    return Asset(name, train, "python", ["sessions", "item_features", "refreshed_models"])


def evaluation(data: Dataset) -> Made:
    """The models side by side on the test part, best on validation first."""
    records = training.write_comparison(data)
    return Made(
        digest(records), {"best on validation": next(iter(records)), "comparison": table(comparison_rows(records))}
    )


def published_model(data: Dataset) -> Made:
    """What `windowshop recommend` serves. The best model on validation takes over if the gate lets it through."""
    publishing.decide(data)
    registry = data.registry
    folder, history = registry.current(), registry.history()
    metadata = {"model": folder.parent.name, "folder": dg.MetadataValue.path(folder), "pinned": history.pinned}
    if decision := history.decision:
        metadata["last decision"] = f"{decision.version}: {decision.action}. {decision.reason}"
        metadata["its figures"] = table(decision.comparisons)
    return Made(folder.name, metadata)


def assets(models: Iterable[str]) -> list[Asset]:
    names = list(models)
    return [
        Asset("refreshed_models", refreshed_models, "python", ["item_features"]),
        *map(model, names),
        Asset(
            "evaluation", evaluation, "python", names, [checks.BEST_ANSWERS, checks.BEATS_CHANCE, checks.ENOUGH_DATA]
        ),
        Asset("published_model", published_model, "python", ["evaluation"]),
    ]
