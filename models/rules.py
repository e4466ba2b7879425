"""Merchandising rules, as the config and a request write them."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from windowshop.models.query import Placement

Scope = Literal[Placement, "rerank"]

MAX_RULES = 100  # of each kind
MAX_IDS = 10_000  # in one rule
MAX_NAMES = 100  # categories, attributes, or values of one attribute, in one rule
MAX_POSITION = 1000
MAX_FACTOR = 100.0

Entry = TypeVar("Entry")
Several = Annotated[tuple[Entry, ...], Field(strict=False, fail_fast=True)]  # TOML and JSON give lists


class _Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    placements: Several[Scope] | None = Field(default=None, min_length=1, max_length=5, description="By default, all.")


class Selection(_Rule):
    """The items that match every key that is set."""

    ids: Several[str] | None = Field(default=None, max_length=MAX_IDS)
    categories: Several[str] | None = Field(default=None, max_length=MAX_NAMES)
    attributes: dict[str, Annotated[Several[str], Field(max_length=MAX_NAMES)]] = Field(
        default={}, max_length=MAX_NAMES
    )

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if self.ids is None and self.categories is None and not self.attributes:
            raise ValueError("Name the items by `ids`, `categories` or `attributes`")
        return self

    def __hash__(self) -> int:
        return hash((self.ids, self.categories, frozenset(self.attributes.items())))


class Pin(_Rule):
    id: str
    position: int = Field(default=1, ge=1, le=MAX_POSITION)


class Boost(Selection):
    factor: float = Field(ge=1 / MAX_FACTOR, le=MAX_FACTOR, description="An item's position is divided by this.")

    __hash__ = Selection.__hash__


class Cap(_Rule):
    per: str = Field(description='"category", or the name of an attribute.')
    max: int = Field(ge=1, le=MAX_POSITION)


class Rules(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    pins: Several[Pin] = Field(default=(), max_length=MAX_RULES)
    boosts: Several[Boost] = Field(default=(), max_length=MAX_RULES)
    blocks: Several[Selection] = Field(default=(), max_length=MAX_RULES)
    caps: Several[Cap] = Field(default=(), max_length=MAX_RULES)

    def __bool__(self) -> bool:
        return bool(self.pins or self.boosts or self.blocks or self.caps)

    def __add__(self, other: "Rules") -> Self:
        """All rules of both. Where two pins want one position, the `other`'s gets it."""
        return self.model_construct(
            pins=other.pins + self.pins,
            boosts=self.boosts + other.boosts,
            blocks=self.blocks + other.blocks,
            caps=self.caps + other.caps,
        )

    @property
    def ids(self) -> list[str]:
        selected = [item for rule in (*self.boosts, *self.blocks) for item in rule.ids or ()]
        return [pin.id for pin in self.pins] + selected

    @property
    def categories(self) -> list[str]:
        return [name for rule in (*self.boosts, *self.blocks) for name in rule.categories or ()]

    def within(self, scope: Scope) -> Self:
        """Those that hold there."""
        kept = {
            kind: tuple(rule for rule in rules if rule.placements is None or scope in rule.placements)
            for kind, rules in self
        }
        return self.model_copy(update=kept)


NO_RULES = Rules()
