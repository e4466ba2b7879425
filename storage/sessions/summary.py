"""What a split leaves behind: the `sessions` and `items` tables, and an account of how they came about."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from windowshop.storage.sessions.protocols import Repeats
from windowshop.storage.store.disk import digest, replacing, write_json, write_table
from windowshop.storage.store.layout import Layout

PARTS = ("train", "validation", "test")
# Where a protocol has no validation part, it is the last tenth of the training sessions.
VALIDATION_DIVISOR = 10


class Step(BaseModel):
    """What is left after one filter."""

    step: str
    events: int
    sessions: int
    items: int  # distinct items in those sessions


class Ties(BaseModel):
    """What the audit needs to know about times, which the `sessions` table no longer holds."""

    share: float  # of the steps from one event of a session to the next
    file_order: bool


class SplitReport(BaseModel):
    protocol: str
    repeats: Repeats
    events: int  # in the sessions that are kept
    sessions: int
    items: int  # rows of the `items` table
    parts: dict[str, int]  # part → sessions
    examples: dict[str, int]  # part → targets
    steps: list[Step]
    hash: str
    notes: list[str] = []


def validation_size(sessions: int) -> int:
    return max(1, sessions // VALIDATION_DIVISOR)


def flatten(sessions: pa.Table) -> tuple[NDArray[Any], NDArray[Any]]:
    """All sessions' items end to end, and each session's length."""
    return pc.list_flatten(sessions["items"]).to_numpy(), pc.list_value_length(sessions["items"]).to_numpy()


def save_split(
    layout: Layout,
    sessions: pa.Table,
    items: pa.Table,
    *,
    protocol: str,
    repeats: Repeats,
    steps: list[Step],
    notes: list[str],
    ties: Ties | None,
) -> SplitReport:
    """Write both tables or neither, since one holds row numbers of the other."""
    values, lengths = flatten(sessions)
    first_targets = sessions["first_target"].to_numpy()
    in_part = {part: pc.equal(sessions["part"], part).to_numpy() for part in PARTS}
    parts = {part: int(rows.sum()) for part, rows in in_part.items()}
    content = hashlib.sha256()
    for array in (values, lengths, first_targets):
        content.update(np.ascontiguousarray(array, dtype="<i4").data)

    with replacing(layout.table("sessions")) as sessions_path, replacing(layout.table("items")) as items_path:
        write_table(sessions, sessions_path)
        write_table(items, items_path)
        write_json({"ties": ties and ties.model_dump()}, layout.metadata("ties"))
    return SplitReport(
        protocol=protocol,
        repeats=repeats,
        events=len(values),
        sessions=len(sessions),
        items=len(items),
        parts=parts,
        examples={part: int((lengths - first_targets)[rows].sum()) for part, rows in in_part.items()},
        steps=steps,
        hash=digest(content.hexdigest(), parts, items["item_id"].to_pylist()),
        notes=notes,
    )
