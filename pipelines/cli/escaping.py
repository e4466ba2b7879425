"""Standard output that shows control characters as text, whichever of the user's files they came from."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

import click

from windowshop.storage.redaction import escape_lines


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_lines(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def escaping_output() -> Iterator[None]:
    """For the length of a command. Standard error is left alone, since progress bars move the cursor there."""
    click.get_current_context().color = True  # or click drops colour codes from what goes to a pipe
    with redirect_stdout(cast(TextIO, _EscapingStream(sys.stdout))):
        yield
