"""Which model to use and how sure that is, in plain words."""

from collections.abc import Sequence

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.pipelines.report.figures import Figures
from windowshop.pipelines.steps.checks import FEWEST_TEST_SESSIONS
from windowshop.pipelines.steps.metadata import ReportVerdict

# A quicker model is worth naming if it takes under half the time, and saves this much.
SECONDS_WORTH_SAVING = 10


def judge(figures: Figures) -> ReportVerdict:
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


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return "under 0.1 s"
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
