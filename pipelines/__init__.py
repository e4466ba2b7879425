"""The wiring: config, Dagster assets and the command line."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from windowshop.pipelines.notebook import train

__all__ = ["train"]


def __getattr__(name: str) -> object:
    """Every command imports this package, so `train` is loaded only when it is asked for."""
    if name != "train":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from windowshop.pipelines.notebook import train

    return train
