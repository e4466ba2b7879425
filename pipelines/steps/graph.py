"""Every step of the pipeline. The step cache, the Dagster assets, the sensor and the schedule all derive from these."""

from collections.abc import Iterable
from typing import get_args

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.exports import PLACEMENTS, Format
from windowshop.pipelines.steps.inputs import (
    feature_settings,
    forgotten_keys,
    last_refit,
    local_photos,
    pca_file,
    source_files,
)
from windowshop.pipelines.steps.metadata import (
    ExportMetadata,
    FeaturesMetadata,
    LabelsMetadata,
    PseudoImagesMetadata,
    ReportVerdict,
    VectorsMetadata,
)
from windowshop.pipelines.steps.step import CachedStep, Step
from windowshop.storage.sessions.summary import SplitReport
from windowshop.storage.sources.base import IngestReport

# Of the code that all models share: layers, trainer, evaluator and trial. A model's own is in its settings class.
TRAINING_CODE_VERSION = 1


def _vectors(
    modality: str, after: tuple[str, ...], *settings: str, code_version: int = 1
) -> CachedStep[VectorsMetadata]:
    name = f"{modality}_vectors"
    return CachedStep(
        name=name,
        code_version=code_version,
        after=after,
        inputs={"config": feature_settings(*settings)},
        writes=(name,),
        reports=VectorsMetadata,
    )


RAW_FILES = Step(name="raw_files", inputs={"files": source_files})
EVENTS = CachedStep(
    name="events",
    code_version=4,
    after=("raw_files",),
    inputs={"config": lambda data: (data.source.model_dump(), data.run.max_unmatched), "forgotten": forgotten_keys},
    writes=(
        "events",
        "products",
        "listing",
        "gallery",
        "rejected.csv",
        "private_urls.json",
        "published_sessions",
        "published_items",
    ),
    reports=IngestReport,
)
SESSIONS = CachedStep(
    name="sessions",
    code_version=4,
    after=("events",),
    inputs={"config": lambda data: (data.source.model_dump(), data.split.model_dump())},
    writes=("sessions", "items", "timeline", "rejected_sessions.csv", "ties.json"),
    reports=SplitReport,
)
ITEMS = Step(name="items", after=("sessions",))
IMAGES = Step(
    name="images",
    code_version=2,
    after=("items",),
    inputs={
        "photos": local_photos,
        "config": lambda data: (data.features.image, data.features.photos, data.run.crawl.model_dump()),
    },
)
PSEUDO_IMAGES = CachedStep(
    name="pseudo_images",
    after=("items", "images"),
    inputs={"config": lambda data: [data.features.pseudo_image, data.diffusion_options]},
    writes=("pseudo_images",),
    reports=PseudoImagesMetadata,
)
VECTORS = {
    "text": _vectors("text", ("items",), "text", "max_tokens", "pooling"),
    "image": _vectors("image", ("images",), "image", "joint"),
    "pseudo_text": _vectors("pseudo_text", ("image_vectors",), "text", "max_tokens", "pooling", "labels"),
    "pseudo_image": _vectors("pseudo_image", ("pseudo_images", "text_vectors", "image_vectors"), "pseudo_image"),
}
LABELS = CachedStep(  # a part of `pseudo_text_vectors`
    name="labels", reads=("image_vectors", "items"), writes=("labels",), reports=LabelsMetadata
)
_VECTOR_TABLES = tuple(step.name for step in VECTORS.values())
ITEM_FEATURES = CachedStep(
    name="item_features",
    after=_VECTOR_TABLES,
    inputs={"config": lambda data: (data.features.model_dump(), data.run.rules.model_dump())},
    reads=(*_VECTOR_TABLES, "products", "items", "sessions"),
    writes=("item_features", "pca", "snapshot"),
    reports=FeaturesMetadata,
)
REFRESHED_MODELS = Step(name="refreshed_models", after=("item_features",))
PUBLISHED_MODEL = Step(
    name="published_model",
    after=("evaluation",),
    inputs={"config": lambda data: data.run.model_dump(include={"keep_versions", "publish_to"})},
)
EXPORT_FOLDER = "exports"
EXPORT = CachedStep(
    name="export",
    after=("published_model",),
    inputs={"config": lambda data: data.run.exports.model_dump()},
    writes=tuple(f"{EXPORT_FOLDER}/{name}.{suffix}" for name in PLACEMENTS for suffix in get_args(Format)),
    reports=ExportMetadata,
)
REPORT = CachedStep(
    name="report",
    code_version=2,
    after=("published_model",),
    inputs={"config": lambda data: data.run.report_products},
    reads=("images",),
    writes=("report.html",),
    reports=ReportVerdict,
)


def model_step(name: str) -> Step:
    """It is skipped while the version that `plan.py` calls for is in the registry."""

    def config(data: Dataset) -> object:
        run = data.run
        return name in data.models and (
            data.models[name].model_dump(),
            run.seed,
            run.hide_items,
            run.objective,
            run.carry_on_days > 0,
        )

    def code(data: Dataset) -> object:
        return name in data.models and data.models[name].code_identity()

    return Step(
        name=name,
        code_version=TRAINING_CODE_VERSION,
        after=("sessions", "item_features", "refreshed_models"),
        inputs={"config": config, "code": code, "pca": lambda data: pca_file(data) + last_refit(data)},
    )


def evaluation_step(models: Iterable[str]) -> Step:
    return Step(name="evaluation", after=tuple(models), inputs={"config": lambda data: (*data.models, data.run.seeds)})


def steps_of(data: Dataset) -> list[Step]:
    """Those of a whole run, in an order in which they can run."""
    features = IMAGES, PSEUDO_IMAGES, *VECTORS.values(), ITEM_FEATURES
    models = REFRESHED_MODELS, *map(model_step, data.models), evaluation_step(data.models), PUBLISHED_MODEL
    return [RAW_FILES, EVENTS, SESSIONS, ITEMS, *features, *models, EXPORT, REPORT]
