"""A data set's trained models. Each is a folder that never changes; small files point at the current ones.

A version, `MODEL/KEY`, is one training. It has a folder, `MODEL/KEY-CATALOGUE`, for each catalogue that it has had.
The history lies in the file that points at the published folder, so that one rename changes both.
"""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_json, sync, write_json
from windowshop.storage.store.locks import registry_lock

POINTER = "current.json"

Action = Literal["published", "turned away", "held", "refreshed", "rolled back", "resumed"]
DECISIONS = "published", "turned away", "held"  # about a newly trained model


def version_of(folder: Path) -> str:
    return f"{folder.parent.name}/{folder.name.partition('-')[0]}"


@dataclass(frozen=True)
class Comparison:
    """A new model's figure and a rival's on the same sessions, with the 95% limits of its lead."""

    rival: str
    on: str  # which sessions
    sessions: int
    ours: float
    theirs: float
    low: float
    high: float
    metric: str

    def __str__(self) -> str:
        figures = f"{self.metric} {self.ours:.2%} against {self.theirs:.2%}"
        return f"{self.rival} ({figures} on {self.sessions:,} {self.on} sessions)"


@dataclass(frozen=True)
class Entry:
    time: str | None
    action: Action
    version: str
    folder: str
    reason: str
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def served(self) -> bool:
        return self.action not in ("turned away", "held")


_ENTRIES = TypeAdapter(list[Entry])


@dataclass(frozen=True)
class History:
    entries: list[Entry]  # oldest first

    @property
    def pinned(self) -> bool:
        """After a rollback, no run publishes until that is asked for."""
        switches = [entry for entry in self.entries if entry.action in ("published", "rolled back", "resumed")]
        return bool(switches) and switches[-1].action == "rolled back"

    @property
    def decision(self) -> Entry | None:
        """The latest about a newly trained model."""
        return next((entry for entry in reversed(self.entries) if entry.action in DECISIONS), None)

    @property
    def awaits_gate(self) -> bool:
        """Whether a model that a rollback held back may now be judged."""
        return bool(self.decision and self.decision.action == "held" and not self.pinned)

    @property
    def trail(self) -> list[str]:
        """The versions that led to the published one, which is last. A rollback drops those that it goes back over."""
        trail: list[str] = []
        for entry in self.entries:
            if entry.action == "rolled back" and entry.version in trail:
                del trail[trail.index(entry.version) + 1 :]
            elif entry.action in ("published", "rolled back"):
                trail = [*(version for version in trail if version != entry.version), entry.version]
        return trail


@dataclass(frozen=True)
class Registry:
    folder: Path

    def version(self, model: str, fingerprint: str, catalogue: str = "") -> Path:
        return self.folder / model / "-".join(filter(None, [fingerprint[:16], catalogue[:8]]))

    def saved(self) -> list[Path]:
        """Every model folder on disk, whole or not."""
        return sorted(self.folder.glob("*/[!.]*/"))

    def folders(self, version: str) -> list[Path]:
        """Those of `version` that are on disk. The one that was served last comes first."""
        served = [entry for entry in self.history().entries if entry.served]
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

    def history(self) -> History:
        if not (self.folder / POINTER).exists():
            return History([])
        return History(_ENTRIES.validate_python(read_json(self.folder / POINTER).get("history", [])))

    def note(self, action: Action, folder: Path, reason: str, comparisons: Sequence[Comparison] = ()) -> None:
        """Add to the history, and serve `folder` if that is what the `action` means."""
        entries = self.history().entries
        now = datetime.now(UTC).isoformat(timespec="seconds")
        if action == "refreshed" == entries[-1].action:  # these can come every few minutes
            entries.pop()
        name = folder.relative_to(self.folder).as_posix()
        entries.append(Entry(now, action, version_of(folder), name, reason, list(comparisons)))
        served = next(entry.folder for entry in reversed(entries) if entry.served)
        write_json({"folder": served, "history": list(map(asdict, entries))}, self.folder / POINTER)

    def retire_all_but(self, compared: Collection[str]) -> None:
        """A model that was not `compared` knows older data, so it stops being current. Its versions stay."""
        for pointer in self.folder.glob(f"*/{POINTER}"):
            if pointer.parent.name not in compared:
                pointer.unlink()

    def kept(self, keep: int) -> set[Path]:
        """The folders that must survive a clean-up. So must the trial that each one's record names.

        They are the published one, pinned or not, the current ones, and one for each of the last `keep` versions
        that were served.
        """
        newest_first = [entry for entry in reversed(self.history().entries) if entry.served]
        versions = list(dict.fromkeys(entry.version for entry in newest_first))[: max(keep, 1)]
        return {*self.currents().values(), *(folder for version in versions for folder in self.folders(version)[:1])}

    def currents(self) -> dict[str, Path]:
        """The newest folder of each model."""
        pointers = sorted(self.folder.glob(f"*/{POINTER}"))
        return {pointer.parent.name: pointer.parent / str(read_json(pointer)["folder"]) for pointer in pointers}

    def published(self) -> Path | None:
        pointer = self.folder / POINTER
        return self.folder / str(read_json(pointer)["folder"]) if pointer.exists() else None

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
