"""The frozen PCAs: when one is kept, when it is fitted anew, and how well it still suits the catalogue."""

import hashlib
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from windowshop.models.data.catalogue import Vectors
from windowshop.models.encoders.pca import Pca
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.steps.metadata import Drift
from windowshop.storage.store.disk import read_table, write_table

REAL = "text", "image"  # a pseudo-modality goes through its real one's PCA
DRIFT = 0.05  # the fall in the share of the variance that it keeps
ENOUGH_ITEMS = 10  # for each dimension

_ARRAYS = [part.name for part in fields(Pca)]


@dataclass(frozen=True)
class Frozen:
    """A PCA, and what it was fitted on."""

    pca: Pca
    encoder: str | None = None
    dimensions: int = 0  # as configured; it has fewer if it had few items
    items: int = 0
    until: datetime | None = None  # the end of the training part
    refits: int = 0  # so that `refit` gives a new version even of the same vectors

    @property
    def identity(self) -> list[Any]:
        return [hashlib.sha256(self.pca.mean.tobytes() + self.pca.components.tobytes()).hexdigest(), self.refits]

    def has_drifted(self, kept: float) -> bool:
        return bool(kept < self.pca.explained.sum() - DRIFT)

    def is_outgrown(self, items: int) -> bool:
        return self.items < ENOUGH_ITEMS * self.dimensions and items >= 2 * self.items


def read_pcas(path: Path) -> dict[str, Frozen]:
    found = {}
    for row in read_table(path).to_pylist() if path.exists() else []:
        name = row.pop("modality")
        pca = Pca.from_row(row)
        found[name] = Frozen(pca, **row)
    return found


def write_pcas(pcas: dict[str, Frozen], path: Path) -> None:
    rows = [
        {"modality": name}
        | {part: getattr(frozen.pca, part).tolist() for part in _ARRAYS}
        | {key: value for key, value in vars(frozen).items() if key != "pca"}
        for name, frozen in pcas.items()
    ]
    write_table(pa.Table.from_pylist(rows), path)


def fit(data: Dataset, name: str, known: Vectors, encoder: str, refits: int) -> Frozen | None:
    """On the `known` vectors: those of the items in the catalogue or in the training part."""
    dimensions = data.features.dimensions_of(name)
    pca = Pca.fit(known.values, known.present, dimensions, whiten=name == "image" and data.features.joint)
    if pca is None:
        return None
    return Frozen(pca, encoder, dimensions, int(known.present.sum()), bounds(data)[0], refits)


def settle(
    data: Dataset, name: str, stored: Frozen | None, known: Vectors, items: int, encoder: str, *, retraining: bool
) -> tuple[Frozen | None, str]:
    """The PCA, and why, if it is not the `stored` one. Of the `items` with a vector it learns only from the `known`."""
    count = int(known.present.sum())
    if stored is None:
        return fit(data, name, known, encoder, 0), ""
    if (stored.encoder, stored.dimensions) != (encoder, data.features.dimensions_of(name)):
        cause = "the encoder or `dimensions` changed"
    elif retraining and stored.is_outgrown(count):
        cause = f"it had seen only {stored.items:,} items"
    elif retraining and count < items and not _precedes_test(data, stored):
        cause = "it may have seen items that only the test part holds now"
    else:
        return stored, ""
    return fit(data, name, known, encoder, stored.refits), cause


def drift(name: str, frozen: Frozen, known: Vectors) -> Drift:
    count = int(known.present.sum())
    kept = frozen.pca.variance_kept(known.values, known.present)
    finding = (
        f"The {name} PCA keeps {kept:.1%} of the variance of {count:,} items; it was fitted on "
        f"{frozen.items:,}, and kept {frozen.pca.explained.sum():.1%}."
    )
    return Drift(kept=kept, refit=frozen.has_drifted(kept) or frozen.is_outgrown(count), finding=finding)


def _precedes_test(data: Dataset, stored: Frozen) -> bool:
    test_start = bounds(data)[1]
    return stored.until is not None and test_start is not None and stored.until <= test_start


def bounds(data: Dataset) -> tuple[datetime | None, datetime | None]:
    """The end of the training part, and the start of the test part. A prepared split has no times."""
    table = read_table(data.layout.table("sessions"), ["part", "time"])
    train, test = (table["time"].filter(pc.equal(table["part"], part)) for part in ("train", "test"))
    return pc.max(train).as_py(), pc.min(test).as_py()
