"""The mathematics: encoders, recommenders, one trainer, one evaluator and the saved model."""

import gc
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from windowshop.models.saved_model import SavedModel


def load(folder: str | PathLike[str]) -> "SavedModel":
    """Open a saved model's folder, or `store/models/DATASET` for the model that is published there."""
    # Importing torch makes several hundred thousand lasting objects, which the collector would search many times over.
    collecting = gc.isenabled()
    gc.disable()
    try:
        from windowshop.models.saved_model import SavedModel

        return SavedModel.load(folder)
    finally:
        if collecting:
            gc.enable()
