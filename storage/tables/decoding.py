"""A text file, plain or gzip, as blocks of whole lines."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bs4 import UnicodeDammit

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_LINE_BYTES, line_too_long, open_bounded

BLOCK_CHARACTERS = 4 << 20
_BYTE_ORDER_MARK = "\ufeff"  # files joined end to end have one at the start of each part
_SAMPLE_BYTES = 16 << 20


@dataclass(frozen=True)
class Block:
    """Lines that each end in a line feed, whatever ended them in the file."""

    first_line: int
    lines: int
    text: str


def detect_encoding(path: Path) -> str:
    with open_bounded(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        # End on a whole character: after an ASCII byte, at an even length.
        sample = sample[: 2 * len(sample[1::2].rstrip(bytes(range(128, 256))))]
    sample += b"\n\n"  # the library logs a warning when there is no text
    # A byte-order mark decides, then this order. Any bytes are Latin-1, so the library never goes on to guess.
    encoding = UnicodeDammit(sample, user_encodings=["utf-8", "cp1252", "latin-1"]).original_encoding
    if encoding == "latin-1":
        raise _undecodable(path, "UTF-8, UTF-16 or Windows-1252")
    return str(encoding)


def read_text(path: Path, encoding: str) -> Generator[str, None, None]:
    """The file in pieces that end anywhere, for formats in which it may be a single line."""
    with _opened(path, encoding) as file:
        while text := file.read(BLOCK_CHARACTERS):
            yield text.replace(_BYTE_ORDER_MARK, "")


def read_blocks(path: Path, encoding: str) -> Generator[Block, None, None]:
    line = 1
    with _opened(path, encoding) as file:
        while text := file.read(BLOCK_CHARACTERS):
            unfinished = len(text) - text.rfind("\n") - 1
            rest = file.readline(MAX_LINE_BYTES) if unfinished else ""
            if unfinished + len(rest) > MAX_LINE_BYTES:
                raise line_too_long(path, line + text.count("\n"))
            text = (text + rest).replace(_BYTE_ORDER_MARK, "")
            text += "" if text.endswith("\n") else "\n"
            block = Block(line, text.count("\n"), text)
            yield block
            line += block.lines


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    with io.TextIOWrapper(open_bounded(path), encoding) as file:
        try:
            yield file
        except UnicodeError as error:
            raise _undecodable(path, encoding) from error


def _undecodable(path: Path, expected: str) -> DataError:
    return DataError(
        f'{path.name} is not text in {expected}. Name its encoding in the config, as in encoding = "cp1252", '
        "or save it as CSV in UTF-8."
    )
