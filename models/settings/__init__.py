"""Each recommender's settings. Importing them does not import torch."""

from windowshop.models.settings.base import ModelSettings, NeuralSettings
from windowshop.models.settings.baselines import BASELINES, SknnSettings, SPopSettings
from windowshop.models.settings.blend import BlendSettings
from windowshop.models.settings.mmsbr import MmsbrSettings

__all__ = ["BlendSettings", "MmsbrSettings", "ModelSettings", "NeuralSettings", "SPopSettings", "SknnSettings"]

SETTINGS: dict[str, type[ModelSettings]] = {"blend": BlendSettings, "mmsbr": MmsbrSettings, **BASELINES}
DEFAULT_MODELS = ("blend", "mmsbr", "sknn", "spop")
