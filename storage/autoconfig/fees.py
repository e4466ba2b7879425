"""Finds the lines that are no products: postage, fees and accounting entries."""

import re

from windowshop.storage.autoconfig.proposal import Proposal
from windowshop.storage.autoconfig.sample import Sample
from windowshop.storage.tables.table import listed


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A short name that ends in one of these is a fee, whatever goes before.
_ENDINGS = _words(
    "fee fees postage surcharge commission adjustment debt writeoff gebühr versandkosten lieferkosten porto "
    "verzendkosten"
)
# These are also in products' names, as in "carriage clock", so all other words of the name must be qualifiers.
_CHARGES = _ENDINGS | _words(
    "post shipping delivery carriage freight handling charge charges discount coupon rebate refund rounding tax vat "
    "duty duties tip gratuity donation deposit insurance protection manual samples adjust versand rabatt pfand frais "
    "livraison envío spedizione"
)
_QUALIFIERS = _words(
    "and of for on de di port gastos spese next same day standard express priority economy international domestic "
    "overseas flat rate free extra additional local bank card payment service packing packaging package parcel order "
    "cost costs sales customs upgrade line entry code cash custom amount"
)
_MOST_WORDS = 5
_MOST_FEES = 200


def is_fee(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", name.casefold())
    if not 0 < len(words) <= _MOST_WORDS or _CHARGES.isdisjoint(words):
        return False
    return words[-1] in _ENDINGS or set(words) <= _CHARGES | _QUALIFIERS


def propose_fees(proposal: Proposal, sample: Sample) -> None:
    """By each ID's usual title, or by the ID itself where it has none. A rare fee may be far down the file."""
    keys = proposal.items or proposal.events
    columns = [
        names if isinstance(names, str) else names[0] for names in (keys["item"], keys.get("text", keys["item"]))
    ]
    titles = sample.of_all_rows("[cell_0, coalesce(mode(cell_1), cell_0)]", "cell_0", *columns)
    fees = {item: title for item, title in titles if is_fee(title)}
    if 0 < len(fees) <= min(_MOST_FEES, len(titles) / 2):  # more are the shop's trade
        proposal.dataset["not_offered"] = list(fees)
        proposal.comments["not_offered"] = (
            "These look like fees, postage or accounting lines, and are never recommended: "
            f"{listed(list(dict.fromkeys(fees.values())))}. Take out any that is a product."
        )
