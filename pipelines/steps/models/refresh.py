"""Giving trained models the present catalogue, without training."""

import filecmp
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from windowshop.models.data.catalogue import Catalogue, Vectors, follow, grown
from windowshop.models.data.price_levels import Coding
from windowshop.models.errors import ModelError
from windowshop.models.saved_model import SavedModel, describe, is_whole
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features.item_features import current_features, price_levels, read_catalogue
from windowshop.pipelines.steps.features.pca import REAL, read_pcas
from windowshop.pipelines.steps.features.provenance import encoders
from windowshop.pipelines.steps.features.vectors import read_vectors
from windowshop.pipelines.steps.models import holdout
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table, write_table

# In a model's folder: what it needs to take in new items.
PCA = "pca.parquet"
CODING = "coding.parquet"


def refresh_served(data: Dataset) -> list[Path]:
    """Refresh the published model and each current one, and return their new folders. A damaged one is left."""
    registry = data.registry
    changed = []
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
    features = current_features(data)
    target = data.registry.version(folder.parent.name, folder.name, features.catalogue)
    if is_whole(target):
        return target
    if not all((folder / name).is_file() for name in (PCA, CODING)) or (saved := opened(folder)) is None:
        return None
    own = saved.recommender.catalogue
    shop = read_catalogue(data, current_prices=True)
    items = read_items(data)
    record = ModelRecord.model_validate(saved.record)
    coding = Coding.from_arrow(read_table(folder / CODING))
    shop = replace(
        shop,
        categories=coding.numbers(items["category"]),
        price_levels=price_levels(items, coding, "current_price"),
        vectors=shop.vectors if record.pca == features.pca else _own_vectors(data, own, record, folder),
    )
    if current_features(data) != features:  # a rollback does not wait for a run
        raise DataError("A run is changing the item features.")
    catalogue = follow(own, shop)
    model = saved.recommender.with_catalogue(catalogue)
    with data.registry.adding(target) as draft:
        for name in PCA, CODING, holdout.FILE:
            if (folder / name).exists():
                shutil.copy(folder / name, draft)
        replace(saved, recommender=model, counts=grown(saved.counts, len(catalogue))).save(draft)
        _link_unchanged(folder, draft)
    return target


def opened(folder: Path) -> SavedModel | None:
    """None for a damaged model. One of a newer release is an error, so that it is not trained over."""
    with suppress(OSError, ValueError, KeyError):
        describe(folder)
        try:
            return SavedModel.load(folder)
        except ModelError as error:
            # A full GPU or a refusal says nothing of the files, and must not let a model past the gate.
            if isinstance(error.__cause__, RuntimeError | PermissionError):
                raise ModelError(f"{folder} cannot be opened just now ({error.__cause__}).") from error
    return None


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
        if (old := folder / file.name).exists() and filecmp.cmp(old, file, shallow=False):
            with suppress(OSError):  # where there are no hard links, the copy stays
                (link := draft / "link").hardlink_to(old)
                link.replace(file)


def _what_changed(data: Dataset, old: Path, new: Path) -> str:
    before, after = (_offered(folder) if is_whole(folder) else set() for folder in (old, new))
    said = f"It has the present catalogue; products that joined: {len(after - before):,}, and left: "
    said += f"{len(before - after):,}."
    record = ModelRecord.of(new)
    present = current_features(data).encoders
    held = read_table(new / "items.parquet").column_names
    if stale := [name for name in REAL if name in held and record.encoders.get(name, "") != present.get(name)]:
        cause = "another encoder's" if present.keys() & stale else "no longer computed"
        said += f" Its {' and '.join(stale)} vectors are {cause}: they stay, and new products have none."
    return said


def _offered(folder: Path) -> set[str]:
    items = read_table(folder / "items.parquet", ["item_id", "offered"])
    return set(items["item_id"].filter(items["offered"]).to_pylist())
