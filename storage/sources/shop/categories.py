"""A cell of categories, as shops fill it: one or several, each a name or a path."""

import re
from collections import Counter
from collections.abc import Collection

from windowshop.storage.tables.table import LIST_SEPARATOR
from windowshop.storage.tables.values.text import plain_text

_BRACKETED = re.compile(r"""\[\s*(["'].*)?\]|\{(.*)\}""", re.DOTALL)  # as JSON, Python and PostgreSQL write lists
_MEMBER = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\s"'][^,]*)""")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_NEXT_LEVEL = re.compile(r"[>›»]|(?<=\S)/(?=\S|$)")
_ENUMERATION = re.compile(r"\s(?:&|and|und|et|y)\s")  # as in "Food, Drink & Tobacco"


def find_separator(cells: Collection[str]) -> str:
    """A comma may be part of a name, so it separates only where the parts recur in other cells. Else the empty text."""
    distinct = {plain_text(cell) for cell in cells if LIST_SEPARATOR not in cell and not _BRACKETED.fullmatch(cell)}
    if any("|" in cell for cell in distinct):
        return "|"
    for separator in ";,":
        parts = {cell: {part.strip() for part in cell.split(separator)} for cell in distinct}
        counts = Counter(part for own in parts.values() for part in own)
        several = [cell for cell in distinct if separator in cell]
        names = (cell for cell in several if not _ENUMERATION.search(cell.split(separator)[1]))
        if several and 2 * sum(any(counts[part] > 1 for part in parts[cell]) for cell in names) >= len(several):
            return separator
    return ""


def split_categories(cell: str, separator: str) -> list[str]:
    """A separator after a backslash is part of the name."""
    if LIST_SEPARATOR in cell:
        names = [plain_text(name) for name in cell.split(LIST_SEPARATOR)]
    elif bracketed := _BRACKETED.fullmatch(cell):
        members = _MEMBER.findall(bracketed[1] or bracketed[2] or "")
        names = [plain_text(_ESCAPE.sub(_unescaped, "".join(member))) for member in members]
    elif separator:
        parts = re.split(rf"(?<!\\){re.escape(separator)}", plain_text(cell))
        names = [part.replace(f"\\{separator}", separator).strip() for part in parts]
    else:
        names = [plain_text(cell)]
    return list(filter(None, names))


def as_path(category: str) -> str:
    """`Home > Kettles` from `Home/Kettles/` or `Home>Kettles`."""
    return " > ".join(filter(None, map(str.strip, _NEXT_LEVEL.split(category))))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else escape[2]
