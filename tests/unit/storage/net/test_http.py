from datetime import UTC, datetime

import pytest

from windowshop.storage.net import http


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        (" 1.5 ", 1.5),
        ("Wed, 21 Oct 2015 07:28:30 GMT", 30),
        ("Wed Oct 21 07:29:00 2015", 60),
        ("Wed, 21 Oct 2015 07:00:00 GMT", 0),
        *[(unreadable, 0) for unreadable in (None, "", "soon", "-3", "nan")],
    ],
)
def test_retry_after(header, seconds):
    assert http.retry_after(header, now=datetime(2015, 10, 21, 7, 28, tzinfo=UTC)) == seconds


def test_backoff_doubles_up_to_a_limit():
    assert 2 <= http.backoff(0.5, 3) <= 4
    assert 15 <= http.backoff(0.5, 5000) <= 30
