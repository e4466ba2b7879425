"""Each recommender's settings. Importing them does not import torch."""

from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

PAPER_SCHEDULE = {
    "batch_size": 100,
    "candidates": "catalogue",
    "learning_rate": 0.001,
    "item_learning_rate": 0.001,
    "item_decay": 0,
    "average_epochs": 0,
}


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    implementation: ClassVar[str]  # module:class, in `recommenders`
    reads_content: ClassVar[bool] = False  # does it need the items' text and image vectors?


class SPopSettings(ModelSettings):
    implementation = "spop:SPop"


class SknnSettings(ModelSettings):
    implementation = "sknn:Sknn"

    neighbours: PositiveInt = 500
    sessions_per_item: PositiveInt = 1000  # neighbours are sought among each item's newest sessions
    max_length: PositiveInt = 50


class NeuralSettings(ModelSettings):
    """What the one trainer needs to know."""

    batch_size: PositiveInt | None = None  # by default it follows the size of the data
    candidates: Literal["batch", "catalogue"] = "batch"  # the items in a step's softmax
    learning_rate: PositiveFloat = 0.003
    item_learning_rate: PositiveFloat = 0.03  # for tables with a row for each item, which a step seldom touches
    weight_decay: float = Field(default=0.01, ge=0)
    item_decay: float = Field(default=1.5, ge=0)  # over an epoch, an untouched row shrinks by e to this power
    average_epochs: float = Field(default=1.0, ge=0)  # the span of the running average of the weights
    max_epochs: PositiveInt = 12
    patience: PositiveInt = 2
    max_length: PositiveInt = 20  # the newest items of a session that the network reads

    @model_validator(mode="before")
    @classmethod
    def _expand_schedule(cls, given: Any) -> Any:
        """`schedule = "paper"` stands for the papers' literal training settings; other keys override it."""
        if isinstance(given, dict) and "schedule" in given:
            if given["schedule"] != "paper":
                raise ValueError('schedule can only be "paper"; leave it out for the default')
            return PAPER_SCHEDULE | {key: value for key, value in given.items() if key != "schedule"}
        return given


class MmsbrSettings(NeuralSettings):
    implementation = "mmsbr:Mmsbr"
    reads_content = True

    width: PositiveInt = 64  # d
    features: PositiveInt = 4  # C
    pivots: PositiveInt = 4  # T
    layers: PositiveInt = 3  # R
    heads: PositiveInt = 2
    contrast_weight: float = Field(default=0.01, ge=0)  # λ
    item_offsets: bool = True  # learned offsets on the pivot and the score of each item seen in training
    shortcut: bool = True  # add the fusion's inputs to its output
    new_item_rate: float = Field(default=0.1, ge=0, lt=1)  # the share of items that a step treats as never seen
    dropout: float = Field(default=0.1, ge=0, lt=1)
    scale: PositiveFloat = 12.0  # of the cosine between a session and an item

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


SETTINGS: dict[str, type[ModelSettings]] = {"mmsbr": MmsbrSettings, "sknn": SknnSettings, "spop": SPopSettings}
