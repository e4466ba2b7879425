"""What runs on a node of the cluster, around the functions that also run locally."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from windowshop import models, pipelines, storage
from windowshop.models.encoders.weights import Weights, content_hash
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import digest, file_digest


@dataclass(frozen=True)
class Site:
    """What a node must share with the run. It comes with every call, since nodes may join at any time."""

    address: str
    marker: Path  # a file that the step has just made in the store, so a copy of the store lacks it
    code: str
    weights: Weights | None

    def check(self) -> None:
        store = self.marker.parent
        if self.code != code_hash():
            raise DataError("It has another version of Windowshop. Install the same one on every node.")
        if not (self.marker.exists() and os.access(store, os.W_OK)):
            raise DataError(f"It cannot see {store}, or may not write there. Mount it at that path on every node.")
        if self.weights and not _has(self.weights):
            raise DataError(f"It lacks {self.weights.location}, or has other files there. Put it on shared storage.")


def on_node(site: Site, function: Callable[..., Any] | None = None, *arguments: Any) -> Any:
    site.check()
    return function(*arguments) if function else None


class Worker:
    """A process that lasts, and with it the encoders that its calls have loaded."""

    def run(self, *call: Any) -> Any:
        return on_node(*call)


@cache
def code_hash() -> str:
    """The version number would not do: it stays the same between two installs from git. This is in no cache key."""
    folders = [Path(package.__path__[0]) for package in (models, pipelines, storage)]
    return digest([file_digest(file) for folder in folders for file in sorted(folder.rglob("*.py"))])


@cache
def _has(weights: Weights) -> bool:
    """A name on the hub carries its commit; a folder could hold anything, and spoil the cache for good."""
    path = Path(weights.location)
    return not path.is_absolute() or content_hash(path) == weights.identity
