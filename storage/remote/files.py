"""What a bucket and a database both offer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RemoteFile:
    version: str  # changes when the content does
    save: Callable[[Path], object]


Listing = dict[str, RemoteFile]  # by relative path
