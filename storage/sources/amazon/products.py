"""The title, category, price and photo in a metadata record of any Amazon release, without the scraper's dirt."""

import re
from itertools import takewhile
from typing import Any, NamedTuple

from windowshop.storage.tables.values.prices import parse_price
from windowshop.storage.tables.values.text import plain_text

Record = dict[str, Any]

_PAGE_SCRIPT = re.compile(r"\bvar \w+ ?=|\.getTime\(\)")  # scraped in place of some titles
_LONGEST_CATEGORY = 60
# Category names are in title case. Feature bullets are sentences, or measurements such as "100% Cotton".
_PROSE = re.compile(r"""(?:^| )(?!with\b|from\b)[a-z]{4,}\b|\w \w+ .*[.!]$|\d%|^Imported$""")
_SIZE_CODE = re.compile(r"\._[^/]*_(?=\.\w+$)")  # the "._SR80,60_" that makes a thumbnail of a photo


class Description(NamedTuple):
    text: str | None
    category: str | None
    price: float | None
    image: str | None


def describe(record: Record) -> Description:
    """A field that is absent, empty or of the wrong type is None."""
    return Description(_title(record), _category(record), parse_price(record.get("price"), "."), _image(record))


def _title(record: Record) -> str | None:
    title = next(iter(_texts(record.get("title"))), "")
    return title if title and not _PAGE_SCRIPT.search(title) else None


def _category(record: Record) -> str | None:
    if "category" in record:
        path = _without_bullets(_texts(record["category"]), set(_texts(record.get("feature"))))
    else:
        paths = _items(record.get("categories"))
        path = _texts(paths[0] if paths and isinstance(paths[0], list) else paths)  # 2014 gives several paths
    return next(filter(None, reversed(path)), None)


def _without_bullets(entries: list[str], features: set[str]) -> list[str]:
    """2018 appends the feature bullets to the path, and does not always repeat them under `feature`."""
    path = list(takewhile(lambda entry: 0 < len(entry) <= _LONGEST_CATEGORY and not _PROSE.search(entry), entries))
    while len(path) > 1 and path[-1] in features:
        path.pop()
    return path


def _image(record: Record) -> str | None:
    views = [view for view in _items(record.get("images")) if isinstance(view, dict)]
    views.sort(key=lambda view: view.get("variant") != "MAIN")
    thumbnails = _strings(record.get("imageURL")) + _strings(record.get("image"))
    candidates = [
        *_strings([view.get(size) for view in views for size in ("large", "hi_res")]),
        *_strings(record.get("imageURLHighRes")),
        *_strings(record.get("imUrl")),
        *(_SIZE_CODE.sub("", url) for url in thumbnails if _is_photo_url(url)),
    ]
    return next(filter(_is_photo_url, candidates), None)


def _is_photo_url(url: str) -> bool:
    placeholder = "/no-img" in url
    return url.startswith(("http://", "https://")) and len(url) < 2000 and url.isprintable() and not placeholder


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _strings(value: object) -> list[str]:
    return [item for item in _items(value) if isinstance(item, str)]


def _texts(value: object) -> list[str]:
    return [plain_text(item) for item in _strings(value)]
