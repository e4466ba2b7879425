"""Every lock in a project, and the order in which they are taken.

1. The run lock, `store/.lock`: only one run executes at a time, since a step uses every core. A Dagster run holds it
   from start to end, as do `gc` and `refit`. Work that takes hours (`tune`, `reproduce`, `report`) holds it for one
   trial at a time, so that a scheduled run can come in between.
2. A data set's lock, `store/datasets/NAME/.lock`: held by each step and by `check`, which write the same tables.
3. A registry's lock, `store/models/NAME/.lock`: held while a model is refreshed or the history is added to. It is
   never held during training, so a rollback need not wait for that.

Take them in this order, and several of one kind by name; any may be left out. A thread may take again what it holds.
The system releases a lock however its process ends. Readers take none: files appear whole, by a rename.

Four more stand outside the order, and cannot be part of a deadlock. A download locks its file (`net/download.py`)
and takes nothing meanwhile, and so does Optuna for a line of its journal. A run holds `store/running/ID.lock` to show
that it is alive (`liveness.py`), and nobody waits for that. The Dagster pool `windowshop_gpu` is claimed after
the run lock, for one step.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from pathlib import Path

from windowshop.storage.store.layout import Layout

log = logging.getLogger(__name__)


class _Kind(IntEnum):
    RUN = 1
    DATASET = 2
    REGISTRY = 3


class _Held(threading.local):
    def __init__(self) -> None:
        self.kinds: dict[Path, _Kind] = {}


_held = _Held()


def run_lock(layout: Layout) -> AbstractContextManager[None]:
    return _holding(layout.store, _Kind.RUN)


def dataset_lock(layout: Layout) -> AbstractContextManager[None]:
    return _holding(layout.folder, _Kind.DATASET)


def registry_lock(folder: Path) -> AbstractContextManager[None]:
    return _holding(folder, _Kind.REGISTRY)


@contextmanager
def _holding(folder: Path, kind: _Kind) -> Iterator[None]:
    from filelock import FileLock, Timeout  # readers take no lock, and start sooner without it

    if folder in _held.kinds:
        yield
        return
    if any(held > kind for held in _held.kinds.values()):
        raise RuntimeError(f"The {kind.name} lock of {folder} was asked for out of order.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        acquired = lock.acquire(blocking=False)
    except Timeout:
        log.info("waiting for another run")
        acquired = lock.acquire()
    kinds = _held.kinds  # a generator may be closed on another thread
    with acquired:
        kinds[folder] = kind
        try:
            yield
        finally:
            del kinds[folder]
