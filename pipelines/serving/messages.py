"""What the service is asked and what it answers, with the limits on both."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from windowshop.models.filters import Filters
from windowshop.models.placements.explanations import Explanation
from windowshop.models.query import Event, Placement
from windowshop.models.rules import Rules

MAX_ITEMS = 1_000
MAX_K = 1_000
MAX_SESSIONS = 10_000
MAX_RECOMMENDATIONS = 200_000
MAX_MARKS = 50_000  # of a data set; every worker reads them all after each change

# Tried in order, so that a bare ID costs no more than in a list of texts.
Entry = Annotated[str | Event, Field(union_mode="left_to_right")]


class Shopper(BaseModel):
    model_config = ConfigDict(extra="forbid")

    items: list[Entry] = Field(
        default_factory=list,
        max_length=MAX_ITEMS,
        fail_fast=True,
        description="The session's IDs or events, oldest first.",
    )
    user: str | None = Field(
        default=None, repr=False, description="The customer's ID, as in the events. Needs the API key."
    )
    rules: Rules | None = Field(default=None, description="Beside those of the config.")


class Session(Shopper):
    placement: Placement | None = Field(default=None, description="By default the batch's, or else `next`.")
    filters: Filters | None = Field(default=None, description="In a batch, only where the batch has none.")

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.items and not self.model_fields_set & {"items", "user", "placement"}:
            raise ValueError("items: This key is required, unless `user` or `placement` is given")
        return self


class DatasetQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str | None = Field(default=None, description="Needed where several are served.")


class Query(DatasetQuery):
    explain: bool = Field(default=False, description="Give each item's reasons.")


class TopQuery(Query):
    k: int = Field(default=20, ge=1, le=MAX_K, description="How many items.")


class SessionQuery(TopQuery, Session):
    pass


class BatchQuery(TopQuery):
    sessions: list[Session] = Field(max_length=MAX_SESSIONS, fail_fast=True)
    placement: Placement = "next"
    filters: Filters | None = None
    rules: Rules | None = Field(default=None, description="Beside those of the config.")

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if len(self.sessions) * self.k > MAX_RECOMMENDATIONS:
            raise ValueError(f"Sessions times k may be at most {MAX_RECOMMENDATIONS:,}. Send smaller batches")
        # To let one replace the other would quietly drop an exclusion.
        if self.filters and any(session.filters for session in self.sessions):
            raise ValueError("Give filters to the batch or to its sessions, not to both")
        if self.rules and any(session.rules for session in self.sessions):
            raise ValueError("Give rules to the batch or to its sessions, not to both")
        return self


class RerankQuery(Query, Shopper):
    page: list[str] = Field(max_length=MAX_ITEMS, fail_fast=True, description="The IDs to put in order.")


class StockQuery(DatasetQuery):
    sold_out: list[str] = Field(default=[], max_length=MAX_MARKS, fail_fast=True, description="Any ID of each product.")
    in_stock: list[str] = Field(default=[], max_length=MAX_MARKS, fail_fast=True, description="Those that are back.")
    hours: float | None = Field(default=None, gt=0, allow_inf_nan=False, description="End the marks after this time.")

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if not set(self.sold_out).isdisjoint(self.in_stock):
            raise ValueError("An ID is both in `sold_out` and in `in_stock`")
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
    unknown_categories: list[str] = Field(description="Those in the filters or rules that no item has.")
    reasons: list[list[Explanation]] | None = Field(description="With `explain`: each item's, the strongest first.")


class SessionAnswer(Found, Source):
    pass


class RerankAnswer(SessionAnswer):
    items: list[str] = Field(description="Every ID of the page, best first.")
    scores: list[float | None] = Field(description="Null for an item that was not scored.")  # type: ignore[assignment]


class BatchAnswer(Source):
    sessions: list[Found] = Field(description="In the order asked.")


class StockAnswer(Source):
    unknown: list[str] = Field(description="IDs that the model does not know. Their marks hold for a later one.")


class Marks(BaseModel):
    sold_out: list[str]
    in_stock: list[str]


class StockListing(BaseModel):
    datasets: dict[str, Marks] = Field(description="Those that have a model.")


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
