"""What fills each slot of a shop's site. It works on item indices, for any recommender, and needs no torch."""

from windowshop.models.placements.baselines import best_sellers, co_purchase, own_most_bought
from windowshop.models.placements.routing import Placements
from windowshop.models.placements.sales import Sales
from windowshop.models.query import Placement

__all__ = ["Placement", "Placements", "Sales", "best_sellers", "co_purchase", "own_most_bought"]
