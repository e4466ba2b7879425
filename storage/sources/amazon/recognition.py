"""Which release a file is of, going by its first lines."""

from collections import Counter
from itertools import islice
from pathlib import Path

from windowshop.storage.sources.amazon.lines import BadLineError, parse_record
from windowshop.storage.sources.amazon.releases import RELEASES
from windowshop.storage.tables import limits

SAMPLED_LINES = 20


def releases_like(path: Path, expected: int) -> tuple[int, ...]:
    """The other releases that the file may be of. There are none if most of its lines suit the `expected` one."""
    found = [years for _, line in islice(limits.read_lines(path), SAMPLED_LINES) if (years := _releases_of(line))]
    others = Counter(years for years in found if expected not in years)
    return others.most_common(1)[0][0] if 2 * others.total() > len(found) else ()


def _releases_of(line: bytes) -> tuple[int, ...]:
    for literals in False, True:
        try:
            keys = set(parse_record(line, python_literals=literals))
        except BadLineError:
            continue
        if literals:
            return tuple(year for year, release in RELEASES.items() if release.python_literals)
        break
    else:
        keys = set(line.decode("utf-8-sig", errors="replace").split(","))  # the header of a ratings file
    marked = tuple(year for year, release in RELEASES.items() if keys & release.own_keys)
    return marked or tuple(year for year, release in RELEASES.items() if release.item_key in keys)
