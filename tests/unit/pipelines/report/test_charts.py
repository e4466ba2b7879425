import base64
import io
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageColor

from windowshop.models.statistics import Interval
from windowshop.pipelines.orchestration.assets.curves import curves
from windowshop.pipelines.report import charts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def elements(chart, tag):
    return ElementTree.fromstring(chart.encode("ascii")).findall(f".//{{*}}{tag}")


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d[\d.]*", text)]


def marks(chart):
    """The path of each dot or bar, by its tooltip."""
    return {group.findtext("{*}title"): group.find(".//{*}path") for group in elements(chart, "title/..")}


def dots(chart):
    """x and y of each, shape (dots, 2)."""
    moves = [path.get("transform") for path in marks(chart).values()]
    return np.reshape([numbers(move) for move in moves if move], (-1, 2))


def tick(chart, words):
    return next(float(text.get("x")) for text in elements(chart, "text") if text.text == words)


def every_chart(names, values):
    named = dict(zip(names, values, strict=True))
    return [
        charts.intervals({name: Interval(value, value, value) for name, value in named.items()}, "x", zero=True),
        charts.lines({name: [value, None] for name, value in named.items()}, [5, 10], "x", "y"),
        charts.bars({name: [value, None] for name, value in named.items()}, ["a", "b"], "x"),
    ]


def test_marks_stand_where_their_axis_says():
    chart = charts.intervals({"a": Interval(10, 0, 20), "b": Interval(40, 30, 50)}, "hit@20")
    assert list(marks(chart)) == ["a: 10.00 (0.00 to 20.00)", "b: 40.00 (30.00 to 50.00)"]
    assert dots(chart)[:, 0] == pytest.approx([tick(chart, "0") * 0.75 + tick(chart, "40") * 0.25, tick(chart, "40")])
    chart = charts.bars({"a": [-10, 30]}, ["x", "y"], "change")
    for bar, end in zip(marks(chart).values(), ["\N{MINUS SIGN}10", "30"], strict=True):
        assert set(numbers(bar.get("d"))[::2]) == {tick(chart, "0"), tick(chart, end)}
    first, third, fourth = dots(charts.lines({"a": [1, None, 2, 4]}, "abcd", "k", "hit"))[:, 1]
    assert first - fourth == pytest.approx(3 * (first - third), abs=0.05) and fourth < first


def test_a_name_stays_text():
    names = ['</text><b a="é">&', r"$\frac$", "_private", "模型 मॉडल", "#000000"]
    for chart in every_chart([name + "\x00\n\ud800" for name in names], range(5)):
        assert set(names) <= {text.text for text in elements(chart, "text")} and not elements(chart, "b")


@pytest.mark.parametrize("count, scale", [(0, 1), (1, 1e-4), (1, 1e4), (2, 0), (5, 1), (15, 100), (30, 0.01)])
def test_any_values_and_names_stay_inside_the_picture(count, scale):
    values = (np.random.default_rng(count).normal(size=count) * scale).round(3).tolist()
    for chart in every_chart([f"{number} WW" * (number % 5 * 2 + 1) for number in range(count)], values):
        size = numbers(ElementTree.fromstring(chart).get("viewBox"))[2:]
        places = np.array([*dots(chart), *([text.get("x"), text.get("y")] for text in elements(chart, "text"))], float)
        assert len(marks(chart)) == count and (places >= 0).all() and (places <= size).all()


def test_a_legend_shows_the_line_of_each_series():
    chart = charts.lines({"a": [1, 2], "b": [2, 1]}, "xy", "k", "hit")
    for colour in charts.COLOURS[:2]:
        drawn = [path for path in elements(chart, "path") if f"stroke: {colour}; stroke-width: 2" in path.get("style")]
        assert len([path for path in drawn if path.get("d")]) == 2


def test_a_chart_takes_the_colour_and_font_of_a_page_and_adds_no_ids_or_styles_to_it():
    for chart in every_chart("ab", [1, 2]):
        root = ElementTree.fromstring(chart)
        assert root.get("role") == "img" and root.get("aria-label") and root.get("fill") == "currentColor"
        assert set(re.findall(r"#\w+", chart.replace("&#", ""))) <= set(charts.COLOURS)
        assert not re.search(r" id=|href|url\(|<style|font-family:", chart)


def test_matplotlibs_settings_neither_change_a_chart_nor_are_changed_by_it():
    plain = every_chart("ab", [1, 2])
    with matplotlib.rc_context({"font.size": 30, "text.color": "red", "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        assert every_chart("ab", [1, 2]) == plain
        assert dict.items(matplotlib.rcParams) == dict.items(before)


@pytest.mark.parametrize("epochs, chosen, across", [(1, 1, 0.5), (9, 1, 0), (9, 9, 1)])
def test_training_curves_mark_the_chosen_epoch_in_each_panel(epochs, chosen, across):
    markdown = curves([{"loss": 1 / epoch, "hit@20": 0.5, "ndcg@20": epoch} for epoch in range(1, epochs + 1)], chosen)
    image = Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,(.*?)\)", markdown.value)[1])))
    orange = (np.array(image) == ImageColor.getrgb(charts.COLOURS[1])).all(axis=2)  # (height, width)
    for panel in np.split(orange, 3, axis=1):
        assert panel.nonzero()[1].mean() / panel.shape[1] == pytest.approx(across, abs=0.27)
