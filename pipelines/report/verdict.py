"""Which model to use and how sure that is, in plain words."""

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.pipelines.report.evidence import Placements
from windowshop.pipelines.report.figures import HIT, Figures
from windowshop.pipelines.report.wording import PLACEMENTS, counted, duration, listed
from windowshop.pipelines.steps.checks import FEWEST_TEST_SESSIONS
from windowshop.pipelines.steps.metadata import ReportVerdict

# A quicker model is worth naming if it takes under half the time, and saves this much.
SECONDS_WORTH_SAVING = 10
LOSS_WORTH_NAMING = 0.1  # as a share of the chosen model's figure


def judge(figures: Figures, placements: Placements) -> ReportVerdict:
    """Validation has made the choice. The test part only says how sure it is."""
    chosen = figures.chosen
    standings = figures.standings
    leads = {name: standing.lead for name, standing in standings.items() if standing.lead}
    if figures.sessions < FEWEST_TEST_SESSIONS:
        return ReportVerdict(
            model=chosen,
            level="thin",
            badge="Too little data to be sure",
            reason=f"It did best on validation, but the test part has only {counted(figures.sessions, 'session')}, "
            f"and it takes {FEWEST_TEST_SESSIONS} or more to confirm a choice. Treat every figure here as rough.",
        )
    if not leads:
        return ReportVerdict(
            model=chosen,
            level="alone",
            badge="Nothing to compare it with",
            reason="It is the only model in the config. Add spop to `models` to see whether it beats popularity.",
        )
    if better := [name for name, lead in leads.items() if lead.significant and lead.value < 0]:
        return ReportVerdict(
            model=chosen,
            level="disputed",
            badge="The test part disagrees",
            reason=f"It did best on validation, but {listed(better)} did better on the test part, by more than chance "
            "explains. Shoppers may have changed between the two periods. Run again with newer events before you "
            "settle on one.",
        )
    if level := [name for name, lead in leads.items() if not lead.significant]:
        reason = f"It did best on validation, but the test part cannot tell it from {listed(level)}."
        if beaten := [name for name in leads if name not in level]:
            reason += f" It is clearly ahead of {listed(beaten)}."
        quickest = min(level, key=lambda name: standings[name].seconds)
        own = standings[chosen].seconds
        if (seconds := standings[quickest].seconds) < min(own / 2, own - SECONDS_WORTH_SAVING):
            reason += f" If time matters, {quickest} trains in {duration(seconds)} instead of {duration(own)}."
            reason += f" It finds {_what_it_loses(figures, placements, quickest)}."
        return ReportVerdict(model=chosen, level="close", badge="The lead is within noise", reason=reason)
    nearest, lead = min(leads.items(), key=lambda pair: pair[1].value)
    others = nearest if len(leads) == 1 else "every other model"
    return ReportVerdict(
        model=chosen,
        level="clear",
        badge="A clear lead",
        reason=f"It did best on validation, and on the test part it beats {others} by more than chance explains. "
        f"Its lead over {nearest} is {lead.value:.2f} points of {SELECTION_METRIC} "
        f"(95% interval {lead.low:.2f} to {lead.high:.2f}).",
    )


def _what_it_loses(figures: Figures, placements: Placements, quick: str) -> str:
    """A model that is level on the whole may still be of no use for new products, or for one placement."""
    chosen = figures.chosen
    pairs = {"of next products": tuple(figures.standings[name].test[HIT].value for name in (quick, chosen))}
    others: dict[str, tuple[float, ...]] = {}
    if new := figures.cold_start.get("unseen"):
        others["of new products"] = new.hits[quick].value, new.hits[chosen].value
    theirs, ours = ({(one.placement, one.shoppers): one for one in placements[name]} for name in (quick, chosen))
    for (placement, shoppers), score in ours.items():
        if placement != "next" and (shoppers == "all" or placement == "for_you") and (placement, shoppers) in theirs:
            others[f'in "{PLACEMENTS[placement].title}"'] = 100 * theirs[placement, shoppers].value, 100 * score.value
    pairs |= {what: pair for what, pair in others.items() if pair[0] < (1 - LOSS_WORTH_NAMING) * pair[1]}
    return listed([f"{low:.1f}% {what} against {high:.1f}%" for what, (low, high) in pairs.items()])
