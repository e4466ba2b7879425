"""One asset for each model, their comparison, and the model that is served."""

from collections.abc import Mapping

import dagster as dg

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.orchestration.assets.curves import curves
from windowshop.pipelines.orchestration.assets.spec import COMPUTED, Asset, Made
from windowshop.pipelines.orchestration.assets.views import table
from windowshop.pipelines.steps import checks, graph
from windowshop.pipelines.steps.features.item_features import current_features
from windowshop.pipelines.steps.gc import prune
from windowshop.pipelines.steps.models import publishing, training
from windowshop.pipelines.steps.models.plan import present_plan
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.models.summaries import comparison_rows, percentages, slice_rows
from windowshop.pipelines.steps.models.trials import stored_trial
from windowshop.storage.store.disk import digest, replacing
from windowshop.storage.store.history import Comparison


def refreshed_models(data: Dataset) -> Made:
    """The models that are served take in new, changed and withdrawn products, if the gate allows."""
    folders = publishing.refresh_served(data)
    catalogue = current_features(data).catalogue
    return Made(catalogue, {COMPUTED: len(folders), "models": ", ".join(folder.parent.name for folder in folders)})


def model(name: str, description: str = "") -> Asset:
    def train(data: Dataset) -> Made:
        if name not in data.models:
            return Made("unused", {"note": "This data set does not list the model."})
        trained = training.train(data, name)
        record = trained.record
        metadata = {f"test {metric} (%)": value for metric, value in percentages(record.test).items()} | {
            "train seconds": round(record.train_seconds, 1),
            COMPUTED: int(not trained.reused),
            "training": "It was not trained in this run." if trained.reused else present_plan(data).reason,
            "figures": record.figures_note,
            "test slices": table(slice_rows(record)),
            "folder": dg.MetadataValue.path(trained.folder),
        }
        if record.curve:
            metadata |= {"epochs": record.epochs, "training curves": _curves(data, record)}
        return Made(trained.folder.name, metadata)

    return Asset(graph.model_step(name), train, "python", description=description)


def evaluation(data: Dataset) -> Made:
    """The models side by side on the test part, best on validation first."""
    records = training.write_comparison(data)
    version = digest([record.model_dump() for record in records.values()])
    best = next(iter(records))
    comparison = table(comparison_rows(records))
    return Made(version, {"best on validation": best, "comparison": comparison, "figures": records[best].figures_note})


def published_model(data: Dataset) -> Made:
    """What `windowshop recommend` serves. The best model on validation takes over if the gate lets it through."""
    publishing.decide(data)
    prune(data)
    registry = data.registry
    folder = registry.current()
    history = registry.history()
    metadata = {"model": folder.parent.name, "folder": dg.MetadataValue.path(folder), "pinned": history.pinned}
    if decision := history.decision:
        metadata["last decision"] = f"{decision.version}: {decision.action}. {decision.reason}"
        metadata["its figures"] = table(list(map(_figures, decision.comparisons)))
    return Made(folder.name, metadata)


def assets(models: Mapping[str, str]) -> list[Asset]:
    """For models with their descriptions."""

    def unloaded(data: Dataset) -> list[Asset]:
        return [model(name) for name in data.models if name not in models]

    return [
        Asset(graph.REFRESHED_MODELS, refreshed_models, "python", [checks.EXPORT_IS_WHOLE]),
        *(model(name, description) for name, description in models.items()),
        Asset(graph.evaluation_step(models), evaluation, "python", checks.MODEL_CHECKS, unloaded=unloaded),
    ]


PUBLISHED = Asset(graph.PUBLISHED_MODEL, published_model, "python", [checks.WENT_LIVE])


def _figures(found: Comparison) -> dict[str, object]:
    return {
        "compared with": found.rival,
        "on": f"{found.sessions:,} {found.on} sessions",
        "metric": found.metric,
        "new model": f"{found.ours:.2%}",
        "other model": f"{found.theirs:.2%}",
        "lead, 95% interval": f"{100 * found.low:+.2f} to {100 * found.high:+.2f} points",
    }


def _curves(data: Dataset, record: ModelRecord) -> dg.MarkdownMetadataValue:
    """Kept beside the trial, so that a run which trains nothing does not load the charting library."""
    path = stored_trial(data, str(record.trial)).path.with_suffix(".md")
    if not path.exists():
        with replacing(path) as temporary:
            temporary.write_text(str(curves(record.curve, record.epochs or 0).value), encoding="utf-8")
    return dg.MetadataValue.md(path.read_text(encoding="utf-8"))
