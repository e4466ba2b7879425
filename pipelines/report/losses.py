"""What did not reach the models: photos that failed, rows that were rejected, and what an earlier export still had."""

from dataclasses import dataclass

import pyarrow.compute as pc

from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.report.explorer import read_titles
from windowshop.pipelines.report.past import Past
from windowshop.pipelines.steps.graph import EVENTS
from windowshop.pipelines.steps.tables import read_by_item
from windowshop.storage.images.outcome import Status
from windowshop.storage.tables.values.text import shortened

NAMED = 100  # products for each cause
NOTABLE = 0.05  # a fall in the share of products that have a detail

CAUSES = {
    Status.NOT_FOUND: "the file or address does not exist",
    Status.UNAVAILABLE: "it could not be reached, and will be tried again",
    Status.DENIED: "the server refused it",
    Status.BROKEN: "the file is not a whole picture",
    Status.TOO_LARGE: "the file is too large",
    Status.REFUSED: "its address is not allowed",
    Status.BLANK: "the picture is blank",
    Status.PLACEHOLDER: "the picture is a placeholder",
}


@dataclass(frozen=True)
class LostPhotos:
    cause: str
    count: int
    products: list[tuple[str, str]]  # the first few IDs, with their titles


@dataclass(frozen=True)
class Losses:
    photos: list[LostPhotos]
    most_photos: bool  # whether more were lost than arrived
    rejected: dict[str, int]  # rows by reason
    unmatched_events: int
    files: dict[str, tuple[int, int]]  # the events before and now, of each file that is gone or shorter
    details: list[str]  # those that notably fewer products have than before

    def __bool__(self) -> bool:
        return any(vars(self).values())


def losses(data: Dataset, past: Past) -> Losses:
    ingested = EVENTS.metadata(data.layout)
    now = past.latest
    before = past.before or now
    assert now and before
    files = {name: (events, now.files.get(name, 0)) for name, events in before.files.items()}
    photos = _photos(data)
    return Losses(
        photos=photos,
        most_photos=sum(lost.count for lost in photos) > now.details.get("image", 0),
        rejected=ingested.rejected,
        unmatched_events=ingested.unmatched_events if data.source.has_shop_catalogue else 0,
        files={name: (then, left) for name, (then, left) in files.items() if left < then},
        details=[
            name
            for name, count in now.details.items()
            if before.details.get(name, 0) / before.products - count / now.products > NOTABLE
        ],
    )


def _photos(data: Dataset) -> list[LostPhotos]:
    table = read_by_item(data, "images", "status").append_column("title", read_titles(data))
    found = []
    for status, cause in CAUSES.items():
        if len(rows := table.filter(pc.equal(table["status"], status.value))):
            named = [(row["item_id"], shortened(row["title"] or "")) for row in rows.slice(0, NAMED).to_pylist()]
            found.append(LostPhotos(cause, len(rows), named))
    return found
