"""What a saved model says of itself: how it scored, and where it comes from."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from windowshop.models.data.sessions import Objective
from windowshop.models.placements.evaluation import PlacementScore
from windowshop.models.saved_model import describe
from windowshop.models.trial import TestedRecord


class Headline(BaseModel):
    """A test figure with its 95% interval."""

    metric: str
    sessions: int
    value: float
    low: float
    high: float


class DataHashes(BaseModel):
    events: str
    products: str
    sessions: str
    snapshot: str
    catalogue: str


class Tested(BaseModel):
    """The fit that a record's figures come from. A published split has no times."""

    version: str
    trained_until: str | None  # the end of the training part
    start: str | None  # of the test part
    end: str | None


class CarriedOn(BaseModel):
    parent: str  # the version that it was carried on from
    new_sessions: int  # that it has learned beyond that one
    # These two have come since the full training.
    days: int
    sessions: int


class ModelRecord(TestedRecord):
    """Keys that are optional here are those that a model of release 0.1.0 lacks.

    A model that was carried on has learned the test part, so its figures and `split` are those of the `tested` fit.
    """

    dataset: str
    protocol: str
    split: str  # its hash
    objective: Objective = "next"  # what it was trained for, and what its figures are weighted by
    trial: str | None = None  # its key
    interval: Headline | None = None
    placements: list[PlacementScore] = Field(default_factory=list)  # on the test part
    until: str | None = None  # the time of the last session that it trained on
    config: dict[str, Any] | None = None  # as in `windowshop.toml`
    data: DataHashes | None = None
    encoders: dict[str, str] = Field(default_factory=dict)  # by modality
    pca: str | None = None  # its version
    code: str | None = None  # Windowshop's version
    tested: Tested | None = None
    carried_on: CarriedOn | None = None

    @property
    def figures_note(self) -> str:
        if not (tested := self.tested):
            return ""
        note = f"The figures come from the fit of {tested.version}"
        if tested.trained_until and tested.start and tested.end:
            note += f" on sessions up to {tested.trained_until[:10]},"
            note += f" tested on those from {tested.start[:10]} to {tested.end[:10]}"
        if self.carried_on and self.until:
            note += f". The model has since been carried on to {self.until[:10]}, and was not tested again"
        return f"{note}."

    @classmethod
    def of(cls, folder: Path) -> Self:
        return cls.model_validate(describe(folder)["record"])


class Evaluation(BaseModel):
    """What the step `evaluation` leaves."""

    models: dict[str, ModelRecord]  # best first
