import pytest

from windowshop.models.placements.evaluation import PlacementScore
from windowshop.models.statistics import Difference, Interval
from windowshop.pipelines.report.figures import Figures, Slice, Standing
from windowshop.pipelines.report.opening import gains
from windowshop.pipelines.report.verdict import judge
from windowshop.pipelines.report.wording import days, duration, price

AHEAD, FAR_AHEAD = Difference(2, 1, 3, 0.01), Difference(9, 8, 10, 0.001)
LEVEL, BEHIND = Difference(0.5, 0.1, 0.9, 0.2), Difference(-2, -3, -1, 0.01)


def exactly(value):
    return Interval(value, value, value)


def score(placement, value, best_sellers=0.1, other=0, lead=AHEAD, gain=AHEAD):
    lists = {"best sellers": best_sellers, "other": other}
    return PlacementScore(placement, "all", "hit@10", 100, value, lists, max(lists, key=lists.get), lead, gain)


def verdict(sessions=500, seconds=600, **leads):
    standings = {"mine": Standing(0, {"hit@20": exactly(40)}, None, (0, 0), 0, seconds)}
    standings |= {name: Standing(0, {"hit@20": exactly(39)}, lead, (0, 0), 0, 3) for name, lead in leads.items()}
    new = {"unseen": Slice(50, {"mine": exactly(12)} | dict.fromkeys(leads, exactly(0)))}
    figures = Figures(
        sessions=sessions, examples=sessions, standings=standings, cold_start=new, lengths={}, added={}, findings=[]
    )
    placements = {name: [score("together", 0.1), score("similar", 0.29)] for name in leads}
    return judge(figures, placements | {"mine": [score("together", 0.2), score("similar", 0.3)]})


@pytest.mark.parametrize(
    ("given", "level", "words"),
    [
        ({"a": FAR_AHEAD, "b": AHEAD}, "clear", "over b is 2.00 points of ndcg@20 (95% interval 1.00 to 3.00)"),
        ({"a": LEVEL, "b": AHEAD, "c": LEVEL}, "close", "cannot tell it from a and c. It is clearly ahead of b."),
        ({"a": Difference(-1, -3, 1, 0.3)}, "close", "cannot tell it from a."),
        ({"a": LEVEL, "b": BEHIND}, "disputed", "but b did better on the test part"),
        ({"sessions": 1, "a": FAR_AHEAD}, "thin", "only 1 session,"),
        ({}, "alone", "the only model"),
    ],
)
def test_the_verdict_says_how_sure_the_choice_is(given, level, words):
    assert verdict(**given).level == level and words in verdict(**given).reason


def test_a_quicker_model_is_named_only_if_it_is_as_good_and_saves_real_time():
    assert "a trains in 3.0 s instead of 10.0 min" in verdict(a=LEVEL).reason
    assert "trains in" not in verdict(a=AHEAD).reason + verdict(seconds=9, a=LEVEL).reason


def test_advice_to_use_a_quicker_model_says_what_it_loses():
    assert verdict(a=LEVEL).reason.endswith(
        "It finds 39.0% of next products against 40.0%, 0.0% of new products against 12.0% "
        'and 10.0% in "Bought together" against 20.0%.'
    )


def test_a_gain_over_best_sellers_is_claimed_only_where_it_is_clear():
    def gain(*figures, **leads):
        return gains([score("next", *figures, **leads)])["next"]["all"]

    amounts = [" ".join(gain(*pair).amount) for pair in [(0.32, 0.1), (0.12, 0.1), (0.5, 0.02), (0.1, 0)]]
    assert amounts == [
        "3.2\N{MULTIPLICATION SIGN} as often as",
        "20% more often than",
        "25\N{MULTIPLICATION SIGN} as often as",
        "more often than",
    ]
    assert [gain(0.2, gain=lead).outcome for lead in (AHEAD, LEVEL, BEHIND)] == ["better", "unclear", "worse"]
    assert gain(0.2).rival is None and gain(0.2, other=0.3, lead=BEHIND).rival == (0.3, "worse")


def test_dates_are_the_shops_own_days_and_small_prices_keep_their_digits():
    ends = "2025-12-31T01:00:00", "2025-12-31T23:30:00"
    assert days(*ends, timezone="UTC") == "31 December 2025" and days(None, None, timezone="UTC") == ""
    assert days(*ends, timezone="Europe/Berlin") == "31 December 2025 to 1 January 2026"
    assert days(*ends, timezone="America/Chicago") == "30 to 31 December 2025"
    assert [*map(price, (0.0339, 0.5, 1250))] == ["0.0339", "0.50", "1,250.00"]


def test_durations_read_naturally():
    assert [*map(duration, (0.004, 2.34, 61, 150, 9000))] == ["under 0.1 s", "2.3 s", "61 s", "2.5 min", "2.5 h"]
