"""One file for each recommender."""

from pkgutil import resolve_name
from typing import Any

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.recommenders.base import Recommender
from windowshop.models.settings import ModelSettings


def create(settings: ModelSettings, catalogue: Catalogue, *, repeats: bool, seed: int = 0) -> Recommender[Any]:
    """An untrained recommender. Only its own module is imported, so the counting ones load without torch."""
    path = settings.implementation
    kind = resolve_name(__name__ + path if path.startswith(".") else path)
    model: Recommender[Any] = kind(settings, catalogue, repeats=repeats, seed=seed)
    return model
