"""What earlier crawls found. One line is appended for each outcome, so a killed run loses nothing it finished."""

import json
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from windowshop.storage.images.outcome import Outcome, Status
from windowshop.storage.redaction import redact, url_alias
from windowshop.storage.store.disk import FORMAT_VERSION, replacing

_SPARE_LINES = 1000


class Entry(NamedTuple):
    stamp: str  # the conditions under which the outcome holds
    outcome: Outcome
    asked: float = 0  # when a URL was last asked for


class Ledger:
    """A URL is kept by its alias, so the file holds no secret."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"ledger-v{FORMAT_VERSION}.jsonl"
        self._entries: dict[str, Entry] = {}
        self._path.touch()
        lines = self._path.read_bytes().splitlines()
        has_secrets = False  # 0.3.0 wrote whole URLs
        for line in lines:
            with suppress(ValueError, TypeError):  # a line torn by a kill: its photo is fetched again
                key, stamp, status, detail, content_hash, *more = json.loads(line)
                etag, modified, asked = more or (None, None, 0)
                alias = url_alias(key)
                outcome = Outcome(Status(status), detail and redact(detail), content_hash, etag, modified)
                has_secrets |= (alias, outcome.detail) != (key, detail)
                self._entries[alias] = Entry(stamp, outcome, asked)
        # Each time a URL is asked again adds a line.
        if has_secrets or len(lines) > 2 * len(self._entries) + _SPARE_LINES:
            self.rewrite()

    def get(self, key: str) -> Entry | None:
        return self._entries.get(url_alias(key))

    def add(self, key: str, entry: Entry) -> None:
        key = url_alias(key)
        if self._entries.get(key) != entry:
            self._entries[key] = entry
            # A single append, so that processes do not interleave.
            with self._path.open("ab", buffering=0) as file:
                file.write(_line(key, entry))

    def rewrite(self, without: Container[str | None] = ()) -> None:
        """Leave one line for each location, and none for the photos whose hashes are in `without`."""
        self._entries = {key: one for key, one in self._entries.items() if one.outcome.content_hash not in without}
        with replacing(self._path) as temporary:
            temporary.write_bytes(b"".join(_line(key, entry) for key, entry in self._entries.items()))


def _line(key: str, entry: Entry) -> bytes:
    """The newline comes first, to part it from a torn line."""
    return b"\n" + json.dumps([key, entry.stamp, *entry.outcome, entry.asked]).encode()
