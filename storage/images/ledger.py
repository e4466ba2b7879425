"""What earlier crawls found. One line is appended for each outcome, so a killed run loses nothing it finished."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from windowshop.storage.disk import FORMAT_VERSION
from windowshop.storage.images.outcome import Outcome, Status


class Entry(NamedTuple):
    stamp: str  # the conditions under which the outcome holds
    outcome: Outcome


class Ledger:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"ledger-v{FORMAT_VERSION}.jsonl"
        self._entries: dict[str, Entry] = {}
        self._path.touch()
        with self._path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # a line torn by a kill: its photo is fetched again
                    key, stamp, status, detail, content_hash = json.loads(line)
                    self._entries[key] = Entry(stamp, Outcome(Status(status), detail, content_hash))

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def add(self, key: str, entry: Entry) -> None:
        if self._entries.get(key) != entry:
            self._entries[key] = entry
            # A single append, so that processes do not interleave; newline first, to part it from a torn line.
            with self._path.open("ab", buffering=0) as file:
                file.write(b"\n" + json.dumps([key, entry.stamp, *entry.outcome]).encode())
