"""Markdown for the UI. Whatever a catalogue says stays text in it."""

import base64
import io
import re
import string
from collections.abc import Sequence
from typing import Any

import dagster as dg
from PIL.Image import Image
from tabulate import tabulate

from windowshop.storage.redaction import escape
from windowshop.storage.tables.values.text import shortened, unlinked

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def table(rows: Sequence[dict[str, Any]]) -> dg.MarkdownMetadataValue:
    cells = [{name: _cell(value) for name, value in row.items()} for row in rows]
    return dg.MetadataValue.md(tabulate(cells, "keys", "github", disable_numparse=True))


def rounded(metadata: dict[str, Any]) -> dict[str, Any]:
    """Dagster shows every digit of a float."""
    return {name: round(value, 2) if isinstance(value, float) else value for name, value in metadata.items()}


def as_text(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", unlinked(escape(text)))


def picture(image: Image, kind: str) -> str:
    image.save(encoded := io.BytesIO(), kind)
    return f"![](data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()})"


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case Image():
            return picture(value, "jpeg")
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"
    return as_text(shortened(str(value)))
