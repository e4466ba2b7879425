"""What the steps report about their outputs, for later steps and for people. The sources' own are in `storage`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class _Stored(BaseModel):
    """In the store, the words of a key are parted by spaces."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=lambda name: name.replace("_", " "),
        validate_by_name=True,
        serialize_by_alias=True,
    )


class PseudoImagesMetadata(_Stored):
    seconds: float | None
    waiting: int = 0  # items whose picture is left for a later run


class LabelsMetadata(_Stored):
    named_categories: int


class VectorsMetadata(_Stored):
    encoder: str
    items: int
    with_a_vector: int
    distinct_inputs: int
    cache: str | None = None  # the name of the embedding cache's folder
    seconds: float | None = None  # to compute them, in whichever runs; None if that is not known


class RidgeMetadata(_Stored):
    items: int  # that it was fitted on
    seconds: float


class WeightsMetadata(_Stored):
    hash: str


class Drift(_Stored):
    """How well a frozen PCA suits the vectors that a refit would learn from."""

    kept: float  # the share of their variance
    refit: bool
    finding: str


class FeaturesMetadata(_Stored):
    items: int
    notes: list[str]
    changes: list[str]  # why the models must be trained again, where the catalogue is the cause
    coverage: dict[str, float]  # the share of items with each modality, a price and a category
    drift: dict[str, Drift]  # by modality
    encoders: dict[str, str]  # likewise
    price_levels: int
    pca: str  # its version
    # The rest are hashes.
    pca_file: str
    split: str  # in terms of item rows
    sessions: str  # in terms of item IDs
    snapshot: str
    catalogue: str


class Written(_Stored):
    file: str
    rows: int
    changed_cells: int  # of a CSV file, which a spreadsheet would have run as formulas

    def __str__(self) -> str:
        said = f"Wrote {self.rows:,} rows to {self.file}."
        if self.changed_cells:
            said += (
                f" Cells that a spreadsheet would run as a formula ({self.changed_cells:,}) have an apostrophe before"
                " it. Parquet keeps every ID as it is."
            )
        return said


class ExportMetadata(_Stored):
    files: list[Written]


class ReportVerdict(_Stored):
    """Which model to use, and how sure that is."""

    model: str
    level: Literal["thin", "alone", "disputed", "close", "clear"]
    badge: str
    reason: str
