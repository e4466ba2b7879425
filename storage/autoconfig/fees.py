"""Finds the lines that are no products: postage, fees and accounting entries."""

import re

from windowshop.storage.autoconfig.proposal import Proposal
from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.tables.table import listed


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These make a fee of a name with one other word, such as a marketplace's.
_ENDINGS = _words("fee fees postage surcharge commission writeoff gebühr versandkosten lieferkosten verzendkosten")
# These are also in products' names, as in "carriage clock", so all other words of the name must be qualifiers.
_CHARGES = _ENDINGS | _words(
    "post shipping delivery carriage freight handling charge charges discount coupon rebate refund rounding tax vat "
    "duty duties tip gratuity donation deposit insurance protection manual samples adjust versand rabatt pfand frais "
    "livraison envío spedizione adjustment debt porto"
)
_QUALIFIERS = _words(
    "and of for on de di port gastos spese next same day standard express priority economy international domestic "
    "overseas flat rate free extra additional local bank card payment service packing packaging package parcel order "
    "cost costs sales customs upgrade line entry code cash custom amount bad stock inventory price balance"
)
_CODE = re.compile(r"\S*\d\S*")
_MOST_WORDS = 5
_MOST_FEES = 200


def is_fee(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", name.casefold())
    if not 0 < len(words) <= _MOST_WORDS or _CHARGES.isdisjoint(words):
        return False
    others = set(words) - _CHARGES - _QUALIFIERS
    return words[-1] != "card" and len(others) <= (words[-1] in _ENDINGS)


def _names(columns: str | list[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else columns


def propose_fees(proposal: Proposal, sample: Sample) -> None:
    """By each ID's usual title, or by the ID itself where it has none. A rare fee may be far down the file."""
    keys = proposal.items or proposal.events
    ids = [*_names(keys["item"]), *_names(keys.get("alias", []))]  # a fee often has no SKU
    any_id = f"coalesce({', '.join(f'cell_{number}' for number in range(1, len(ids) + 1))})"
    title = _names(keys.get("text", ids))[0]
    titles = sample.of_all_rows(f"[{any_id}, coalesce(mode(cell_0), {any_id})]", any_id, title, *ids)
    # An ID such as TIP-001 is no name.
    fees = {item: name for item, name in titles if is_fee(name) and not _CODE.fullmatch(name)}
    if 0 < len(fees) <= min(_MOST_FEES, len(titles) / 2):  # more are the shop's trade
        proposal.dataset["not_offered"] = list(fees)
        proposal.comments["not_offered"] = (
            "These look like fees, postage or accounting lines, and are never recommended: "
            f"{listed(list(dict.fromkeys(fees.values())))}. Take out any that is a product."
        )
