"""Decodes and stores photos on threads, so that the crawl's event loop stays free."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

from windowshop.storage.images.outcome import Outcome, Status
from windowshop.storage.images.store import ImageStore

_MAX_THREADS = 8  # each may hold a full-size photo
_LARGE_BLOCK = 16 << 20


class PhotoWriter:
    def __init__(self, store: ImageStore) -> None:
        self.threads = min(os.cpu_count() or 1, _MAX_THREADS)
        self.added: set[str] = set()  # the hashes that the store lacked
        self._store = store
        self._pool = ThreadPoolExecutor(self.threads)
        # glibc returns each photo's buffers to the system, and takes them back page by page, until it has once freed a
        # larger block (M_MMAP_THRESHOLD in mallopt(3)). That costs a third of a crawl's time.
        bytes(_LARGE_BLOCK)

    async def write(self, data: bytes) -> Outcome:
        """Bytes that are not a whole image raise `PhotoError`."""
        content_hash, is_new = await asyncio.get_running_loop().run_in_executor(self._pool, self._store.add, data)
        if is_new:
            self.added.add(content_hash)
        return Outcome(Status.OK, content_hash=content_hash)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
