"""What a node must share with the run: the code, the store and the weights."""

import os
from functools import cache
from pathlib import Path

from windowshop import models, storage
from windowshop.models.encoders.weights import Weights, content_hash
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import digest, file_digest


def check_node(code: str, marker: Path, weights: Weights) -> None:
    """Runs on the node. `marker` is a file just made in the store, so a copy of the store lacks it."""
    if code != code_hash():
        raise DataError("It has another version of Windowshop. Install the same one on every node.")
    if not (marker.exists() and os.access(marker.parent, os.W_OK)):
        raise DataError(f"It cannot see {marker.parent}, or may not write there. Mount it at that path on every node.")
    if not _has(weights):
        raise DataError(f"It lacks {weights.location}, or has other files there. Put it on shared storage.")


@cache
def code_hash() -> str:
    """The version number would not do: it stays the same between two installs from git. This is in no cache key."""
    folders = [Path(models.__path__[0]), Path(__file__).parents[1], Path(storage.__path__[0])]
    return digest([file_digest(file) for folder in folders for file in sorted(folder.rglob("*.py"))])


@cache
def _has(weights: Weights) -> bool:
    """A name on the hub carries its commit; a folder could hold anything, and spoil the cache for good."""
    path = Path(weights.location)
    return not path.is_absolute() or content_hash(path) == weights.identity
