"""Small SVG charts. Each can be set into a page as it is, or written to a file of its own.

Values are drawn as given, so scale them to percent first. Lengths are in pixels. matplotlib is imported inside the
functions, so that a run that draws nothing does not wait for it.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from markupsafe import Markup

from windowshop.models.statistics import Interval

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Series = Mapping[str, Sequence[float | None]]  # None where a series has no value

DPI = 72  # makes matplotlib's points the same as pixels
WIDTH = 440
Y_AXIS_MARGIN = 56
WIDEST_NAME = 200
# Dark enough on white and light enough on black. Past the last, the colours come again dashed or paler.
COLOURS = "#6156e8", "#e07b12", "#14a08a", "#d9487c", "#3a9ad9", "#9a8a1c", "#a763d1", "#858b96"
ACCENT = COLOURS[0]
MUTED = COLOURS[-1]
STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 12,
    "axes.autolimit_mode": "round_numbers",
    "axes.xmargin": 0,
    "axes.ymargin": 0,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,
    "axes.labelcolor": "#000000b3",
    "axes.linewidth": 0,
    "grid.color": "black",
    "grid.alpha": 0.15,
    "legend.frameon": False,
    "lines.linewidth": 2,
    "xtick.bottom": False,
    "ytick.left": False,
}
MIDDLE = "center_baseline"  # level with the tick labels
HINT = "hint:"  # an artist whose gid starts with this shows the rest as a tooltip
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def intervals(rows: Mapping[str, Interval], label: str, *, highlight: str | None = None, zero: bool = False) -> Markup:
    """A dot and its interval for each row. `zero` draws that line, for differences."""
    with canvas() as figure:
        axes = _row_axes(figure, list(rows), 24, label)
        if zero:
            axes.axvline(0, color="black", linewidth=1)
        for place, (name, row) in enumerate(rows.items()):
            colour = ACCENT if highlight in (None, name) else MUTED
            axes.plot([row.low, row.high], [place, place], color=colour, linewidth=3, solid_capstyle="butt")
            _dot(axes, row.value, place, colour, f"{name}: {row.value:.2f} ({row.low:.2f} to {row.high:.2f})")
            text = f"{row.value:+.2f}" if zero else f"{row.value:.2f}"
            value = axes.annotate(text, (WIDTH - 2, place), xycoords=("figure points", "data"), ha="right", va=MIDDLE)
            if name == highlight:
                value.set_fontweight("bold")
                axes.get_yticklabels()[place].set_fontweight("bold")
        return _svg(figure, label)


def lines(series: Series, ticks: Sequence[object], x_label: str, y_label: str) -> Markup:
    """A line for each series, which has a value for each of the evenly spaced `ticks`."""
    with canvas() as figure:
        axes = _xy_axes(figure, x_label, y_label)
        labels = [_short(str(tick)) for tick in ticks]
        stride = 1 + int(len(labels) * (_widest(labels) + 6) / axes.bbox.width)
        axes.set_xticks(range(0, len(labels), stride), labels[::stride])
        axes.set_xlim(-0.5, max(len(labels), 1) - 0.5)
        handles: dict[str, Artist] = {}
        for place, (name, values) in enumerate(series.items()):
            lap, colour = divmod(place, len(COLOURS))
            layer = 2 + len(series) - place  # the first lies on top
            known = {x: value for x, value in enumerate(values) if value is not None}
            dashes = ("-", "--", ":")[lap % 3]
            [handles[name]] = axes.plot([*known], [*known.values()], dashes, color=COLOURS[colour], zorder=layer)
            for x, value in known.items():
                _dot(axes, x, value, COLOURS[colour], f"{name}, {ticks[x]}: {value:.2f}", size=5, layer=layer)
        _legend(figure, axes, handles)
        return _svg(figure, f"{y_label} by {x_label}")


def bars(series: Series, groups: Sequence[str], label: str) -> Markup:
    """A bar in each group for each series. Several series get a legend."""
    with canvas() as figure:
        axes = _row_axes(figure, groups, 14 * len(series) + 12, label)
        step = 1 / (len(series) + 0.8)
        handles: dict[str, Artist] = {}
        for place, (name, values) in enumerate(series.items()):
            colour = COLOURS[place % len(COLOURS)], 1 if place < len(COLOURS) else 0.5
            for row, (group, value) in enumerate(zip(groups, values, strict=True)):
                if value is not None:
                    y = row + step * (place - (len(series) - 1) / 2)
                    hint = f"{HINT}{name}, {group}: {value:.2f}"
                    [handles[name]] = axes.barh(y, value, 0.86 * step, facecolor=colour, gid=hint)
                    axes.annotate(f"{value:.2f}", (max(value, 0), y), (5, 0), textcoords="offset points", va=MIDDLE)
        if axes.dataLim.width <= 0:  # matplotlib would put zero in the middle
            axes.set_xlim(0, 1)
        if len(series) > 1:
            _legend(figure, axes, handles)
        return _svg(figure, label)


@contextmanager
def canvas() -> Iterator["Figure"]:
    """A figure in our style, to draw and save inside the block. The process's own settings come back after it."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", STYLE]), warnings.catch_warnings():
        # matplotlib's font only measures an SVG's text, and the viewer's draws it.
        warnings.filterwarnings("ignore", "(?s)Glyph .* missing|Matplotlib currently does not support")
        yield Figure(dpi=DPI)


