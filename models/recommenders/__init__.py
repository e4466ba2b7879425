"""One file for each recommender."""

from pkgutil import resolve_name
from typing import Any

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.errors import ModelError
from windowshop.models.recommenders.base import Recommender
from windowshop.models.settings import ModelSettings


def create(settings: ModelSettings, catalogue: Catalogue, *, repeats: bool, seed: int = 0) -> Recommender[Any]:
    """An untrained recommender. Only its own module is imported, so the counting ones load without torch."""
    path = settings.implementation
    kind = resolve_name(__name__ + path if path.startswith(".") else path)
    model: Recommender[Any] = kind(settings, catalogue, repeats=repeats, seed=seed)
    return model


def plugin_settings(path: str) -> type[ModelSettings]:
    """The settings of a user's own recommender, named as `module:Class`."""
    try:
        model = resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ModelError(f"The model class '{path}' could not be imported ({error}).") from error
    if not (isinstance(model, type) and issubclass(model, Recommender)):
        raise ModelError(f"'{path}' is not a subclass of Recommender. Write module:Class.")
    return type(model.Settings.__name__, (model.Settings,), {"implementation": path, "__module__": model.__module__})
