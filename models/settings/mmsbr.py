"""MMSBR's settings and variants."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from windowshop.models.settings.base import Attending, NeuralSettings


class MmsbrSettings(Attending):
    implementation = ".mmsbr:Mmsbr"
    reads_content = True
    pseudo_images_for = ("with_photo",)
    needs = ("text", "image", "price")
    search = NeuralSettings.search | {"layers": (1, 3), "contrast_weight": (0.01, 0.1), "dropout": (0.1, 0.3)}

    width: PositiveInt = 64  # d
    features: PositiveInt = 4  # C
    pivots: PositiveInt = 4  # T
    layers: PositiveInt = 3  # R
    contrast_weight: float = Field(default=0.01, ge=0)  # λ
    contrast: Literal["pseudo", "direct"] = "pseudo"  # "direct" is MMSBR-pse: an item's photo against its text
    fusion: Literal["pivot", "mlp"] = "pivot"  # "mlp" is MMSBR_mlp
    price: Literal["gaussian", "point"] = "gaussian"  # "point" is MMSBR_de
    item_offsets: bool = True  # learned offsets on the pivot and the score of each item seen in training
    shortcut: bool = True  # add the fusion's inputs to its output
    new_item_rate: float = Field(default=0.1, ge=0, lt=1)  # the share of items that a training step treats as cold
    dropout: float = Field(default=0.1, ge=0, lt=1)
    scale: PositiveFloat = 12.0  # of the cosine between a session and an item

    @model_validator(mode="before")
    @classmethod
    def _refuse_removed_key(cls, given: Any) -> Any:
        if isinstance(given, dict) and "reuse_steps" in given:
            raise ValueError("`reuse_steps` is gone, and MMSBR always trains as `reuse_steps = 0` did. Delete the line")
        return given
