import math
from typing import Annotated

from pydantic import Field, SecretStr, StringConstraints, field_validator

from windowshop.storage.settings import Settings

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]


class CrawlSettings(Settings):
    """How photos are fetched. Times are in seconds."""

    allow_hosts: tuple[str, ...] = ()  # "host" or "host:port" that may have a non-public address
    concurrency: int = Field(default=32, ge=1)  # requests in flight
    per_host: int = Field(default=16, ge=1)  # of those, to one host
    rate: float = Field(default=math.inf, gt=0)  # requests a second, to one host
    headers: dict[str, dict[HeaderName, SecretStr]] = Field(default_factory=dict)  # by "host" or "host:port"
    proxy: SecretStr | None = None  # this and a header's value may be "env:NAME"
    timeout: float = Field(default=30, gt=0)  # for one request, from connecting to its last byte
    retries: int = Field(default=4, ge=0)  # further attempts after a transient failure
    backoff: float = Field(default=0.5, ge=0)  # the first wait; it doubles
    max_wait: float = Field(default=120, ge=0)  # a host whose Retry-After is longer is left for a later run
    give_up_after: int = Field(default=32, ge=1)  # so is a host where this many URLs in a row fail or are denied
    max_bytes: int = Field(default=25_000_000, ge=1)  # of one photo
    retry_missing: bool = False  # ask again for photos whose failure was final, such as a 404
    recheck_seconds: float = Field(default=2, ge=0)  # what a run spends on asking whether photos were replaced
    recheck_days: float = Field(default=7, ge=0)  # a URL not asked for this long is asked, however long that takes

    @field_validator("headers", mode="before")
    @classmethod
    def _by_host(cls, headers: object) -> object:
        if isinstance(headers, dict) and not all(
            isinstance(table, dict) and "/" not in host for host, table in headers.items()
        ):
            raise ValueError('name the host that gets them, as in { "cdn.example.com" = { X-Token = "env:TOKEN" } }')
        return headers
