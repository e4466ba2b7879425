"""The papers' figures, drawn from what was measured."""

from collections.abc import Iterator

from windowshop.models.statistics import Interval
from windowshop.pipelines.experiments.papers.definitions import Sweep
from windowshop.pipelines.experiments.papers.measure import LENGTHS, Result
from windowshop.pipelines.experiments.papers.tables import experiment_of
from windowshop.pipelines.report import charts


def drawings(result: Result) -> Iterator[tuple[str, str]]:
    """A name and an SVG for each kind of metric."""
    experiment = experiment_of(result)
    found = {
        (figure.row, figure.slice, figure.metric): Interval(figure.measured, figure.low, figure.high)
        for figure in result.figures
        if figure.measured is not None and figure.low is not None and figure.high is not None
    }
    if not found:
        return
    in_order = list(dict.fromkeys(row for row, _, _ in found))
    slices = list(dict.fromkeys(x for _, x, _ in found))
    rows = sorted(in_order, key=lambda row: row != result.reference)  # a chart draws its first series on top
    for family in "hit", "mrr":
        metric = f"{family}@20"
        label = f"{metric} (%)"
        if experiment.kind == "by k":
            metrics = [name for name in experiment.metrics if name.startswith(family)]
            series = {row: [found[row, slices[0], name].value for name in metrics] for row in rows}
            yield family, charts.lines(series, [name.split("@")[1] for name in metrics], "k", f"{family}@k (%)")
        elif experiment.kind == "session length":
            lengths = [name for name in slices if name in LENGTHS]
            series = {row: [found[row, name, metric].value for name in lengths] for row in rows}
            yield family, charts.lines(series, lengths, "session length", label)
        elif experiment.kind == "cold start":
            series = {f"{name} targets": [found[row, name, metric].value for row in in_order] for name in slices}
            yield family, charts.bars(series, in_order, label)
        elif isinstance(sweep := experiment.rows, Sweep):
            series = {result.paper.upper(): [found[row, slices[0], metric].value for row in in_order]}
            ticks = [row.split(" = ")[1] for row in in_order]
            yield family, charts.lines(series, ticks, f"{sweep.symbol} ({sweep.key})", label)
        else:
            dots = {row: found[row, slices[0], metric] for row in in_order}
            yield family, charts.intervals(dots, label, highlight=result.reference)
