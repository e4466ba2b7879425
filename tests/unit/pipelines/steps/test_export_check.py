"""Which losses of sessions are a shop's own life. The expected shares are counted by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from windowshop.pipelines.steps.models.gate import export_check
from windowshop.pipelines.steps.models.gate.export import Product
from windowshop.pipelines.steps.models.gate.export_check import lost_share


def days(first, last, count=100):
    return dict.fromkeys(range(first, last + 1), count)


MONTH = days(1, 20)


@pytest.mark.parametrize(
    ("then", "now", "share"),
    [
        (MONTH, days(1, 21), 0),
        (MONTH, days(8, 27), 0),  # a week has rolled
        (MONTH, days(6, 20) | {25: 1}, 0),  # five days, with the shop closed
        (MONTH, days(50, 69), 0),
        (MONTH | {20: 2000}, days(2, 21), 0),  # a crawler was taken out
        (days(1, 19) | {14_000: 100}, days(2, 21), 0),  # a wrong day was corrected
        (MONTH | {14_000: 100}, days(2, 21) | {14_000: 100}, 0),
        (MONTH, days(6, 21), 0),  # the oldest of four files was deleted
        (MONTH, days(31, 50, 10), 0),  # a quiet month after a busy one
        (MONTH, days(2, 21, 40), 18 * 60 / 2000),
        (MONTH, days(2, 5) | days(11, 21), 0.25),
        (MONTH, days(14, 21), 0.35),  # 13 days have gone: one has rolled out, and five may go at once
        (MONTH, days(14, 21) | {14_000: 1}, 0.3),  # a wrong date excuses one day, and not years
        (MONTH, days(1, 10), 0.5),
        (MONTH, days(-6, 13), 0.35),  # last week's file
    ],
)
def test_the_share_of_sessions_that_vanished(then, now, share):
    assert lost_share(then, now) == pytest.approx(share)


@given(st.lists(st.integers(1, 500), min_size=2, max_size=60), st.integers(1, 30), st.data())
def test_a_window_that_rolls_over_any_traffic_loses_nothing(counts, window, data):
    ends = sorted(data.draw(st.integers(0, len(counts) - 1)) for _ in "ab")
    then, now = ({day: count for day, count in enumerate(counts) if end - window < day <= end} for end in ends)
    assert lost_share(then, now) == 0


@pytest.mark.parametrize(("names_kept", "passes"), [(12, True), (30, False)])
def test_a_season_may_bring_some_names_back_under_new_ids_but_not_all(names_kept, passes):
    then = {f"old{n}": Product(True, f"Name {n}", None, None, None) for n in range(90)}
    now = dict(list(then.items())[30:])
    now |= {f"new{n}": Product(True, f"{'Name' if n < names_kept else 'New'} {n}", None, None, None) for n in range(30)}
    findings = list(export_check._lost_products(then, now, dict.fromkeys(then, 1 / 90), pinned=False))
    assert (not findings) == passes
