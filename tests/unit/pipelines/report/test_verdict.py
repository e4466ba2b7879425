import pytest

from windowshop.models.statistics import Difference
from windowshop.pipelines.report.figures import Figures, Standing
from windowshop.pipelines.report.verdict import duration, judge

AHEAD, FAR_AHEAD = Difference(2, 1, 3, 0.01), Difference(9, 8, 10, 0.001)
LEVEL, BEHIND = Difference(0.5, 0.1, 0.9, 0.2), Difference(-2, -3, -1, 0.01)


def verdict(sessions=500, seconds=600, **leads):
    standings = {"mine": Standing(0, {}, None, (0, 0), 0, seconds)}
    standings |= {name: Standing(0, {}, lead, (0, 0), 0, 3) for name, lead in leads.items()}
    return judge(Figures(sessions, sessions, standings, {}, {}, {}))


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


def test_durations_read_naturally():
    assert [*map(duration, (0.004, 2.34, 61, 150, 9000))] == ["under 0.1 s", "2.3 s", "61 s", "2.5 min", "2.5 h"]
