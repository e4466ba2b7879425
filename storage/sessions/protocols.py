"""Named ways to turn events into a split, and the keys that override them."""

import re
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from windowshop.storage.settings import Settings

Repeats = Literal["drop", "keep"]
ProtocolName = Literal["default", "mmsbr-paper", "mmsbr-paper-cold", "mmsbr-code", "srgnn"]
Share = Annotated[float, Field(gt=0, allow_inf_nan=False)]

MAX_SESSION_EVENTS = 10_000

_GAP = re.compile(r"([1-9]\d{0,5}) ?(s|m|min|h|d)")
_UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


@dataclass(frozen=True)
class Protocol:
    """Every choice between the events and the split. The defaults are the `default` protocol."""

    name: str
    # Where times are dates, a gap shorter than a day gives days, so this suits both kinds of log.
    session: str = "30m"
    repeats: Repeats = "drop"
    ties: Literal["hash", "file"] = "hash"
    tie_seed: int = 0
    required: tuple[str, ...] = ()  # columns of PRODUCTS; an item that lacks one is left out
    min_category_size: int = 1
    min_item_count: int = 1
    count_items_in: Literal["train", "all"] = "train"
    max_length: int | None = None
    split_by: Literal["time", "last_days", "user"] = "time"
    split: tuple[float, float, float] = (7, 2, 1)  # for "time"
    test_days: float = 7  # for "last_days"
    # Of sessions that end just as the test days begin. Where times are dates, dropping them loses a whole day.
    on_boundary: Literal["train", "drop"] = "train"
    recent: int = 1  # keep the newest 1/recent
    unseen_items: Literal["keep", "drop"] = "keep"
    max_targets: int = 50  # a session's last ones; more would let one wholesale order or bot decide the scores
    products_from_events: bool = False  # the log decides which products there are, and not a catalogue
    sessions_span_users: bool = False  # a session ID is one session, whichever users have it

    @property
    def gap(self) -> timedelta | None:
        """The longest pause within a session. None where a session is a day."""
        match = _GAP.fullmatch(self.session)
        return timedelta(seconds=int(match[1]) * _UNIT_SECONDS[match[2]]) if match else None

    @property
    def has_timeline(self) -> bool:
        """Whether models may know types, times and customers. The papers' models did not, so their figures must not."""
        return self.name == "default"

    @property
    def whole_catalogue(self) -> bool:
        """Whether items that are in no session can be recommended."""
        return self.min_item_count == 1 and self.unseen_items == "keep"


_PUBLISHED = Protocol(
    "",
    repeats="keep",
    min_item_count=5,
    count_items_in="all",
    unseen_items="drop",
    on_boundary="drop",
    max_targets=MAX_SESSION_EVENTS,
)
_MMSBR = replace(_PUBLISHED, session="day", required=("text", "image"), max_targets=1)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("default"),
        replace(_MMSBR, name="mmsbr-paper"),
        replace(_MMSBR, name="mmsbr-paper-cold", unseen_items="keep"),
        replace(
            _MMSBR,
            name="mmsbr-code",
            required=("text", "image", "price", "category"),
            min_category_size=5,
            ties="file",
            max_length=20,
            split_by="user",
        ),
        replace(_PUBLISHED, name="srgnn", ties="file", split_by="last_days"),
    )
}


class SplitSettings(Settings):
    """The keys of a data set's table that say how it is split. A key left out takes the protocol's value."""

    protocol: ProtocolName = "default"
    session: str | None = None
    repeats: Repeats | None = None
    min_item_count: int | None = Field(default=None, ge=1)
    split: tuple[Share, Share, Share] | None = None
    test_days: Share | None = None
    tie_seed: int | None = None

    @field_validator("session")
    @classmethod
    def _is_day_or_gap(cls, value: str | None) -> str | None:
        if value not in (None, "day") and not _GAP.fullmatch(value or ""):
            raise ValueError(
                'write "day", or a gap such as "90s", "30m", "2h" or "7d"; a column goes in events.session'
            )
        return value

    @field_validator("split", mode="before")
    @classmethod
    def _read_ratio(cls, value: object) -> object:
        shares = value.split(":") if isinstance(value, str) else value
        if isinstance(shares, list | tuple) and len(shares) != 3:
            raise ValueError('give the shares of training, validation and test, such as "7:2:1"')
        return shares

    @field_validator("test_days")
    @classmethod
    def _excludes_split(cls, value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and info.data.get("split") is not None:
            raise ValueError("give split or test_days, not both")
        return value

    def split_overrides(self) -> dict[str, object]:
        """The keys that the user set, other than the protocol's name."""
        return self.model_dump(include=set(SplitSettings.model_fields) - {"protocol"}, exclude_none=True)

    def resolve_protocol(self, **source_defaults: object) -> Protocol:
        """The named protocol, changed first by what the source asks for and then by the user's keys."""
        changes: dict[str, Any] = source_defaults | self.split_overrides()
        if self.split is not None:
            changes["split_by"] = "time"
        elif self.test_days is not None:
            changes["split_by"] = "last_days"
        return replace(PROTOCOLS[self.protocol], **changes)
