"""What was decided about a data set's models, and what follows from that. A folder is `MODEL/KEY-CATALOGUE`."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Literal

Action = Literal[
    "published", "turned away", "held", "catalogue held", "refreshed", "rolled back", "restored", "resumed"
]
DECISIONS = "published", "turned away", "held"  # about a newly trained model
REFUSALS = "turned away", "held", "catalogue held"
MOST_ENTRIES = 500


def version_of(folder: PurePath) -> str:
    return f"{folder.parent.name}/{folder.name.partition('-')[0]}"


def catalogue_of(folder: PurePath) -> str:
    return folder.name.partition("-")[2]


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
    before: str | None = None  # the folder that was live before the export that brought this one

    @property
    def served(self) -> bool:
        return self.action not in REFUSALS


@dataclass(frozen=True)
class History:
    entries: list[Entry]  # oldest first

    @property
    def served(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.served]

    @property
    def pinned(self) -> bool:
        """After a rollback, no run publishes until that is asked for."""
        switch = self._last("published", "rolled back", "resumed")
        return bool(switch and switch.action == "rolled back")

    @property
    def decision(self) -> Entry | None:
        """The latest about a newly trained model."""
        return self._last(*DECISIONS)

    @property
    def catalogue_hold(self) -> Entry | None:
        return self._last("catalogue held")

    @property
    def awaits_gate(self) -> bool:
        """Whether a model that a rollback held back may now be judged."""
        return bool(self.decision and self.decision.action == "held" and not self.pinned)

    @property
    def was_left_on_purpose(self) -> bool:
        """Whether the model that was last published was rolled back from, as opposed to lost by damage."""
        return any(entry.action == "rolled back" for entry in self._since(self._last("published")))

    @property
    def catalogue_rolled_back_from(self) -> str | None:
        """It is not taken in again while the rollback lasts."""
        served = self.served
        if not self.pinned or (place := served.index(self._last("rolled back") or served[0])) == 0:
            return None
        return catalogue_of(PurePath(served[place - 1].folder))

    @property
    def earlier(self) -> list[str]:
        """The accepted folders that led to the live one, the latest first. A rollback drops those it goes back over."""
        trail: list[str] = []
        as_published = None
        for entry in self.served:
            if entry.action == "published":
                trail[-1:] = [entry.before] if entry.before else trail[-1:]
                trail = [*(folder for folder in trail if folder != entry.folder), entry.folder]
            elif entry.action in ("rolled back", "restored"):
                same = [place for place, folder in enumerate(trail) if version_of(PurePath(folder)) == entry.version]
                place = trail.index(entry.folder) if entry.folder in trail else same[-1] if same else len(trail)
                trail[place:] = [entry.folder]
            else:
                trail[-1:] = [entry.folder]
            as_published = as_published if entry.action in ("refreshed", "resumed") else entry.folder
        # With no model before it, there is still the catalogue that it came with.
        return [folder for folder in dict.fromkeys([*reversed(trail), as_published]) if folder][1:]

    @property
    def fallbacks(self) -> list[str]:
        """`earlier`, and then every other accepted folder that no rollback went back over."""
        standing: list[str] = []
        for entry in self.served:
            if entry.action == "rolled back" and entry.folder in standing:
                del standing[standing.index(entry.folder) :]
            standing = [*(folder for folder in standing if folder != entry.folder), entry.folder]
        return list(dict.fromkeys([*self.earlier, *reversed(standing[:-1])]))

    def live_before(self, catalogue: str) -> str | None:
        """What was live before the export that brought this `catalogue`, and a new model with it."""
        last = self.served[-1] if self.served else None
        if last and last.action == "refreshed" and last.before and catalogue_of(PurePath(last.folder)) == catalogue:
            return last.before
        return last.folder if last else None

    def was_turned_away(self, version: str) -> bool:
        actions = [entry.action for entry in self.entries if entry.version == version]
        return "turned away" in actions and "published" not in actions

    def then(self, entry: Entry) -> "History":
        """With one more entry. Refreshes and refusals can come every few minutes, so only the last of a row stays."""
        entries = list(self.entries)
        for old in entries[-2:]:
            repeated = (old.action, old.version) == (entry.action, entry.version)
            if repeated and (not old.served or (old.action == "refreshed" and old is self.served[-1])):
                entries.remove(old)
        entries.append(entry)
        # What decides the live folder and a rollback stays, however old.
        grown = History(entries)
        needed = [grown._last("published", "rolled back", "resumed"), grown._last("published"), *grown.served[-2:]]
        return History([old for old in entries[:-MOST_ENTRIES] if old in needed] + entries[-MOST_ENTRIES:])

    def _last(self, *actions: str) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.action in actions), None)

    def _since(self, entry: Entry | None) -> list[Entry]:
        places = [place for place, other in enumerate(self.entries) if other is entry]
        return self.entries[places[0] + 1 :] if places else []
