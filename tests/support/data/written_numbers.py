"""Hypothesis strategies for numbers as shops write them."""

from decimal import Decimal

from hypothesis import strategies as st

MARKS = st.sampled_from(".,")
_UNITS = ["{}", "{}", "${}", "{} €", "€\xa0{}", "CHF {}", "{} kr.", "Rs.{}", "{} kg"]
_NEGATIVES = ["-{}", "−{}", "({})", "{}-"]


@st.composite
def written_numbers(draw, mark):
    """A number, and one spelling of it that has `mark` as its decimal mark."""
    places = draw(st.integers(0, 4))
    size = Decimal(draw(st.integers(0, 10 ** draw(st.integers(1, 11))))).scaleb(-places)
    thousands = draw(st.sampled_from(["", ",."[mark == ","], " ", "\u202f", "'", "’"]))
    text = f"{size:,f}".translate({ord(","): thousands, ord("."): mark})
    is_negative = draw(st.integers(0, 3)) == 3
    if is_negative:
        text = draw(st.sampled_from(_NEGATIVES)).format(text)
    return float(-size if is_negative else size), draw(st.sampled_from(_UNITS)).format(text)
