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


class ModelRecord(TestedRecord):
    """Keys that are optional here are those that a model of release 0.1.0 lacks."""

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

    @classmethod
    def of(cls, folder: Path) -> Self:
        return cls.model_validate(describe(folder)["record"])


class Evaluation(BaseModel):
    """What the step `evaluation` leaves."""

    models: dict[str, ModelRecord]  # best first
