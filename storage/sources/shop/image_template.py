"""The `image` key: a column, or a template such as `images/{article_id:.3}/{article_id}.jpg`."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from string import Formatter

MOST_PHOTOS = 10  # of a product

_NEXT = "\x1e"  # between the photos in a cell, once they are told apart
_URL = re.compile(r"(?:https?:)?//", re.IGNORECASE)
_NEXT_URL = re.compile(r"[\s,;|]+(?=(?:https?:)?//)", re.IGNORECASE)
_NEXT_FILE = re.compile(r"(\.(?:jpe?g|png|webp|gif|avif))\s*[,;|]\s*", re.IGNORECASE)
_FORMAT = re.compile(r"(?:0>(\d{1,2}))?(?:\.(\d{1,2}))?")


class ImageTemplate:
    """A field is a column's name, never Python: `{id}`, `{id:.3}` for its start, `{id:0>10}` to pad with zeros."""

    def __init__(self, setting: str) -> None:
        self.folder: str | None = None  # a local template's fixed start, which its values leave out
        self._parts: list[tuple[str, str | None, str]] = [("", setting, "")]
        if "{" not in setting:
            return
        start = setting[: setting.index("{")].replace("\\", "/")
        if not _URL.match(start) and "/" in start:
            self.folder = start[: start.rindex("/") + 1]
        parts = list(Formatter().parse(setting[len(self.folder or "") :]))
        for _, column, spec, conversion in parts:
            if column == "" or conversion or not _FORMAT.fullmatch(spec or ""):
                raise ValueError("a field of `image` is written {column}, {column:.3} or {column:0>10}")
        self._parts = [(text, column, spec or "") for text, column, spec, _ in parts]
        if not self.columns:
            raise ValueError("`image` names no column")

    @property
    def columns(self) -> list[str]:
        return [column for _, column, _ in self._parts if column]

    def fill(self, cells: Mapping[str, str | None]) -> list[str]:
        """The URLs or paths: none if a cell is empty, and several if a cell lists several."""
        listed = {column: _listed(cells[column] or "") for column in self.columns}
        count = max(map(len, listed.values())) if all(listed.values()) else 0
        return [self._fill({column: some[n % len(some)] for column, some in listed.items()}) for n in range(count)]

    def _fill(self, cells: Mapping[str, str]) -> str:
        filled = "".join(
            text + (_formatted(cells[column], spec) if column else "") for text, column, spec in self._parts
        )
        if not _URL.match(filled):
            return filled.replace("\\", "/")
        return "https:" + filled if filled.startswith("//") else filled


def gallery_cell(cells: Iterable[str]) -> str:
    """One cell that lists the photos of all these."""
    return _NEXT.join(islice(filter(None, cells), MOST_PHOTOS))


def _listed(cell: str) -> list[str]:
    parts = (
        _NEXT_URL.sub(_NEXT, one) if _URL.match(one) else _NEXT_FILE.sub(rf"\1{_NEXT}", one)
        for one in cell.split(_NEXT)
    )
    return list(filter(None, _NEXT.join(parts).split(_NEXT)))[:MOST_PHOTOS]


def _formatted(cell: str, spec: str) -> str:
    """Pad, then cut: `format` does the reverse, which could not give the folder of a padded ID."""
    width, length = _FORMAT.findall(spec)[0]
    return cell.rjust(int(width or 0), "0")[: int(length) if length else None]
