from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

from windowshop.models.statistics import Interval
from windowshop.pipelines.report import charts

MARKUP = '</text><b a="é">&\x00'


def shapes(chart, tag):
    return ElementTree.fromstring(chart.encode("ascii")).findall(f".//{{http://www.w3.org/2000/svg}}{tag}")


def numbers(chart, tag, attribute):
    return [float(shape.get(attribute)) for shape in shapes(chart, tag)]


def tick(chart, words):
    return next(float(text.get("x")) for text in shapes(chart, "text") if text.text == words)


def every_chart(names, values):
    named = dict(zip(names, values, strict=True))
    return [
        charts.intervals({name: Interval(value, value, value) for name, value in named.items()}, "x", zero=True),
        charts.scatter({name: (abs(value) + 0.01, value) for name, value in named.items()}, "x", "y", log_x=True),
        charts.lines({name: [value, None] for name, value in named.items()}, [5, 10], "x", "y"),
        charts.bars({name: [value, None] for name, value in named.items()}, ["a", "b"], "x"),
    ]


def test_marks_stand_where_their_axis_says():
    chart = charts.intervals({"a": Interval(10, 0, 20), "b": Interval(40, 30, 50)}, "hit@20")
    assert numbers(chart, "circle", "cx") == [tick(chart, "10"), tick(chart, "40")]
    chart = charts.scatter({"a": (0.1, 1), "b": (10, 2)}, "seconds", "hit@20", log_x=True)
    assert numbers(chart, "circle", "cx") == [tick(chart, "0.1"), tick(chart, "10")]
    chart = charts.bars({"a": [-10, 30]}, ["x", "y"], "change")
    assert numbers(chart, "rect", "x") == [tick(chart, "-10"), tick(chart, "0")]
    assert numbers(chart, "rect", "width")[1] == pytest.approx(tick(chart, "30") - tick(chart, "0"), abs=0.02)
    first, third, fourth = numbers(charts.lines({"a": [1, None, 2, 4]}, "abcd", "k", "hit"), "circle", "cy")
    assert first - fourth == pytest.approx(3 * (first - third), abs=0.05) and fourth < first


def test_a_name_that_holds_markup_stays_text():
    for chart in every_chart([MARKUP, "b"], [1, 2]):
        assert MARKUP[:-1] in [text.text for text in shapes(chart, "text")] and not shapes(chart, "b")


def test_any_values_stay_inside_the_picture():
    random = np.random.default_rng(0)
    for count in [0, 1, 1, 2, 5, 15, 30]:
        values = (random.normal(size=count) * 10.0 ** random.integers(-4, 5)).round(3).tolist()
        for chart in every_chart([f"model {number}" * (number % 5 + 1) for number in range(count)], values):
            height = float(ElementTree.fromstring(chart).get("height"))
            assert all(0 <= x <= charts.WIDTH for x in numbers(chart, "circle", "cx") + numbers(chart, "text", "x"))
            assert all(0 <= y <= height for y in numbers(chart, "circle", "cy") + numbers(chart, "text", "y"))


def test_the_names_of_points_in_one_place_do_not_cover_each_other():
    chart = charts.scatter({f"model{number}": (3, 7) for number in range(8)}, "x", "y")
    names = [text for text in shapes(chart, "text") if text.text.startswith("model")]
    assert len(names) == 8
    for a, b in combinations(names, 2):
        assert a.get("text-anchor") != b.get("text-anchor") or abs(float(a.get("y")) - float(b.get("y"))) >= 12
