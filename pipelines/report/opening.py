"""What a shop's manager asks first: how much better than best sellers is the model that is served?"""

from dataclasses import dataclass
from typing import Literal

from windowshop.models.placements.evaluation import PlacementScore, Shoppers
from windowshop.models.placements.routing import Route
from windowshop.models.statistics import Difference

SHOWN_AS_FACTOR = 1.5  # a smaller gain reads better in percent

Outcome = Literal["better", "unclear", "worse"]


@dataclass(frozen=True)
class Gain:
    """One placement against best sellers, for some shoppers. Figures are fractions."""

    ours: float
    best_sellers: float
    outcome: Outcome
    rival: tuple[float, Outcome] | None  # another simple list that does better than best sellers

    @property
    def amount(self) -> tuple[str, str, str]:
        """How much better it is, and the words that lead from there to "best sellers"."""
        if not self.best_sellers:
            return "more", "often", "than"
        factor = self.ours / self.best_sellers
        if factor < SHOWN_AS_FACTOR:
            return f"{factor - 1:.0%} more", "often", "than"
        return f"{factor:.{int(factor < 10)}f}\N{MULTIPLICATION SIGN}", "as often", "as"


def gains(scores: list[PlacementScore]) -> dict[Route, dict[Shoppers, Gain]]:
    """Of each placement, the one for all its shoppers comes first."""
    found: dict[Route, dict[Shoppers, Gain]] = {}
    for score in scores:
        if score.over_best_sellers:
            best_sellers = next(iter(score.baselines.values()))
            best = score.baselines[score.best_baseline]
            rival = (best, _outcome(score.lead)) if best > best_sellers else None
            gain = Gain(score.value, best_sellers, _outcome(score.over_best_sellers), rival)
            found.setdefault(score.placement, {})[score.shoppers] = gain
    return found


def _outcome(lead: Difference) -> Outcome:
    return "unclear" if not lead.significant else "better" if lead.value > 0 else "worse"
