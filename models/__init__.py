"""Encoders, recommenders, their training and evaluation, and the saved model."""

import gc
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from windowshop.models.saved_model import SavedModel


def load(folder: str | PathLike[str]) -> "SavedModel":
    """Open a saved model's folder, or `store/models/DATASET` for the model that is published there."""
    # Importing torch makes several hundred thousand lasting objects, which the collector would scan over and over.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from windowshop.models.saved_model import SavedModel

        return SavedModel.load(folder)
    finally:
        if was_enabled:
            gc.enable()
