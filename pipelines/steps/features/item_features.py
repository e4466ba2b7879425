"""The item features that models read: vectors reduced by the frozen PCA, a price level and a category."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import LISTING, MODALITIES, Catalogue, Vectors
from windowshop.models.data.price_levels import Coding
from windowshop.models.data.sessions import Floats, Indices
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.steps.features import pca, snapshot
from windowshop.pipelines.steps.features.labels import model_categories
from windowshop.pipelines.steps.features.loaded import release_encoders
from windowshop.pipelines.steps.features.photos import waiting_pseudo_images
from windowshop.pipelines.steps.features.provenance import encoders
from windowshop.pipelines.steps.features.ridge import forget_ridge
from windowshop.pipelines.steps.features.rules import check_rules
from windowshop.pipelines.steps.features.vectors import read_vectors
from windowshop.pipelines.steps.graph import ITEM_FEATURES, LABELS, SESSIONS
from windowshop.pipelines.steps.metadata import Drift, FeaturesMetadata
from windowshop.pipelines.steps.tables import read_by_item, read_items, read_shop_table, write_by_item
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError, digest, file_digest, read_table, set_aside, write_table
from windowshop.storage.store.step_cache import Cached

FROZEN = "pca", snapshot.TABLE  # the tables that are kept from earlier runs


def build_item_features(data: Dataset) -> Cached[FeaturesMetadata]:
    release_encoders()
    published = _published(data)
    hashes = {name: hashlib.sha256(found.values.tobytes()).hexdigest()[:32] for name, found in published.items()}
    optional = {name: data.layout.table(name) for name in ("listing", LABELS.name)}  # a shop's, and `joint`'s
    given = hashes | {name: file_digest(path) for name, path in optional.items() if path.exists()}
    return ITEM_FEATURES.run(data, lambda: _build(data, published, hashes), given=given)


def refit(data: Dataset) -> Cached[FeaturesMetadata] | None:
    """Fit the PCAs on the last run's vectors, if it made any. On the new version, every model is trained again."""
    path = data.layout.table("pca")
    stored = pca.read_pcas(path)
    used = encoders(data)
    fitted = {}
    for name in pca.REAL:
        real = read_vectors(data, f"{name}_vectors") if name in stored else None
        if real and (frozen := pca.fit(data, name, known_vectors(data, real), used[name], stored[name].refits + 1)):
            fitted[name] = frozen
    if not fitted:
        return None
    forget_ridge(data)
    pca.write_pcas(stored | fitted, path)
    return build_item_features(data)


def known_vectors(data: Dataset, vectors: Vectors) -> Vectors:
    """With only the items that are in the catalogue or in the training part marked as present."""
    return Vectors(vectors.values, vectors.present & read_items(data, "known")["known"].to_numpy())


def current_features(data: Dataset) -> FeaturesMetadata:
    """What `item_features` reported, provided that it was made for the present sessions and PCA."""
    features = ITEM_FEATURES.metadata(data.layout)
    if features.pca_file != file_digest(data.layout.table("pca")) or (
        features.split != SESSIONS.metadata(data.layout).hash and features.sessions != snapshot.sessions_key(data)
    ):
        raise DataError(f"`item_features` of '{data.name}' is out of date. Materialise it, or use `windowshop run`.")
    return features


def read_catalogue(data: Dataset, *, current_prices: bool) -> Catalogue:
    """With the prices known at the end of the training part, or, for a model that is served, the current ones.

    Likewise, only what a served model offers may depend on the sessions after the training part.
    """
    table = read_by_item(data, "item_features")
    if current_prices:
        table = table.drop_columns("price_level").rename_columns({"current_price_level": "price_level"})
    elif "shop_offered" in table.column_names:
        table = table.drop_columns("offered").rename_columns({"shop_offered": "offered"})
    return Catalogue.from_arrow(table)


def read_listing(path: Path) -> Catalogue:
    """The `item_features` table or a model's items as they are served, without the vectors."""
    return Catalogue.from_arrow(read_table(path, ["item_id", "price_level", "category", "offered", *LISTING]))


def fit_coding(
    data: Dataset, items: pa.Table, *, current_prices: bool, names: list[str | None] | None = None
) -> Coding:
    """That of `read_catalogue`, unless other category `names` are given."""
    names = names or [None, *pc.unique(items["category"]).drop_null().sort().to_pylist()]
    prices = items["current_price" if current_prices else "price"].to_numpy()
    known = items["known"].to_numpy() | current_prices
    return Coding.fit(names, items["category"], prices, known, data.features.price_levels)


def price_levels(items: pa.Table, coding: Coding, column: str) -> Indices:
    given = items["price_level"].fill_null(-1).to_numpy() + 1
    return np.where(given > 0, given, coding.price_levels(items[column].to_numpy(), coding.numbers(items["category"])))


