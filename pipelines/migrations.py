"""Brings what earlier releases stored up to date, in place, so that no other module needs to know of it.

`migrate` is called before each step of a run, and other commands call the parts that they need. Each migration sees
for itself whether it is needed, and may be killed and run again. A saved model's own files are migrated as they load,
in `models/migrations.py`, since `windowshop.models.load` works without the pipeline.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from windowshop.models.data.catalogue import Catalogue, Vectors, rows_in
from windowshop.models.data.sessions import Indices
from windowshop.models.errors import ModelError
from windowshop.models.model_folder import is_of_format_1, is_whole
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.features import pca
from windowshop.pipelines.steps.features.item_features import (
    current_features,
    fit_coding,
    known_vectors,
    read_catalogue,
)
from windowshop.pipelines.steps.features.provenance import encoders
from windowshop.pipelines.steps.features.vectors import read_vectors
from windowshop.pipelines.steps.graph import IMAGES, RAW_FILES
from windowshop.pipelines.steps.inputs import source_files
from windowshop.pipelines.steps.models.gate.export import DAYS, count_days, day_numbers, write_days
from windowshop.pipelines.steps.models.gate.holdout import TRAINED
from windowshop.pipelines.steps.models.refresh import keep_coding
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError, digest, read_json, read_table, write_json
from windowshop.storage.store.history import Entry, version_of
from windowshop.storage.store.registry import POINTER, Registry


def migrate(data: Dataset) -> None:
    migrate_history(data.registry)
    migrate_last_run(data)
    _count_days(data.registry)
    # These two need current vectors and features. Until a run has made those, they wait.
    for migration in _name_the_pcas_encoders, _add_codings:
        with suppress(DataError, ModelError):
            migration(data)


def migrate_history(registry: Registry) -> None:
    if registry.published() and not registry.history().entries:
        with registry.lock():
            path = registry.folder / POINTER
            write_json({"history": [asdict(first_entry(registry))]} | read_json(path), path)


def first_entry(registry: Registry) -> Entry:
    """Release 0.1.0 kept no history, and only pointed at the published model."""
    folder = registry.current()
    return Entry(None, "published", version_of(folder), registry.name_of(folder), "It dates from before the history.")


def migrate_last_run(data: Dataset) -> None:
    """Up to 0.3.0 the last run's inputs were not kept by step, and 0.1.0 tells only when that run was."""
    path = data.layout.metadata("last_run")
    evaluation = data.layout.metadata("evaluation")
    if path.exists():
        try:
            then = read_json(path)
        except DamagedError:  # the next whole run writes it anew
            return
        if "steps" in then:
            return
        steps = {RAW_FILES.name: {"files": digest(then["files"])}, IMAGES.name: {"photos": digest(then["photos"])}}
    elif evaluation.exists() and _folders_of_0_1_0(data):
        files = data.source.watched_files(data.layout)
        changed = any(file.stat().st_ctime > evaluation.stat().st_mtime for file in files)
        steps = {RAW_FILES.name: {"files": "" if changed else digest(source_files(data))}}
    else:
        return
    steps[RAW_FILES.name]["code"] = ""  # so that the schedule starts a run
    write_json({"steps": steps}, path)


def _count_days(registry: Registry) -> None:
    """The export check needs the live model's sessions by day, which 0.2.0 and 0.3.0 noted only one by one."""
    live = registry.published()
    if live and (live / TRAINED).exists() and not (live / DAYS).exists() and is_of_format_1(live):
        write_days(count_days(day_numbers(read_table(live / TRAINED)["time"])), live)


def _name_the_pcas_encoders(data: Dataset) -> None:
    """A PCA of 0.1.0 names no encoder. It counts as the present one's if it suits the vectors; another's would not."""
    path = data.layout.table("pca")
    stored = pca.read_pcas(path)
    for name in [name for name, frozen in stored.items() if frozen.encoder is None]:
        if not (real := read_vectors(data, f"{name}_vectors")):
            continue
        frozen = stored[name]
        known = known_vectors(data, real)
        dimensions, width = frozen.pca.components.shape
        wanted = data.features.dimensions
        fits = width == real.values.shape[1] and dimensions <= wanted
        if fits and not frozen.has_drifted(frozen.pca.variance_kept(known.values, known.present)):
            items = dimensions + 1 if dimensions < min(wanted, width) else int(known.present.sum())
            until = pca.bounds(data)[0]
            stored[name] = replace(frozen, encoder=encoders(data)[name], dimensions=wanted, items=items, until=until)
            pca.write_pcas(stored, path)


def _add_codings(data: Dataset) -> None:
    """A model of 0.1.0 kept neither its category numbers nor its PCA, so both are told from its items."""
    for folder in _folders_of_0_1_0(data):
        path = folder / "model.json"
        if not is_whole(folder) or "pca" in (description := read_json(path))["record"]:
            continue
        features = current_features(data)
        own = Catalogue.from_arrow(read_table(folder / "items.parquet"))
        shop = read_catalogue(data, current_prices=True)
        items = read_items(data)
        rows = rows_in(shop, own.ids)
        ours = np.flatnonzero(rows >= 0)
        theirs = rows[ours]

        pairs = Counter(zip(own.categories[ours].tolist(), items["category"].take(theirs).to_pylist(), strict=True))
        names: list[str | None] = [None] * (own.categories.max() + 1)
        for (number, name), _ in pairs.most_common():
            if number and names[number] is None and name not in names:
                names[number] = name

        real = [name for name in pca.REAL if name in own.vectors]
        same_pca = all(_mostly_equal(own.vectors[name], ours, shop.vectors.get(name), theirs) for name in real)
        description["record"] |= {"pca": features.pca, "encoders": features.encoders} if same_pca else {"pca": None}
        with data.registry.lock():
            keep_coding(data, fit_coding(data, items, current_prices=True, names=names), folder)
            write_json(description, path)  # last, since it marks the migration as done


def _mostly_equal(old: Vectors, old_rows: Indices, new: Vectors | None, new_rows: Indices) -> bool:
    if new is None or old.values.shape[1] != new.values.shape[1]:
        return False
    both = old.present[old_rows] & new.present[new_rows]
    equal = np.isclose(old.values[old_rows], new.values[new_rows], atol=1e-3).all(1)
    return bool(2 * (equal & both).sum() > both.sum())


def _folders_of_0_1_0(data: Dataset) -> list[Path]:
    """Later ones have a catalogue's hash in their name."""
    return [folder for folder in data.registry.saved() if "-" not in folder.name]
