"""Why an item is recommended, in the shop's own IDs and in words."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import pyarrow as pa

from windowshop.models.recommenders.base import ReasonKind

Kind = Literal[ReasonKind, "popular", "chosen_with", "priced_like", "also_offered", "pinned", "boosted", "not_scored"]
Evidence = tuple[Kind, int | None]  # a reason, with the row of the item that it names

SENTENCES: dict[Kind, str] = {
    "seen_before": "Seen earlier in this session.",
    "bought_before": "Bought before.",
    "carted_before": "Put in the cart before.",
    "viewed_before": "Seen on an earlier visit.",
    "bought_with": "Often bought with {}.",
    "same_category": "In the same category as {}.",
    "fits_history": "Fits this customer's earlier choices.",
    "often_follows": "Often follows {}.",
    "often_with": "Often in the same session as {}.",
    "looks_like": "Looks like {}.",
    "reads_like": "Described like {}.",
    "trending": "Trending now.",
    "fits": "Fits this session as a whole.",
    "popular": "Popular in this shop.",
    "chosen_with": "Has been chosen together with {}.",
    "priced_like": "Priced like {}.",
    "also_offered": "Also offered in this shop.",
    "pinned": "Chosen by the shop.",
    "boosted": "Promoted by the shop.",
    "not_scored": "On the page as it was given.",
}

COLUMN_TYPE = pa.list_(pa.struct([(name, pa.string()) for name in ("kind", "item_id", "text")]))


@dataclass(frozen=True)
class Explanation:
    kind: Kind
    item_id: str | None  # the session's item that this one follows, goes with or resembles
    text: str


@lru_cache(maxsize=4096)  # a session's recommendations share a few reasons
def explanation(kind: Kind, item_id: str | None = None) -> Explanation:
    return Explanation(kind, item_id, SENTENCES[kind].format(item_id or "this session's items"))


def as_column(reasons: list[list[Explanation]]) -> pa.Array:
    return pa.array([[vars(reason) for reason in row] for row in reasons], COLUMN_TYPE)
