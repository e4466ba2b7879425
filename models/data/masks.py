"""Masks of items that are worked out once for many requests. A read-only mask is known by its identity."""

from collections.abc import Callable
from typing import Generic, TypeVar

from windowshop.models.data.spans import Flags

MASKS_KEPT = 32
Result = TypeVar("Result")


def read_only(mask: Flags) -> Flags:
    mask.flags.writeable = False
    return mask


def narrowed(mask: Flags, allowed: Flags | None) -> Flags:
    """The items of both. It can be known by its identity if `allowed` can."""
    both = mask.copy() if allowed is None else mask & allowed
    return both if allowed is not None and allowed.flags.writeable else read_only(both)


class ByMask(Generic[Result]):
    """A function of a mask, which remembers its results for None and for read-only masks."""

    def __init__(self, function: Callable[[Flags | None], Result]) -> None:
        self._function = function
        self._known: dict[int, tuple[Flags | None, Result]] = {}  # it holds each mask, so no other gets its `id`

    def __call__(self, mask: Flags | None) -> Result:
        if known := self._known.get(id(mask)):
            return known[1]
        result = self._function(mask)
        if mask is None or not mask.flags.writeable:
            if len(self._known) >= MASKS_KEPT:
                self._known.clear()
            self._known[id(mask)] = mask, result
        return result
