"""What a request says about a shopper. Python, the command line and the HTTP service share this definition."""

import math
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Placement = Literal["next", "similar", "together", "trending"]
User = str | int | float

_LATEST_SECONDS = 1e11  # a larger epoch number is in a finer unit
_LATEST_NANOSECONDS = 1e20


def parse_time(value: Any) -> datetime | float | None:
    """A datetime, which may lack a zone, or seconds since 1970. None stands for a missing time."""
    if hasattr(value, "as_py"):  # Arrow's
        value = value.as_py()
    elif hasattr(value, "item"):  # NumPy's
        value = value.astype("datetime64[us]").item() if value.dtype.kind == "M" else value.item()
    if value is None or value != value or value == "":
        return None
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= (number := float(value)) < _LATEST_NANOSECONDS and not isinstance(value, bool):
            return number / 1000.0 ** max(0, math.floor(math.log(max(number, 1) / _LATEST_SECONDS, 1000)) + 1)
    with suppress(ValueError, AttributeError):
        return datetime.fromisoformat(value.strip())
    raise ValueError("A time is ISO 8601 text such as 2027-01-02T10:00:00Z, a datetime, or an epoch number")


class Event(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    id: str
    type: str | None = Field(default=None, description="view, cart, purchase, or the shop's own word for one.")
    time: Annotated[datetime | float | str | None, BeforeValidator(parse_time)] = Field(
        default=None, description="ISO 8601, or an epoch number in any unit."
    )


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    items: list[str | Event] = Field(default=[], fail_fast=True, description="The session so far, oldest first.")
    user: User | None = Field(default=None, repr=False, description="The customer's ID, as in the events.")
    placement: Placement = "next"
