"""A data set's trained models. Each is a folder that never changes; small files point at the current ones.

A version, `MODEL/KEY`, is one training. It has a folder, `MODEL/KEY-CATALOGUE`, for each catalogue that it has had.
The history lies in the file that points at the published folder, so that one rename changes both.
"""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import DamagedError, read_json, sync, write_json
from windowshop.storage.store.history import Action, Comparison, Entry, History, version_of
from windowshop.storage.store.locks import registry_lock

POINTER = "current.json"

COPY = "current.copy.json"  # of the data set's pointer, whose history nothing else could restore
FAULT = "fault.txt"  # in a server's copy of a bucket, for as long as that may be out of date
MOST_FALLBACKS = 10


def short_hash(catalogue: str) -> str:
    """As it stands in a folder's name."""
    return catalogue[:8]


class _Pointer(BaseModel):
    folder: str
    fallbacks: list[str] = []  # for `windowshop.models.load`, which does not read the history
    history: list[Entry] = []


@dataclass(frozen=True)
class Registry:
    folder: Path

    def version(self, model: str, fingerprint: str, catalogue: str = "") -> Path:
        return self.folder / model / "-".join(filter(None, [fingerprint[:16], short_hash(catalogue)]))

    def saved(self) -> list[Path]:
        """Every model folder on disk, whole or not."""
        return sorted(self.folder.glob("*/[!.]*/"))

    def folders(self, version: str) -> list[Path]:
        """Those of `version` that are on disk. The one that was served last comes first."""
        served = self.history().served
        places = {self.folder / entry.folder: place for place, entry in enumerate(served)}
        found = (folder for folder in self.folder.glob(f"{version}*") if version_of(folder) == version)
        return sorted(found, key=lambda folder: (places.get(folder, -1), folder), reverse=True)

    def lock(self) -> AbstractContextManager[None]:
        return registry_lock(self.folder)

    @contextmanager
    def adding(self, folder: Path) -> Iterator[Path]:
        """Yield an empty folder that becomes `folder` if the block succeeds."""
        draft = folder.with_name(f".{folder.name}.tmp")
        shutil.rmtree(draft, ignore_errors=True)  # what a killed run left
        draft.mkdir(parents=True)
        try:
            yield draft
            for path in *draft.iterdir(), draft:  # no pointer may outlast, in a power cut, what it points at
                sync(path)
            shutil.rmtree(folder, ignore_errors=True)  # a damaged one
            sync(draft.rename(folder).parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def make_current(self, folder: Path) -> None:
        write_json({"folder": folder.name}, folder.parent / POINTER)

    def name_of(self, folder: Path) -> str:
        return folder.relative_to(self.folder).as_posix()

    def history(self) -> History:
        return History(pointer.history if (pointer := self._pointer()) else [])

    def note(
        self,
        action: Action,
        folder: Path,
        reason: str,
        comparisons: Sequence[Comparison] = (),
        before: str | None = None,
    ) -> None:
        """Add to the history, and serve `folder` if that is what the `action` means."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        entry = Entry(now, action, version_of(folder), self.name_of(folder), reason, list(comparisons), before)
        history = self.history().then(entry)
        fallbacks = [name for name in history.fallbacks if (self.folder / name).exists()][:MOST_FALLBACKS]
        pointer = _Pointer(folder=history.served[-1].folder, fallbacks=fallbacks, history=history.entries)
        for name in POINTER, COPY:
            write_json(pointer.model_dump(), self.folder / name)

    def retire_all_but(self, compared: Collection[str]) -> None:
        """A model that was not `compared` knows older data, so it stops being current. Its versions stay."""
        for pointer in self.folder.glob(f"*/{POINTER}"):
            if pointer.parent.name not in compared:
                pointer.unlink()

    def kept(self, keep: int) -> set[Path]:
        """The folders that must survive a clean-up. So must the trial that each one's record names.

        They are the current ones, the live one, those that `keep - 1` rollbacks would reach, and those of as many
        versions that were rolled back from.
        """
        history = self.history()
        newest_first = history.served[::-1]
        versions = list(dict.fromkeys(entry.version for entry in newest_first))[: max(keep, 1)]
        names = history.earlier[: max(keep - 1, 0)]
        if newest_first and newest_first[0].action == "refreshed" and newest_first[0].before:
            names.append(newest_first[0].before)  # a model that is in training may go back to it
        served = (folder for version in versions for folder in self.folders(version)[:1])
        return {*self.currents().values(), *served, *(self.folder / name for name in names)}

    def currents(self) -> dict[str, Path]:
        """The newest folder of each model. A run writes a damaged pointer anew, so that is passed over."""
        found = {}
        for path in sorted(self.folder.glob(f"*/{POINTER}")):
            with suppress(DamagedError):
                found[path.parent.name] = path.parent / _read_pointer(path).folder
        return found

    def published(self) -> Path | None:
        return self.folder / pointer.folder if (pointer := self._pointer()) else None

    def accepted(self) -> list[Path]:
        """The published folder, and then those to fall back on if it is damaged."""
        published = self.published()
        return [published, *(self.folder / name for name in self.history().fallbacks)] if published else []

    def current(self, model: str | None = None) -> Path:
        """The current folder of `model`, or the published one."""
        if model is None:
            if published := self.published():
                return published
            raise DataError(f"No model has been published for '{self.folder.name}'. Use `windowshop run` first.")
        if model not in (trained := self.currents()):
            raise DataError(
                f"'{model}' is not a current model of '{self.folder.name}' (current: {', '.join(trained) or 'none'}). "
                "Name it under `models` and use `windowshop run`."
            )
        return trained[model]

    def _pointer(self) -> _Pointer | None:
        path = self.folder / POINTER
        copy = self.folder / COPY
        if not copy.exists() and not path.exists():
            return None
        try:
            return _read_pointer(path)
        except DamagedError as error:
            advice = f"Copy {copy} over it" if copy.exists() else "Restore it from a backup"
            raise DamagedError(f"{error} {advice}: it holds what is live, and any rollback.") from error


def _read_pointer(path: Path) -> _Pointer:
    if not path.exists():
        raise DamagedError(f"{path} is missing.")
    try:
        return _Pointer.model_validate(read_json(path))
    except (DamagedError, ValidationError, TypeError, AttributeError) as error:
        raise DamagedError(f"{path} is damaged.") from error
