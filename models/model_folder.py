"""A saved model's files: its description, the checksum of each, and which folder a pointer leads to."""

import hashlib
import json
import logging
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from windowshop.models.errors import DamagedModelError, ModelError
from windowshop.models.histories import HISTORIES, verify_histories
from windowshop.models.migrations import FORMAT_VERSION, has_checksums
from windowshop.models.settings import SETTINGS

DESCRIPTION = "model.json"
FILES = DESCRIPTION, "items.parquet", "weights.safetensors"
SERVED_FILES = *FILES, HISTORIES
POINTER = "current.json"
# Never "delete it": that would cost the history, and with it a rollback.
ADVICE = "Name a folder that a run made below store/models. `windowshop run` restores or replaces a damaged one."

log = logging.getLogger(__name__)


class _Pointer(BaseModel):
    folder: str
    fallbacks: list[str] = []  # accepted models to use if that one is damaged, the latest first


def write_description(folder: Path, description: dict[str, Any]) -> None:
    """Call it last: it holds the checksum of every other file in the folder but the histories, and its own."""
    files = sorted(file for file in folder.iterdir() if file.name not in (DESCRIPTION, HISTORIES) and file.is_file())
    checksums = {file.name: _file_checksum(file) for file in files}
    (folder / DESCRIPTION).write_text(_sealed(description | {"checksums": checksums}), encoding="utf-8")


def without_checksums(folder: Path, names: Collection[str]) -> str:
    """The text of a description under which those files may change."""
    description = read_description(folder)
    if "checksums" not in description:
        return json.dumps(description, indent=1)
    checksums = {name: checksum for name, checksum in description["checksums"].items() if name not in names}
    return _sealed(description | {"checksums": checksums})


def read_description(folder: Path) -> dict[str, Any]:
    """As it was saved. The other files are not looked at."""
    try:
        description: dict[str, Any] = json.loads((folder / DESCRIPTION).read_bytes())
        if description["windowshop_format"] > FORMAT_VERSION:
            raise ModelError(f"{folder} was saved by a newer Windowshop. Upgrade to open it.")
        if has_checksums(description) and description.pop("checksum") != _checksum(description):
            raise ValueError(f"{DESCRIPTION} does not match its checksum")
        if not (description["model"] in SETTINGS or "class" in description):
            raise ModelError(f"{folder} was saved by a newer Windowshop. Upgrade to open it.")
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError) as error:
        raise damaged(folder, error) from error
    return description


def verify(folder: Path, *, complete: bool = False) -> dict[str, Any]:
    """The description, provided that every file is as it was saved. A copy may lack those that only a run needs."""
    description = read_description(folder)
    checksums = description.get("checksums", {})
    for name in {*FILES, *(name for name in checksums if complete or (folder / name).exists())}:
        if not ((folder / name).is_file() and (folder / name).stat().st_size):
            raise damaged(folder, f"{name} is missing or empty")
        if name in checksums and _file_checksum(folder / name) != checksums[name]:
            raise damaged(folder, f"{name} does not match its checksum")
    verify_histories(folder)
    return description


def is_whole(folder: Path, *, complete: bool = True) -> bool:
    try:
        verify(folder, complete=complete)
    except DamagedModelError:
        return False
    return True


def is_of_format_1(folder: Path) -> bool:
    """Whether release 0.3.0 or an earlier one saved it."""
    try:
        return "checksums" not in read_description(folder)
    except DamagedModelError:
        return False


def resolve(path: Path) -> Path:
    """`path` if it is a model's folder; or else the model that it points at, or the last whole one before that."""
    if not (path / POINTER).exists():
        return path
    try:
        pointer = _Pointer.model_validate_json((path / POINTER).read_bytes())
    except ValueError as error:
        raise ModelError(f"{path / POINTER} is damaged. `windowshop status` says how to restore it.") from error
    wanted = path / pointer.folder
    accepted = [wanted, *(path / name for name in pointer.fallbacks)]
    whole = next((folder for folder in accepted if is_whole(folder, complete=False)), wanted)
    if whole != wanted:
        log.warning("%s is damaged, so %s is used, which was accepted before it.", wanted, whole)
    return whole


def damaged(folder: Path, cause: object) -> DamagedModelError:
    return DamagedModelError(f"{folder} is not a whole saved model ({cause}). {ADVICE}")


def _sealed(description: dict[str, Any]) -> str:
    return json.dumps(description | {"checksum": _checksum(json.loads(json.dumps(description)))}, indent=1)


def _checksum(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _file_checksum(file: Path) -> str:
    stat = file.stat()
    return _hashed(file, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=1024)
def _hashed(file: Path, stamp: object) -> str:
    """A run asks after one model many times. Any write changes the `stamp`."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