def _build(data: Dataset, published: dict[str, Vectors], hashes: dict[str, str]) -> FeaturesMetadata:
    for path in map(data.layout.table, FROZEN):
        _set_aside_if_damaged(path)
    items = read_items(data)
    sessions = snapshot.sessions_key(data)
    listing = _listing(data, items)
    taken = snapshot.take(data, items, listing["offered"], sessions)
    retraining, changes = snapshot.outdated(data, taken)
    used = encoders(data)
    reduced = _reduced(data, used, retraining=retraining)
    if retraining:  # after the PCA, which a run that is killed in between must still settle as this one did
        write_table(taken, data.layout.table(snapshot.TABLE))
    vectors = reduced.vectors | published
    used = {name: f"the split's own matrix {hashes[name]}" if name in hashes else used[name] for name in vectors}

    coding = fit_coding(data, items, current_prices=False)
    categories = coding.numbers(model_categories(data))
    current_levels = price_levels(items, fit_coding(data, items, current_prices=True), "current_price")
    columns = {
        "price_level": price_levels(items, coding, "price"),
        "current_price_level": current_levels,
        "category": categories,
    }
    embeddings = {name: found.to_arrow() for name, found in vectors.items()}
    write_by_item(data, "item_features", columns | listing | embeddings)

    present = {name: found.present for name, found in vectors.items()}
    present |= {"price": current_levels > 0, "category": categories > 0}
    version = digest(reduced.identities, used)[:12]
    notes = [f"The split's own matrices give the {', '.join(published)} vectors."] if published else []
    if data.features.is_joint and (named := LABELS.metadata(data.layout).named_categories):
        notes.append(f"Products without a category ({named:,}) were given the one that their photo shows.")
    if waiting := waiting_pseudo_images(data):
        notes.append(f"Pseudo-images of {waiting:,} items are left for later runs, since `generate_minutes` ran out.")
    catalogue: list[object] = [version, file_digest(data.layout.table("item_features"))]
    if rules := data.run.rules:
        notes += check_rules(rules, read_listing(data.layout.table("item_features")))
        catalogue.append(rules.model_dump())
    return FeaturesMetadata(
        items=len(items),
        notes=notes,
        changes=changes + reduced.changes,
        coverage={name: float(np.mean(present.get(name, 0))) for name in (*MODALITIES, "price", "category")},
        drift=reduced.drift,
        encoders=used,
        price_levels=data.features.price_levels,
        pca=version,
        pca_file=file_digest(data.layout.table("pca")),
        split=SESSIONS.metadata(data.layout).hash,
        sessions=sessions,
        snapshot=file_digest(data.layout.table(snapshot.TABLE)),
        catalogue=digest(*catalogue),
    )


def _set_aside_if_damaged(path: Path) -> None:
    try:
        if path.exists():
            read_table(path)
    except DamagedError:
        set_aside(path)


@dataclass(frozen=True)
class _Reduced:
    """Each is by modality."""

    vectors: dict[str, Vectors] = field(default_factory=dict)
    identities: dict[str, object] = field(default_factory=dict)  # of the PCAs
    drift: dict[str, Drift] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)


def _reduced(data: Dataset, used: dict[str, str], *, retraining: bool) -> _Reduced:
    stored = pca.read_pcas(data.layout.table("pca"))
    reduced = _Reduced()
    for name in pca.REAL:
        if not (real := read_vectors(data, f"{name}_vectors")):
            continue
        known = known_vectors(data, real)
        items = int(real.present.sum())
        frozen, cause = pca.settle(data, name, stored.get(name), known, items, used[name], retraining=retraining)
        if not frozen:
            continue
        if cause:
            reduced.changes.append(f"The {name} PCA was fitted anew, since {cause}.")
        stored[name] = frozen
        reduced.identities[name] = frozen.identity
        reduced.vectors[name] = frozen.pca.reduce(real)
        reduced.drift[name] = pca.drift(name, frozen, known)
        del real, known  # one full-width matrix at a time
        if pseudo := read_vectors(data, f"pseudo_{name}_vectors"):
            reduced.vectors[f"pseudo_{name}"] = frozen.pca.reduce(pseudo)
        del pseudo
    pca.write_pcas(stored, data.layout.table("pca"))
    return reduced


def _published(data: Dataset) -> dict[str, Vectors]:
    """The matrices that come with a prepared split, which are reduced already."""

    def scaled(matrix: Floats) -> Vectors:
        return Vectors(matrix / (np.sqrt(np.square(matrix).sum(1).mean()) or 1), np.count_nonzero(matrix, axis=1) > 0)

    matrices = data.source.feature_matrices(data.layout)
    wanted = {"text": data.features.text != OFF, "image": data.features.image != OFF}
    return {name: scaled(matrix) for name, matrix in matrices.items() if wanted[name.removeprefix("pseudo_")]}


def _listing(data: Dataset, items: pa.Table) -> dict[str, Any]:
    """What the shop says of each item now. One that it does not list still counts in a session, but is not shown."""
    listing: dict[str, Any] = {"offered": np.ones(len(items), dtype=bool)}
    listing |= {"category_name": items["category"], "price": items["current_price"]}
    products = read_table(data.layout.table("products"))
    rows = pc.index_in(items["item_id"], products["item_id"])
    if data.source.has_shop_catalogue:
        listing["offered"] = products["listed"].take(rows)
    if "in_stock" in products.column_names:
        listing["in_stock"] = products["in_stock"].take(rows)
    if (shop := read_shop_table(data, "listing")) is not None:
        listing |= {name: shop[name] for name in shop.column_names if name not in ("item_id", "title")}
        if not data.source.has_shop_catalogue:  # nothing then says that an ID of one-line orders is a product
            listing["shop_offered"] = listing["offered"]
            listing["offered"] = pc.and_(listing["offered"], snapshot.in_sessions(data, len(items)))
    return listing
