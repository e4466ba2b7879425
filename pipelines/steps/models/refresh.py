"""Giving trained models the present catalogue, without training."""

import filecmp
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from windowshop.models.data.catalogue import Catalogue, Vectors, grown
from windowshop.models.data.price_levels import Coding
from windowshop.models.data.succession import follow, renamed
from windowshop.models.errors import DamagedModelError
from windowshop.models.model_folder import is_whole
from windowshop.models.saved_model import SavedModel, describe
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features, price_levels, read_catalogue
from windowshop.pipelines.steps.features.labels import model_categories
from windowshop.pipelines.steps.features.pca import REAL, read_pcas
from windowshop.pipelines.steps.features.provenance import encoders
from windowshop.pipelines.steps.features.vectors import read_vectors
from windowshop.pipelines.steps.models.gate import export, holdout
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.store.disk import read_table, write_table
from windowshop.storage.store.registry import Registry

# In a model's folder: what it needs to take in new items.
PCA = "pca.parquet"
CODING = "coding.parquet"


def whole_live(registry: Registry) -> Path | None:
    """The published folder or, if that is damaged, the last whole one that was accepted before it."""
    return next(filter(is_whole, registry.accepted()), None)


def refreshed(data: Dataset, folder: Path) -> Path | None:
    """The folder of the same version with the present catalogue; None if the model is damaged. Hold the lock."""
    features = current_features(data)
    target = data.registry.version(folder.parent.name, folder.name, features.catalogue)
    if is_whole(target):
        return target
    if not all((folder / name).is_file() for name in (PCA, CODING)):
        return None
    try:
        saved = SavedModel.load(folder)
    except DamagedModelError:
        return None
    coding = read_coding(folder)
    catalogue = follow(saved.recommender.catalogue, shop_as_coded(data, folder, saved, coding), saved.counts)
    model = saved.recommender.with_catalogue(catalogue)
    with data.registry.adding(target) as draft:
        for name in PCA, CODING, *holdout.FILES, export.DAYS, export.ACTIVITY:
            if (folder / name).exists():
                shutil.copy(folder / name, draft)
        export.save_details(data, draft)
        counts = grown(saved.counts, len(catalogue))
        replace(saved, recommender=model, counts=counts, rules=data.run.rules).save(draft)
        _link_unchanged(folder, draft)
    return target


def shop_as_coded(data: Dataset, folder: Path, saved: SavedModel, coding: Coding) -> Catalogue:
    """The present catalogue, with the numbers of `coding` and the vectors that the model in `folder` reads."""
    shop = read_catalogue(data, current_prices=True)
    items = read_items(data, "category", "current_price", "price_level")
    record = ModelRecord.model_validate(saved.record)
    same_pca = record.pca == current_features(data).pca
    return replace(
        shop,
        categories=coding.numbers(model_categories(data)),
        price_levels=price_levels(items, coding, "current_price"),
        vectors=shop.vectors if same_pca else _own_vectors(data, saved.recommender.catalogue, record, folder),
    )


def read_coding(folder: Path) -> Coding:
    return Coding.from_arrow(read_table(folder / CODING))


def keep_coding(data: Dataset, coding: Coding, folder: Path) -> None:
    write_table(coding.to_arrow(), folder / CODING)
    shutil.copy(data.layout.table("pca"), folder / PCA)


def _own_vectors(data: Dataset, own: Catalogue, record: ModelRecord, folder: Path) -> dict[str, Vectors]:
    """Through the model's own PCA, for the modalities that still come from its own encoders."""
    if not own.vectors:
        return {}
    pcas = read_pcas(folder / PCA)
    present = encoders(data)
    found = {}
    for name in own.vectors:
        same = name in present and present[name] == record.encoders.get(name)
        if same and (vectors := read_vectors(data, f"{name}_vectors")):
            found[name] = pcas[name.removeprefix("pseudo_")].pca.reduce(vectors)
    return found


def _link_unchanged(folder: Path, draft: Path) -> None:
    for file in list(draft.iterdir()):
        old = folder / file.name
        if old.exists() and not old.samefile(file) and filecmp.cmp(old, file, shallow=False):
            with suppress(OSError):  # where there are no hard links, the copy stays
                (link := draft / "link").hardlink_to(old)
                link.replace(file)


def has_same_weights(one: Path, other: Path) -> bool:
    return filecmp.cmp(one / "weights.safetensors", other / "weights.safetensors", shallow=False)


def what_changed(data: Dataset, old: Path, new: Path) -> str:
    then, now = (export.model_listing(folder) for folder in (old, new))
    before = export.available(then, renamed(then, now))
    after = export.available(now)
    said = f"It has the present catalogue; products that joined: {len(after - before):,}, and left: "
    said += f"{len(before - after):,}."
    if describe(old).get("rules", {}) != describe(new).get("rules", {}):
        said += " Its rules have changed."
    record = ModelRecord.of(new)
    present = current_features(data).encoders
    held = read_table(new / "items.parquet").column_names
    if stale := [name for name in REAL if name in held and record.encoders.get(name, "") != present.get(name)]:
        cause = "another encoder's" if present.keys() & stale else "no longer computed"
        said += f" Its {' and '.join(stale)} vectors are {cause}: they stay, and new products have none."
    return said
