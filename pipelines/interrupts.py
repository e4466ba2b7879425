"""Ctrl-C and SIGTERM, as one way to stop."""

import _thread
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = signal.SIGINT, signal.SIGTERM
REPEAT_SECONDS = 3
REPEATS = 5


@contextmanager
def interruptible() -> Iterator[None]:
    """Both raise KeyboardInterrupt, and a child process starts with neither ignored.

    A shell starts a background job with SIGINT ignored, and Dagster treats SIGTERM as it finds SIGINT treated.
    """
    before = {number: signal.signal(number, signal.default_int_handler) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def sure_to_stop() -> Iterator[None]:
    """`interruptible`, for work in which an interrupt can be lost.

    Dagster puts one off until the next step, DuckDB turns it into an error of its own, and Python drops one that
    arrives in a callback. So it is repeated, and in the end the process exits, which the store is built to survive.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    asked = threading.Event()
    done = threading.Event()
    reader, writer = socket.socketpair()  # Dagster replaces the handlers, but not this way of hearing of a signal
    writer.setblocking(False)

    def insist() -> None:
        while (received := reader.recv(1)) and received[0] not in SIGNALS:
            pass
        if received:
            asked.set()
            for _ in range(REPEATS):
                if done.wait(REPEAT_SECONDS):
                    return
                _thread.interrupt_main()
            os._exit(1)

    watcher = threading.Thread(target=insist, daemon=True)
    watcher.start()
    before = signal.set_wakeup_fd(writer.fileno())
    try:
        with interruptible():
            yield
    finally:
        signal.set_wakeup_fd(before)
        done.set()
        writer.shutdown(socket.SHUT_WR)  # a forked child may hold it open
        watcher.join()
        writer.close()
        reader.close()
        if asked.is_set():
            raise KeyboardInterrupt from None
