"""The config's merchandising rules. They are part of the catalogue, so they change without training."""

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.errors import ModelError
from windowshop.models.filters import Listing
from windowshop.models.rules import Rules
from windowshop.storage.errors import DataError

QUOTED = 5


def check_rules(rules: Rules, catalogue: Catalogue) -> list[str]:
    """Notes on the IDs and categories that match nothing. Those come and go, so they are no error."""
    listing = Listing(catalogue)
    try:
        listing.check_rules(rules)
    except ModelError as error:
        raise DataError(f"The config's `rules` cannot be applied. {error}") from error
    unknown = {
        "IDs": sorted({item for item in rules.ids if item not in listing.rows}),
        "categories": listing.unknown_categories(rules.categories),
    }
    return [
        f"The `rules` name {kind} that no product has ({len(names):,}): {', '.join(map(repr, names[:QUOTED]))}."
        for kind, names in unknown.items()
        if names
    ]
