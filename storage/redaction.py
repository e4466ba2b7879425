"""Text that is safe to show or store: no secret from a URL, and nothing that a terminal would obey."""

import hashlib
import re
from typing import Any

HIDDEN = "***"

# C0 and C1 controls, line and paragraph separators, and the marks that change the direction of text.
CONTROLS = "\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_CONTROL = re.compile(f"[{CONTROLS}]")
_CONTROL_BUT_LAYOUT = re.compile(f"(?![\t\n]|\r\n)[{CONTROLS}]")

# What precedes a host: JSON may escape the slashes, and a URL that was taken for a path has lost one.
_SLASHES = r"(?:\\?/\\?/|(?<=\w\w):/)"
# A password may hold an unescaped / ? # or space, so a colon that starts no port reaches to the next @.
_USER_AND_PASSWORD = r"""[^/\s:@\[]{0,256}:(?!\d*(?:[/\\?#\s,;"']|$))[^@\n]{0,2048}@(?:[^/?#\s]{0,256}@)?"""
_CREDENTIALS = re.compile(rf"({_SLASHES})(?:{_USER_AND_PASSWORD}|[^/?#\s]{{0,2048}}@)")
_BARE_CREDENTIALS = re.compile(r"^[^/\\\s:@]+:[^/\\\s]*@")
# A query or fragment ends at a space, less the punctuation of the sentence around it.
_REST = r"""(?:\S*[^\s.,:;"')])?"""
_QUERY = re.compile(rf"({_SLASHES}[^\s?#]{{1,2048}})[?#]{_REST}|\?[\w.%-]{{1,256}}={_REST}")
_ALIAS_END = re.compile(r"#[0-9a-f]{32}$")


def redact(text: str) -> str:
    """Hide the user, password, query and fragment of every URL in `text`."""
    return _QUERY.sub(rf"\1?{HIDDEN}", _CREDENTIALS.sub(rf"\1{HIDDEN}@", text))


def redact_url(url: str) -> str:
    """The same for a text that is one URL, which may lack its scheme or hold spaces. A file's path stays as it is."""
    start, query, _ = redact(_BARE_CREDENTIALS.sub(f"{HIDDEN}@", url).replace(" ", "\0")).partition(f"?{HIDDEN}")
    return (start + query).replace("\0", " ")


def url_alias(location: str) -> str:
    """The redacted URL and a hash of the whole one, so that ?id=1 and ?id=2 stay apart. Others are their own alias."""
    if not ("?" in location or "@" in location or "#" in location) or is_alias(location):
        return location
    redacted = redact_url(location)
    whole = hashlib.sha256(location.strip().encode(errors="replace")).hexdigest()[:32]
    return location if redacted == location else f"{redacted}#{whole}"


def is_alias(location: str) -> bool:
    return HIDDEN in location and bool(_ALIAS_END.search(location))


def redact_config(config: Any) -> Any:
    """A copy of JSON-like settings with every URL in them redacted."""
    if isinstance(config, dict):
        return {key: redact_config(value) for key, value in config.items()}
    if isinstance(config, list | tuple):
        return [redact_config(value) for value in config]
    return redact_url(config) if isinstance(config, str) else config


def escape(value: str) -> str:
    r"""Spell each control character of one value, such as an ID, as Python does: `\x1b`, `\n`, `\u202e`."""
    return _CONTROL.sub(_spelled, value)


def escape_lines(text: str) -> str:
    """The same for a whole message, which keeps its tabs and line ends."""
    return _CONTROL_BUT_LAYOUT.sub(_spelled, text)


def _spelled(control: re.Match[str]) -> str:
    return control[0].encode("unicode_escape").decode()
