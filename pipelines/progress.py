"""Progress is logged below the logger `windowshop`. The command line and the Dagster UI each show it their way."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Forwarder(logging.Handler):
    def __init__(self, show: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record)


@contextmanager
def showing_progress(show: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    logger = logging.getLogger("windowshop")
    handler = _Forwarder(show)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(min(logging.INFO, logger.getEffectiveLevel()))
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
