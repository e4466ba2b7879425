"""XML feeds: RSS, Atom, or any file that repeats one element. Columns are names without their namespace's prefix."""

import codecs
import html
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from windowshop.storage.errors import DataError
from windowshop.storage.tables.decoding import read_text
from windowshop.storage.tables.encoding import choose_encoding
from windowshop.storage.tables.limits import MAX_COLUMNS, MAX_LINE_BYTES, MAX_NESTING
from windowshop.storage.tables.readers.records import Record, RecordTable
from windowshop.storage.tables.table import Reject, Table

Tags = tuple[str, ...]  # from the root down to an element

_START = re.compile(r"\s*<(?:\?xml|!--|!DOCTYPE|[\w:.-]+(?:\s+[\w:.-]+\s*=|\s*/?>\s*<))")
_DECLARED = re.compile(r"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]{1,40})["']""")
_FEEDS = {"rss": ("rss", "channel", "item"), "RDF": ("RDF", "item")}
_RECORD_NAMES = {"item", "entry", "product", "offer", "order", "event", "record", "row"}
_MARKUP = {"p", "div", "ul", "ol", "b", "strong", "span", "br", "h1", "h2", "h3"}
_FEED_CHARACTERS = 1 << 18  # parsed at a time
_SURVEYED_ELEMENTS = 200_000


@dataclass
class XmlTable(RecordTable):
    """A record's position is its number."""

    text_encoding: str
    record_tags: Tags = ()

    def records(self, reject: Reject) -> Iterator[tuple[int, Record]]:
        reader = _Reader(self.name, self.record_tags)
        for number, element in enumerate(reader.read(self.path, self.text_encoding), start=1):
            yield number, _record(element) or {_local(element.tag): element.text or ""}


def is_xml(prologue: str) -> bool:
    return bool(_START.match(prologue))


def open_xml(path: Path, name: str, prologue: str, encoding: str | None, wanted: Sequence[str]) -> list[Table]:
    """`prologue` is the beginning of the file, and `encoding` that of the config."""
    table = XmlTable(name, [], path, choose_encoding(path, encoding or _declared_encoding(name, prologue)))
    table.record_tags = _find_records(table)
    if table.record_tags:
        table.find_columns(wanted, lambda *_: None)
    return [table] if table.columns else []


def _declared_encoding(name: str, prologue: str) -> str | None:
    if not (declared := _DECLARED.match(prologue)):
        return None
    try:
        "".encode(declared[1])
    except (LookupError, UnicodeError):
        raise DataError(
            f'{name} declares the unknown encoding "{declared[1]}". Set `encoding` in the config.'
        ) from None
    # Writers that declare these use the characters that Windows added to them.
    supersets = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
    encoding = codecs.lookup(declared[1]).name
    return supersets.get(encoding, encoding)


def _find_records(table: XmlTable) -> Tags:
    """The outermost element that has fields, and is repeated or named as records are."""
    counts: Counter[Tags] = Counter()
    with_attributes: set[Tags] = set()

    def survey(tags: Tags, has_attributes: bool) -> bool:
        if not counts and tags[0].lower() in ("html", "workbook"):
            raise DataError(f"{table.name} is a web page or an XML spreadsheet, not a feed. Save it as CSV or xlsx.")
        counts[tags] += 1
        if has_attributes:
            with_attributes.add(tags)
        return tags[0] not in _FEEDS and len(counts) < MAX_COLUMNS

    _Reader(table.name, ()).survey(table.path, table.text_encoding, survey)
    if feed := _FEEDS.get(next(iter(counts))[0]):
        return feed
    parents = {tags[:-1] for tags in counts}
    named = {tags for tags in counts if tags[-1].lower() in _RECORD_NAMES and len(tags) > 1}
    likely = [tags for tags in counts if tags in parents or tags in with_attributes]
    likely = [tags for tags in likely if tags in named or counts[tags] > 1] or [tags for tags in likely if tags[1:]]
    return min(likely, key=lambda tags: (tags not in parents, len(tags), tags not in named, -counts[tags]), default=())


class _Reader:
    """Streams the elements at `record_tags`. No entity is expanded, and no other file is opened."""

    def __init__(self, name: str, record_tags: Tags) -> None:
        self._name = name
        self._record_tags = record_tags
        self._open: list[str] = []
        self._builder: TreeBuilder | None = None
        self._finished: list[Element] = []
        self._last_boundary = 0  # the byte at which the current record, or the last tag outside one, starts
        self._parser = expat.ParserCreate("utf-8")
        self._parser.buffer_text = True
        self._parser.specified_attributes = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text
        self._parser.SkippedEntityHandler = lambda entity, _: self._text(html.unescape(f"&{entity};"))
        self._parser.EntityDeclHandler = lambda *_: self._refuse("declares an entity, which is not allowed")

    def read(self, path: Path, encoding: str) -> Iterator[Element]:
        for _ in self._parse(path, encoding):
            yield from self._finished
            self._finished.clear()

    def survey(self, path: Path, encoding: str, look: Callable[[Tags, bool], bool]) -> None:
        """Show `look` the first elements, with whether each has attributes, until it returns false."""
        left = _SURVEYED_ELEMENTS

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal left
            self._start(tag, attributes)
            left = left - 1 if left and look(tuple(self._open), bool(attributes)) else 0

        self._parser.StartElementHandler = start
        for _ in self._parse(path, encoding):
            if not left:
                return

    def _parse(self, path: Path, encoding: str) -> Iterator[None]:
        fed = 0
        try:
            for text in read_text(path, encoding):
                text = text if fed else text.lstrip()  # shops' templates leave blank lines above the declaration
                for start in range(0, len(text), _FEED_CHARACTERS):
                    data = text[start : start + _FEED_CHARACTERS].encode()
                    self._parser.Parse(data)
                    fed += len(data)
                    if fed - self._last_boundary > MAX_LINE_BYTES:
                        self._refuse(f"is in a record longer than the limit of {MAX_LINE_BYTES >> 20} MB")
                    yield
            self._parser.Parse(b"", True)
        except expat.ExpatError as error:
            self._refuse(f"is damaged, or the file is cut short ({expat.ErrorString(error.code)})")
        yield

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(_local(tag))
        if len(self._open) > MAX_NESTING:
            self._refuse(f"is nested more than {MAX_NESTING} deep")
        if self._builder is None:
            self._last_boundary = self._parser.CurrentByteIndex
            if tuple(self._open) != self._record_tags:
                return
            self._builder = TreeBuilder()
        self._builder.start(tag, attributes)

    def _end(self, tag: str) -> None:
        if self._builder is not None:
            self._builder.end(tag)
            if len(self._open) == len(self._record_tags):
                self._finished.append(self._builder.close())
                self._builder = None
        self._open.pop()

    def _text(self, text: str) -> None:
        if self._builder is not None:
            self._builder.data(text)

    def _refuse(self, fault: str) -> NoReturn:
        line = self._parser.CurrentLineNumber
        raise DataError(f"{self._name} is not readable XML: line {line:,} {fault}. Correct it, or export it again.")


def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_local(name): value for name, value in element.items() if not name.startswith("xmlns")}


