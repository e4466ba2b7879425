"""Giving trained models the present catalogue, without training."""

import filecmp
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from windowshop.models.data.catalogue import Catalogue, Vectors, grown
from windowshop.models.data.following import follow, rows_in
from windowshop.models.data.price_levels import Coding
from windowshop.models.errors import ModelError
from windowshop.models.saved_model import SavedModel, describe, is_whole
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import feature_facts, fit_coding, price_levels, read_catalogue
from windowshop.pipelines.steps.features.pca import REAL, read_pcas
from windowshop.pipelines.steps.features.provenance import encoders
from windowshop.pipelines.steps.features.vectors import read_vectors
from windowshop.pipelines.steps.ingest import read_items
from windowshop.pipelines.steps.models import holdout as novelty
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_table

PCA, CODING = "pca.parquet", "coding.parquet"  # in a model's folder: what it needs to take in new items


def refresh_served(data: Dataset) -> list[Path]:
    """Refresh the published model and each current one, and return their new folders. A damaged one is left."""
    registry, changed = data.registry, []
    with registry.lock():
        if (old := registry.published()) and (new := refreshed(data, old)) and new != old:
            registry.note("refreshed", new, _what_changed(data, old, new))
            changed.append(new)
        for old in registry.currents().values():
            if (new := refreshed(data, old)) and new != old:
                registry.make_current(new)
                changed.append(new)
    return list(dict.fromkeys(changed))


def refreshed(data: Dataset, folder: Path) -> Path | None:
    """The folder of the same version with the present catalogue; None if the model is damaged. Hold the lock."""
    registry, features = data.registry, feature_facts(data)
    target = registry.version(folder.parent.name, folder.name, features["catalogue"])
    if is_whole(target):
        return target
    if (saved := opened(folder)) is None:
        return None
    own, shop, items = saved.recommender.catalogue, read_catalogue(data, current_prices=True), read_items(data)
    with registry.adding(target) as draft:
        for name in PCA, CODING, novelty.FILE:
            if (folder / name).exists():
                shutil.copy(folder / name, draft)
        record = saved.record if "pca" in saved.record else saved.record | _adopt(data, own, shop, items, draft)
        coding = Coding.from_arrow(read_table(draft / CODING))
        shop = replace(
            shop,
            categories=coding.numbers(items["category"]),
            price_levels=price_levels(items, coding, "current_price"),
            vectors=shop.vectors if record["pca"] == features["pca"] else _own_vectors(data, own, record, draft),
        )
        if feature_facts(data) != features:  # a rollback does not wait for a run
            raise DataError("A run is changing the item features.")
        catalogue = follow(own, shop)
        model = saved.recommender.with_catalogue(catalogue)
        replace(saved, recommender=model, counts=grown(saved.counts, len(catalogue)), record=record).save(draft)
        _link_unchanged(folder, draft)
    return target


def opened(folder: Path) -> SavedModel | None:
    """None for a damaged model. One of a newer release is an error, so that it is not trained over."""
    with suppress(OSError, ValueError, KeyError):
        coded = "pca" not in describe(folder)["record"] or all((folder / name).is_file() for name in (PCA, CODING))
        try:
            return SavedModel.load(folder) if coded else None
        except ModelError as error:
            # A full GPU or a refusal says nothing of the files, and must not let a model past the gate.
            if isinstance(error.__cause__, RuntimeError | PermissionError):
                raise ModelError(f"{folder} cannot be opened just now ({error.__cause__}).") from error
    return None


def keep_coding(data: Dataset, coding: Coding, folder: Path) -> None:
    write_table(coding.to_arrow(), folder / CODING)
    shutil.copy(data.layout.table("pca"), folder / PCA)


def _own_vectors(data: Dataset, own: Catalogue, record: dict[str, Any], folder: Path) -> dict[str, Vectors]:
    """Through the model's own PCA, for the modalities that still come from its own encoders."""
    if not own.vectors:
        return {}
    pcas, present, found = read_pcas(folder / PCA), encoders(data), {}
    for name in own.vectors:
        same = name in present and present[name] == record["encoders"].get(name)
        if same and (vectors := read_vectors(data, f"{name}_vectors")):
            found[name] = pcas[name.removeprefix("pseudo_")].pca.reduce(vectors)
    return found


def _adopt(data: Dataset, own: Catalogue, shop: Catalogue, items: pa.Table, folder: Path) -> dict[str, Any]:
    """A model of the first release kept neither its coding nor its PCA, so both are told from its items."""
    rows = rows_in(shop, own.ids)
    ours, theirs = np.flatnonzero(rows >= 0), rows[rows >= 0]
    pairs = Counter(zip(own.categories[ours].tolist(), items["category"].take(theirs).to_pylist(), strict=True))
    names: list[str | None] = [None] * (own.categories.max() + 1)
    for (number, name), _ in pairs.most_common():
        if number and names[number] is None and name not in names:
            names[number] = name
    keep_coding(data, fit_coding(data, items, current_prices=True, names=names), folder)

    def agree(old: Vectors, new: Vectors | None) -> bool:
        if new is None or old.values.shape[1] != new.values.shape[1]:
            return False
        both = old.present[ours] & new.present[theirs]
        equal = np.isclose(old.values[ours], new.values[theirs], atol=1e-3).all(1)
        return bool(2 * (equal & both).sum() > both.sum())

    if all(agree(own.vectors[name], shop.vectors.get(name)) for name in REAL if name in own.vectors):
        return {key: feature_facts(data)[key] for key in ("pca", "encoders")}
    return {"pca": None, "encoders": {}}


def _link_unchanged(folder: Path, draft: Path) -> None:
    for file in list(draft.iterdir()):
        if (old := folder / file.name).exists() and filecmp.cmp(old, file, shallow=False):
            with suppress(OSError):  # where there are no hard links, the copy stays
                (link := draft / "link").hardlink_to(old)
                link.replace(file)


def _what_changed(data: Dataset, old: Path, new: Path) -> str:
    before, after = (_offered(folder) if is_whole(folder) else set() for folder in (old, new))
    said = f"It has the present catalogue; products that joined: {len(after - before):,}, and left: "
    said += f"{len(before - after):,}."
    record, present = describe(new)["record"], feature_facts(data)["encoders"]
    held = read_table(new / "items.parquet").column_names
    if stale := [name for name in REAL if name in held and record["encoders"].get(name, "") != present.get(name)]:
        cause = "another encoder's" if present.keys() & stale else "no longer computed"
        said += f" Its {' and '.join(stale)} vectors are {cause}: they stay, and new products have none."
    return said


def _offered(folder: Path) -> set[str]:
    items = read_table(folder / "items.parquet", ["item_id", "offered"])
    return set(items["item_id"].filter(items["offered"]).to_pylist())
