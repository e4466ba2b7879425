"""Which encoding a text file is in."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from windowshop.storage.errors import DataError
from windowshop.storage.tables.limits import MAX_LINE_BYTES, open_bounded

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WESTERN = "cp1252"
# What spreadsheets and shop systems write.
_CANDIDATES = (
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1259))),
    *("big5", "euc_jp", "gb18030", "iso8859_2", "koi8_r", "mac_roman"),
)
_PART_BYTES = 4 << 20
_SAMPLE_PARTS = 4
_SAMPLE_BYTES = 64 << 10
_IN_CHARACTERS = bytes(range(0x30, 0x100))  # no encoding of these has a lower byte within a character
_CELL_END = re.compile(rb'[,;\t"]')
_WORD = re.compile(rb"[A-Za-z][\x80-\xff]{1,3}[A-Za-z]|[\x80-\xff]{4}")  # not a sign, or a lone letter
_C1_CONTROL = re.compile("[\x80-\x9f]")
_LEAD = 1.5  # how many times the score of any other reading an encoding needs
_LEAD_IN_LITTLE_TEXT = 2.5
_LITTLE_TEXT = 4  # different bytes beyond ASCII, which tell no language
_LOWEST_SCORE = 0.03


def marked_encoding(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)


def choose_encoding(path: Path, named: str | None) -> str:
    """A byte-order mark or valid UTF-8 outranks the `named` encoding, which may be that of an earlier export."""
    with open_bounded(path) as file:
        head = file.read(1000)
    if marked := marked_encoding(head):
        return marked
    if named and named.startswith(("utf-16", "utf-32")):
        if b"\0" in head:
            return named
        named = None
    if named == "utf-8":
        return named
    sample = b""
    for part in islice(_parts_beyond_ascii(path), _SAMPLE_PARTS):
        if not sample and _decoded(part, "utf-8"):
            return "utf-8"
        sample += part
    return named or (_detected(path, sample) if sample else "utf-8")


def _parts_beyond_ascii(path: Path) -> Iterator[bytes]:
    """Each ends on a whole character."""
    rest = b""
    with open_bounded(path) as file:
        while len(rest) <= MAX_LINE_BYTES and (more := file.read(_PART_BYTES)):  # a longer line is refused later
            data = rest + more
            part = data.rstrip(_IN_CHARACTERS) if len(more) == _PART_BYTES else data
            rest = data[len(part) :]
            if not part.isascii():
                yield part
    if not rest.isascii():
        yield rest


def _detected(path: Path, sample: bytes) -> str:
    import chardet

    cells = _cells_beyond_ascii(sample)
    if sum(bool(_decoded(cell, "utf-8")) for cell in cells) >= len(cells) / 2:
        raise _unsure(path, "is partly UTF-8 and partly not", ["cp1252"])
    text = b" ".join(cells)
    # Encodings that give the same text are one reading.
    readings: dict[str, tuple[str, float]] = {}
    for guess in chardet.detect_all(text, ignore_threshold=True, include_encodings=_CANDIDATES, prefer_superset=True):
        encoding = codecs.lookup(guess["encoding"] or _WESTERN).name
        reading = _decoded(text, encoding)
        if reading and not _C1_CONTROL.search(reading):
            readings.setdefault(reading, (encoding, guess["confidence"]))
    (best, score), (_, second), *_ = [*readings.values(), (_WESTERN, 0.0), (_WESTERN, 0.0)]
    is_little = len({*text} - {*range(128)}) <= _LITTLE_TEXT
    # Windows-1252 is by far the commonest, and so is taken unless another is clearly better.
    if western := _decoded(text, _WESTERN):
        _, western_score = readings.get(western, (_WESTERN, 0.0))
        lead = _LEAD_IN_LITTLE_TEXT if is_little else _LEAD
        if score <= lead * western_score or (is_little and not _WORD.search(text)):
            return _WESTERN
    if is_little or score < max(_LOWEST_SCORE, _LEAD * second):
        likely = [encoding for encoding, _ in readings.values()][:3]
        raise _unsure(path, "is not UTF-8, and its text does not show which encoding it is in", likely or [_WESTERN])
    return best


def _cells_beyond_ascii(sample: bytes) -> list[bytes]:
    """Different ones, so that neither IDs and times nor a repeated word outweigh the rest."""
    cells: dict[bytes, None] = {}
    size = 0
    for line in sample.splitlines():
        for cell in () if line.isascii() else _CELL_END.split(line):
            if not cell.isascii() and cell not in cells:
                cells[cell] = None
                size += len(cell)
                if size > _SAMPLE_BYTES:
                    return list(cells)
    return list(cells)


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeError:
        return None


def _unsure(path: Path, cause: str, likely: list[str]) -> DataError:
    names = " or ".join(f'"{encoding}"' for encoding in likely)
    return DataError(f"{path.name} {cause}. Save it in UTF-8, or set `encoding` in the config; it may be {names}.")