def _record(element: Element) -> Record:
    groups: dict[str, dict[str, list[Element]]] = {}
    for child in element:
        groups.setdefault(_local(child.tag), {}).setdefault(child.tag, []).append(child)
    record: Record = dict(_attributes(element))
    for name, spellings in groups.items():
        # Of `g:title`, `title` and `media:title`, the first that is filled.
        tags = sorted(spellings, key=lambda tag: (not tag.startswith("g:"), ":" in tag))
        children = next((spellings[tag] for tag in tags if any(map(_is_filled, spellings[tag]))), spellings[tags[0]])
        if any(map(_has_fields, children)):
            record[name] = list(map(_record, children))
            continue
        record[name] = [" ".join(child.itertext()).strip() or child.get("href", "") for child in children]
        attributes: dict[str, list[str]] = {}
        for child in children:
            for attribute, value in _attributes(child).items():
                attributes.setdefault(f"{name}.{attribute}", []).append(value)
        record |= attributes
    return record


def _is_filled(element: Element) -> bool:
    return bool(len(element) or element.attrib or (element.text or "").strip())


def _has_fields(element: Element) -> bool:
    """A description whose HTML was not escaped has child elements too, and is text."""
    if not len(element):
        return False
    texts = [element.text, *(child.tail for child in element)]
    return _local(element[0].tag) not in _MARKUP and not any(text and text.strip() for text in texts)
