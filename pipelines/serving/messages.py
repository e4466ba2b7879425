"""What the service is asked and what it answers, with the limits on both."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from windowshop.models.filters import Filters
from windowshop.models.placements.explanations import Explanation

MAX_BODY_BYTES = 2_000_000
MAX_BODY_SECONDS = 30
MAX_HEADER_BYTES = 64_000
MAX_ITEMS = 1_000
MAX_K = 1_000
MAX_SESSIONS = 10_000
MAX_RECOMMENDATIONS = 200_000

Items = Annotated[list[str], Field(max_length=MAX_ITEMS, fail_fast=True, description="Item IDs, oldest first.")]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str | None = Field(default=None, description="Needed where several are served.")
    k: int = Field(default=20, ge=1, le=MAX_K, description="How many items.")
    filters: Filters | None = None
    explain: bool = Field(default=False, description="Give each item's reasons.")


class SessionQuery(Query):
    items: Items


class Session(BaseModel):
    model_config = ConfigDict(extra="forbid")

    items: Items
    filters: Filters | None = Field(default=None, description="Only where the batch has none.")


class BatchQuery(Query):
    sessions: list[Session] = Field(max_length=MAX_SESSIONS, fail_fast=True)

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if len(self.sessions) * self.k > MAX_RECOMMENDATIONS:
            raise ValueError(f"Sessions times k may be at most {MAX_RECOMMENDATIONS:,}. Send smaller batches")
        # To let one replace the other would quietly drop an exclusion.
        if self.filters and any(session.filters for session in self.sessions):
            raise ValueError("Give filters to the batch or to its sessions, not to both")
        return self


class Source(BaseModel):
    """The model that answered."""

    dataset: str
    model: str
    version: str


class Found(BaseModel):
    items: list[str] = Field(description="Item IDs, best first. Fewer than k only if fewer pass the filters.")
    scores: list[float]
    unknown: list[str] = Field(description="The session's IDs that the model does not know, which it skipped.")
    reasons: list[list[Explanation]] | None = Field(description="With `explain`: each item's, the strongest first.")


class SessionAnswer(Found, Source):
    pass


class BatchAnswer(Source):
    sessions: list[Found] = Field(description="In the order asked.")


class Health(BaseModel):
    status: Literal["ok", "waiting"]
    waiting: list[str] = Field(description="The data sets that have no model yet.")


class Served(BaseModel):
    model: str | None = None
    version: str | None = None
    loaded: str | None = Field(default=None, description="When it was taken up, in ISO 8601.")
    items: int | None = None
    error: str | None = Field(default=None, description="Why the published model is not the one that is served.")


class Versions(BaseModel):
    windowshop: str
    datasets: dict[str, Served]


class Fault(BaseModel):
    detail: str
