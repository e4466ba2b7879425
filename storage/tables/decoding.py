"""A text file, plain or gzip, as blocks of whole lines."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_LINE_BYTES, line_too_long, open_bounded

BLOCK_CHARACTERS = 4 << 20
_BYTE_ORDER_MARK = "\ufeff"  # files joined end to end have one at the start of each part


@dataclass(frozen=True)
class Block:
    """Lines that each end in a line feed, whatever ended them in the file."""

    first_line: int
    lines: int
    text: str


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
            raise DataError(
                f'{path.name} is not text in {encoding}. Name its encoding in the config, as in encoding = "cp1252", '
                "or save it in UTF-8."
            ) from error
