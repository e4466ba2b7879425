"""Item features other than a data set's own, built beside them by the same steps, and what a catalogue offers."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from windowshop.models.settings import ModelSettings
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features import photos, vectors
from windowshop.pipelines.steps.features.item_features import FROZEN, build_item_features
from windowshop.pipelines.steps.graph import ITEM_FEATURES, LABELS
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.store.disk import replacing
from windowshop.storage.store.layout import Layout

SPLIT_TABLES = "events", "products", "listing", "gallery", "sessions", "items", "timeline"
FEATURE_STEPS: dict[str, Callable[[Dataset], object]] = {
    "images": photos.crawl_photos,
    "pseudo_images": photos.generate_pseudo_images,
    "text_vectors": vectors.text_vectors,
    "image_vectors": vectors.image_vectors,
    "pseudo_text_vectors": vectors.pseudo_text_vectors,
    "pseudo_image_vectors": vectors.pseudo_image_vectors,
    "item_features": build_item_features,
}
# The steps that a key of `features` has a bearing on.
AFFECTED = {"labels": ("pseudo_text_vectors", "item_features"), "price_levels": ("item_features",)}


@dataclass(frozen=True)
class SideLayout(Layout):
    """A folder in which `steps` are made anew. What comes before them is read from `base`."""

    base: Layout
    name: str
    steps: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return self.base.folder / "other_features" / self.name

    def table(self, name: str) -> Path:
        return self.base.table(name) if self._inherits(name) else super().table(name)

    def metadata(self, name: str) -> Path:
        return self.base.metadata(name) if self._inherits(name) else super().metadata(name)

    def _inherits(self, name: str) -> bool:
        step = "image_vectors" if name == LABELS.name else name  # the labels change only with those
        return step in (*SPLIT_TABLES, *FEATURE_STEPS) and step not in self.steps


def with_content(data: Dataset, name: str, settings: ModelSettings) -> Dataset:
    """With the text and image vectors that this model reads, also if none of the data set's own models does."""
    joined = replace(data, models=data.models | {name: settings})
    same = joined.features == data.features and photos.generated_for(joined) <= photos.generated_for(data)
    return data if same else _aside(joined, "content", tuple(FEATURE_STEPS))


def with_feature(data: Dataset, key: str, value: Any) -> Dataset:
    if getattr(data.features, key) == value:
        return data
    changed = data.with_run(features=data.run.features.model_copy(update={key: value}))
    return _aside(changed, f"{key}_{value}", AFFECTED[key])


def _aside(data: Dataset, name: str, steps: tuple[str, ...]) -> Dataset:
    return replace(data, layout=SideLayout(data.layout.project, data.name, data.layout, name, steps))


def build(data: Dataset) -> None:
    """Make the tables that lie aside. Those that they rest on must exist."""
    if not isinstance(layout := data.layout, SideLayout):
        return
    if len(layout.steps) < len(FEATURE_STEPS):  # so that the changed key is all that differs
        for name in FROZEN:
            with replacing(layout.table(name)) as temporary:
                shutil.copyfile(layout.base.table(name), temporary)
    for name in layout.steps:
        FEATURE_STEPS[name](data)


def inputs(data: Dataset) -> set[str]:
    """What at least one item has. `labels` and `amounts` are what pseudo-texts and price levels are made from here."""
    found = {name for name, share in ITEM_FEATURES.metadata(data.layout).coverage.items() if share}
    if found & {"pseudo_text", "pseudo_image"}:
        found.add("pseudo")
    if "pseudo_text" in found and not _has_matrices(data):
        found.add("labels")
    items = read_items(data, "price", "price_level")
    if len(items.filter(items["price_level"].is_null())["price"].drop_null()):
        found.add("amounts")
    return found


def expected_inputs(data: Dataset) -> set[str]:
    """Those of `with_content`, before it is built: as if every photo that is named will arrive."""
    items = read_items(data, "text", "image")
    ready_made = _has_matrices(data)
    given = {name for name in items.column_names if ready_made or items[name].null_count < len(items)}
    found = {name for name in given if getattr(data.run.features, name) != OFF}
    if found == {"text", "image"}:
        found |= {"pseudo"} if ready_made else {"pseudo", "labels"}
    return inputs(data) | found


def _has_matrices(data: Dataset) -> bool:
    return bool(data.source.feature_matrices(data.layout))
