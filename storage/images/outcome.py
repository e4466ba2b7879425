"""What became of one location."""

from enum import StrEnum
from typing import NamedTuple

from windowshop.storage.errors import DataError


class Status(StrEnum):
    OK = "ok"
    NONE = "none"  # the cell is empty
    NOT_FOUND = "not_found"
    DENIED = "denied"  # any other refusal by the server; it may be a firewall's, so a later run asks again
    BROKEN = "broken"  # not an image, or not a whole one
    TOO_LARGE = "too_large"
    REFUSED = "refused"  # by us: a non-public address, a file outside the folder, a malformed location
    UNAVAILABLE = "unavailable"  # a later run tries again
    # These two are stored like any photo, and show no product.
    BLANK = "blank"
    PLACEHOLDER = "placeholder"


# They say nothing of the photo, so they are never final, and many in a row make the crawl leave the host alone.
FAILURES_OF_HOST = (Status.DENIED, Status.UNAVAILABLE)


class Outcome(NamedTuple):
    status: Status
    detail: str | None = None
    content_hash: str | None = None
    etag: str | None = None  # these two let a server say whether its photo has changed
    modified: str | None = None


class PhotoError(DataError):
    """Why a location gives no photo. The crawl records it and goes on."""

    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(detail)
        self.outcome = Outcome(status, str(self))


def too_many_bytes(limit: int) -> PhotoError:
    return PhotoError(Status.TOO_LARGE, f"more than {limit:,} bytes; raise `max_bytes` to accept it")
