"""Product text: without its markup, and fit to be shown."""

import html
import re
import textwrap
from html.parser import HTMLParser

_HIDDEN = {"script", "style", "template"}
_INLINE = {"a", "b", "em", "font", "i", "mark", "s", "small", "span", "strong", "sub", "sup", "u"}
_TAG = re.compile(r"<[A-Za-z/!][^<>]*>")
_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f\ud800-\udfff\ufeff]")
_LINK = re.compile(r"(?<=://)|(?<=www)(?=\.)|(?=@[\w-]+\.\w)", re.IGNORECASE)


def plain_text(markup: str) -> str:
    """Drop tags, scripts and styles, resolve entities, and leave single spaces between words."""
    if _TAG.search(markup):
        parser = _TextCollector()
        parser.feed(markup.replace("<![", "<!-["))  # older Pythons raise on a malformed marked section
        parser.close()
        markup = "".join(parser.pieces)
    else:
        markup = html.unescape(markup)
    # Feeds often escape twice: `&amp;amp;`.
    return " ".join(_UNPRINTABLE.sub(" ", html.unescape(markup)).split())


def shortened(text: str) -> str:
    """One line of at most 140 characters."""
    return next(iter(textwrap.wrap(" ".join(text.split())[:300], 140, max_lines=1, placeholder=" …")), "")


def unlinked(text: str) -> str:
    """Markdown makes links of bare addresses even when they are escaped, unless a word joiner stands inside them."""
    return _LINK.sub("\N{WORD JOINER}", text)


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden |= tag in _HIDDEN
        self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        self._hidden &= tag not in _HIDDEN
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.pieces.append(data)

    def _separate(self, tag: str) -> None:
        if tag not in _INLINE:
            self.pieces.append(" ")