def _axes(figure: "Figure", height: float, left: float, right: float, top: float) -> "Axes":
    """Axes of this height inside these margins. A layout engine would take longer than the drawing."""
    bottom = 44
    total = top + height + bottom
    figure.set_size_inches(WIDTH / DPI, total / DPI)
    return figure.add_axes((left / WIDTH, bottom / total, 1 - (left + right) / WIDTH, height / total))


def _row_axes(figure: "Figure", names: Sequence[str], row_height: float, label: str) -> "Axes":
    labels = [_short(name) for name in names]
    rows = max(len(names), 1)
    axes = _axes(figure, row_height * rows, left=_widest(labels) + 16, right=60, top=4)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel=label, ylim=(rows - 0.5, -0.5))
    axes.tick_params("y", pad=8)
    axes.locator_params("x", nbins=max(int(axes.bbox.width / 55), 1), steps=[1, 2, 5, 10])
    axes.grid(axis="x")
    return axes


def _xy_axes(figure: "Figure", x_label: str, y_label: str) -> "Axes":
    axes = _axes(figure, 210, left=Y_AXIS_MARGIN, right=24, top=32)
    axes.set_xlabel(x_label)
    axes.annotate(y_label, (4 - Y_AXIS_MARGIN, 228), xycoords="axes points", color=axes.xaxis.label.get_color())
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    return axes


def _dot(axes: "Axes", x: float, y: float, colour: str, hint: str, size: float = 9, layer: float = 3) -> None:
    axes.plot(x, y, "o", color=colour, markersize=size, zorder=layer, gid=HINT + hint)


def _legend(figure: "Figure", axes: "Axes", handles: Mapping[str, "Artist"]) -> None:
    """Make the figure taller, and put the legend below the axes."""
    names = [_short(name) for name in handles]
    columns = int(WIDTH / (_widest(names) + 50))
    height = figure.legend([*handles.values()], names, ncols=columns, loc="lower center").get_window_extent().height
    box = axes.bbox.frozen().translated(0, height + 6)
    figure.set_figheight((figure.bbox.height + height + 6) / DPI)
    axes.set_position(box.transformed(figure.transFigure.inverted()))


def _widest(texts: Sequence[str]) -> float:
    """Measured in a bold, wide font, since the viewer chooses the real one."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(weight="bold")
    return max((text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts), default=0)


def _short(name: str) -> str:
    name = UNPRINTABLE.sub("", name)
    while (width := _widest([name])) > WIDEST_NAME:
        name = name[: int(len(name) * WIDEST_NAME / width) - 1] + "…"
    return name


def _svg(figure: "Figure", description: str) -> Markup:
    """The figure without ids or a style sheet, which would reach the rest of a page. Black takes the page's colour."""
    figure.savefig(file := io.StringIO(), format="svg", transparent=True)
    drawn = ElementTree.fromstring(UNPRINTABLE.sub("", file.getvalue()))
    markers = {f"#{path.get('id')}": path.attrib["d"] for path in drawn.iterfind(".//{*}defs/{*}path")}
    for element in list(drawn.iter()):
        element.tag = element.tag.partition("}")[2]
        element[:] = [child for child in element if not child.tag.endswith(("defs", "metadata"))]
        element.attrib.pop("clip-path", None)
        if (gid := element.attrib.pop("id", "")).startswith(HINT):
            ElementTree.SubElement(element, "title").text = gid.removeprefix(HINT)
        if element.tag == "use":
            element.tag = "path"
            element.set("d", markers[element.attrib.pop("{http://www.w3.org/1999/xlink}href")])
            element.set("transform", f"translate({element.attrib.pop('x')} {element.attrib.pop('y')})")
        if style := element.get("style"):
            element.set("style", re.sub("font-family: [^;]*;?", "", style).replace("#000000", "currentColor"))
    drawn.attrib = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": drawn.attrib["viewBox"], "width": str(WIDTH)}
    drawn.attrib |= {"role": "img", "aria-label": description, "font-family": "system-ui, sans-serif"}
    drawn.attrib |= {"height": f"{figure.bbox.height:g}", "fill": "currentColor"}
    # ASCII, with references for the rest, so that the file is right in whatever encoding it is written.
    return Markup(ElementTree.tostring(drawn).decode())
