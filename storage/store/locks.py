"""Taking turns on a folder. The system releases a lock however its process ends."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

Announce = Callable[[str], None]


@contextmanager
def holding(folder: Path, announce: Announce = lambda news: None) -> Iterator[None]:
    """Wait for the folder's lock, and say so if another has it. A holder that asks again waits for itself."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        announce("waiting for another run")
        held = lock.acquire()
    with held:
        yield
