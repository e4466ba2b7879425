"""One host's limits: its requests in flight, their rate, its Retry-After, and when to give up on it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from windowshop.storage.images.outcome import PhotoError, Status
from windowshop.storage.images.settings import CrawlSettings


class HostSkippedError(PhotoError):
    """No request was sent, because the host has been left for a later run."""


class Host:
    def __init__(self, settings: CrawlSettings) -> None:
        self._settings = settings
        self._slots = asyncio.Semaphore(settings.per_host)
        self._paused_until = 0.0
        self._failures_in_a_row = 0
        self._skip_reason: str | None = None

    @asynccontextmanager
    async def slot(self, shared_slots: asyncio.Semaphore) -> AsyncIterator[None]:
        """Hold a host slot, once a request may be sent. A paused host holds none of the shared slots."""
        async with self._slots:
            while self._skip_reason is None:
                await asyncio.sleep(self._paused_until - time.monotonic())
                async with shared_slots:
                    if self._skip_reason is None and time.monotonic() >= self._paused_until:
                        self._paused_until = time.monotonic() + 1 / self._settings.rate
                        yield
                        return
            raise HostSkippedError(Status.UNAVAILABLE, f"left for a later run: {self._skip_reason}")

    def pause(self, seconds: float) -> None:
        """Retry-After speaks for the whole host, not for one URL."""
        if seconds > self._settings.max_wait:
            self._skip_reason = f"the host asked for a wait of {seconds:,.0f} s, more than `max_wait`"
        else:
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def answered(self) -> None:
        self._failures_in_a_row = 0

    def failed(self, reason: str) -> None:
        """Count a URL that was denied, or failed every attempt."""
        self._failures_in_a_row += 1
        if self._failures_in_a_row == self._settings.give_up_after:
            self._skip_reason = f"{self._failures_in_a_row} URLs in a row failed on this host ({reason})"
