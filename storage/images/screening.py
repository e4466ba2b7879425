"""Which of the photos that arrived show no product, and so count as missing."""

from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from windowshop.storage.images.blank import examine
from windowshop.storage.images.crawl import CRAWLED
from windowshop.storage.images.outcome import Status
from windowshop.storage.images.placeholders import find_placeholders
from windowshop.storage.images.store import ImageStore

NAMED = 10  # locations of blank photos, and placeholders


def screen(crawled: pa.Table, items: pa.Table, store: ImageStore) -> pa.Table:
    """`crawled`, which has a row for each item, with the statuses `blank` and `placeholder`. The hashes stay."""
    columns = crawled.to_pydict()
    hashes = columns["content_hash"]
    examined = examine(store, set(filter(None, hashes)))
    pictures = [examined[key].pixels if key and not examined[key].blank else None for key in hashes]
    placeholders = find_placeholders(pictures, items)
    first: dict[str, str] = {}
    for row, (key, picture) in enumerate(zip(hashes, pictures, strict=True)):
        if key and not picture:
            columns["status"][row] = Status.BLANK.value
            columns["detail"][row] = examined[key].blank
        elif picture in placeholders:
            location = first.setdefault(picture, columns["location"][row])
            columns["status"][row] = Status.PLACEHOLDER.value
            columns["detail"][row] = f"{placeholders[picture]:,} unrelated products share the photo {location}"
    return pa.table(columns, schema=CRAWLED)


def usable(images: pa.Table) -> pa.ChunkedArray:
    """Each row's content hash, or null where its photo counts as missing."""
    return pc.if_else(pc.equal(images["status"], Status.OK.value), images["content_hash"], None)


def describe_unusable(images: pa.Table) -> Iterator[str]:
    """Sentences that name the blank photos and the placeholders. `images` has `item_id` too."""
    blank = {row["location"]: row["detail"] for row in _rows(images, Status.BLANK)}
    if blank:
        named = [f"{location} ({detail})" for location, detail in list(blank.items())[:NAMED]]
        more = f", and {len(blank) - NAMED:,} more" if len(blank) > NAMED else ""
        yield f"BLANK photos count as missing: {', '.join(named)}{more}."
    sharing = defaultdict(list)
    for row in _rows(images, Status.PLACEHOLDER):
        sharing[row["detail"]].append(row["item_id"])
    for detail, ids in sorted(sharing.items(), key=lambda pair: -len(pair[1]))[:NAMED]:
        yield f"A PLACEHOLDER counts as missing: {detail}, such as {', '.join(ids[:3])}."


def _rows(images: pa.Table, status: Status) -> list[dict[str, str]]:
    return list(images.filter(pc.equal(images["status"], status.value)).to_pylist())
