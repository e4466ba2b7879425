"""The log of what was shown.

A line holds no customer's ID or hash, and none of the session's events, so there is nothing in it for `forget` to find.
"""

import asyncio
import logging
import os
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from windowshop.models.rules import Scope
from windowshop.pipelines.serving.messages import Source
from windowshop.storage.errors import DataError

log = logging.getLogger(__name__)


class ShownLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: list[bytes] = []
        try:
            self._append(b"")
        except OSError as error:
            raise DataError(f"Cannot write to {path}: {error.strerror}. Choose another --log-shown.") from error

    def add(self, request_id: str, place: int, source: Source, scope: Scope, personal: bool, items: list[str]) -> None:
        line = {"time": datetime.now(UTC), "request_id": request_id, "session": place, **vars(source)}
        self._lines.append(to_json(line | {"placement": scope, "personal": personal, "items": items}) + b"\n")

    async def flush(self) -> None:
        """A slow or full disk costs lines at worst, and never an answer."""
        lines = self._lines
        self._lines = []
        try:
            if lines:
                await asyncio.to_thread(self._append, b"".join(lines))
        except OSError as error:
            log.warning("%d lines of %s are lost: %s.", len(lines), self._path, error.strerror)

    def _append(self, content: bytes) -> None:
        """In one write, which another worker's cannot split. It is opened each time, so it may be rotated."""
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o640)) as file:
            file.write(content)
