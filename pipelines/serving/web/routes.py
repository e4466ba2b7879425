"""What an endpoint takes and gives."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

Answers = dict[int, tuple[type[BaseModel] | None, str]]  # by status: the body's class, and its meaning
Headers = list[tuple[bytes, bytes]]
Receive = Callable[[], Awaitable[dict[str, Any]]]

JSON = "application/json"


class Request(NamedTuple):
    id: str
    headers: Mapping[bytes, bytes]
    body: bytes
    receive: Receive  # returns once the client has left


class Reply(NamedTuple):
    body: bytes
    status: int = 200


Endpoint = Callable[[Request], Awaitable[Reply]]


class Fault(BaseModel):
    detail: str


class RefusalError(Exception):
    """Answered as a `Fault`. The message quotes no customer and no key."""

    def __init__(self, status: int, detail: str, *headers: tuple[bytes, bytes]) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers


class Route(NamedTuple):
    """The endpoint's name and docstring, and the fields after it, go into the description."""

    method: str
    path: str
    endpoint: Endpoint
    answers: Answers
    query: type[BaseModel] | None = None
    media_type: str = JSON
    always_keyed: bool = False
