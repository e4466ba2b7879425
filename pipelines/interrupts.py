"""Ctrl-C and SIGTERM, as one way to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Both raise KeyboardInterrupt, also in a child process.

    A shell starts a background job with SIGINT ignored, and Dagster treats SIGTERM as it finds SIGINT treated.
    """
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
