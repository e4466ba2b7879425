"""The settings of `blend`. Those that it shares with other neural models are its retriever's."""

from pydantic import Field, PositiveFloat, PositiveInt

from windowshop.models.settings.base import NeuralSettings


class BlendSettings(NeuralSettings):
    implementation = ".blend.model:Blend"
    code_version = 7
    reads_content = True
    pseudo_images_for = ("without_photo",)
    search = {"item_decay": (0.4, 0.8, 1.5), "dropout": (0.1, 0.2, 0.3), "scale": (10, 12, 16), "recency": (0, 2, 4)}

    width: PositiveInt = 128
    dropout: float = Field(default=0.2, ge=0, lt=1)
    scale: PositiveFloat = 12.0  # of the cosine between a session and an item
    negatives: int = Field(default=3072, ge=0)
    item_learning_rate: PositiveFloat = 0.015
    item_decay: float = Field(default=0.8, ge=0)
    recency: float | None = Field(default=None, ge=0, le=50)
    max_epochs: PositiveInt = 8
    patience: PositiveInt = 1

    shortlist: int = Field(default=100, ge=1, le=2000)  # how many candidates the ranker sees
    ranker_width: int = Field(default=128, ge=2)
    ranker_epochs: PositiveInt = 5
    ranker_examples: PositiveInt = 150_000  # at most
    new_item_rate: float = Field(default=0.1, ge=0, lt=1)  # the share of items that training treats as cold
    # The most that is added to the log-odds of a cold item that has text or a photo.
    new_item_boost: float = Field(default=1, ge=0)
