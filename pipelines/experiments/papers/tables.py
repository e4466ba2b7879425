"""A result, laid out as tables of text."""

from dataclasses import dataclass
from itertools import groupby

from windowshop.models.statistics import ALPHA
from windowshop.pipelines.experiments.papers.definitions import PAPERS, Experiment
from windowshop.pipelines.experiments.papers.measure import ALL, Figure, Result

Grid = list[list[str]]  # the header first

WIDEST = 4  # measured columns; more are split into a grid for each kind of metric
NONE = "-"


@dataclass(frozen=True)
class Table:
    title: str
    grids: list[Grid]
    notes: list[str]


def experiment_of(result: Result) -> Experiment:
    return next(found for found in PAPERS[result.paper].experiments if found.name == result.experiment)


def tables(results: list[Result]) -> list[Table]:
    """What the experiments share is said once, below the last."""
    laid_out = [_table(result) for result in results]
    laid_out[-1].notes.extend(dict.fromkeys(line for result in results for line in result.legend))
    return laid_out


def _table(result: Result) -> Table:
    experiment = experiment_of(result)
    title = f"{result.dataset}: {experiment.title} ({PAPERS[result.paper].authors}, {experiment.place})"
    if experiment.kind == "statistics":
        return Table(title, [_statistics(result.figures)], list(result.notes))
    columns = list(dict.fromkeys((figure.slice, figure.metric) for figure in result.figures))
    if len(columns) > WIDEST:
        columns.sort(key=_family)
    blocks = groupby(columns, _family if len(columns) > WIDEST else lambda column: "")
    grids = [_grid(result, list(block)) for _, block in blocks]

    notes = []
    for remark in dict.fromkeys(result.remarks.values()):
        rows = [row for row, found in result.remarks.items() if found == remark]
        notes.append(f"{', '.join(rows)}: {remark.rstrip('.')}.")
    if sources := dict.fromkeys(figure.published_in for figure in result.figures if figure.published_in):
        notes.append(f"Published: {'; '.join(sources)}.")
    if any(figure.p is not None for figure in result.figures):
        notes.append(f"Reference row: {result.reference}.")
    if sizes := {figure.slice: figure.examples for figure in result.figures if figure.examples}:
        counted = (f"{size:,}" if list(sizes) == [ALL] else f"{size:,} ({name})" for name, size in sizes.items())
        notes.append(f"Test examples: {', '.join(counted)}.")
    return Table(title, grids, notes + result.notes)


def _family(column: tuple[str, str]) -> str:
    return column[1].split("@")[0]


def _grid(result: Result, columns: list[tuple[str, str]]) -> Grid:
    rows = {figure.row: [figure.row] for figure in result.figures}
    header = [""]
    sliced = any(figure.slice != ALL for figure in result.figures)
    for name, metric in columns:
        figures = [figure for figure in result.figures if (figure.slice, figure.metric) == (name, metric)]
        header.append(f"{metric} ({name})" if sliced else metric)
        for figure in figures:
            rows[figure.row].append(_measured(figure, result.remarks.get(figure.row, "")))
        if any(figure.published is not None for figure in figures):
            header.append("published")
            for figure in figures:
                rows[figure.row].append(NONE if figure.published is None else f"{figure.published:.2f}")
    return [header, *rows.values()]


def _measured(figure: Figure, remark: str) -> str:
    if figure.measured is None or figure.low is None or figure.high is None:
        return remark.split(":")[0]
    reach = max(figure.high - figure.measured, figure.measured - figure.low)
    return f"{figure.measured:.2f} ±{reach:.2f}{'*' if figure.p is not None and figure.p < ALPHA else ' '}"


def _statistics(figures: list[Figure]) -> Grid:
    sources = list(dict.fromkeys(figure.published_in for figure in figures if figure.published_in))
    published = {(figure.row, figure.published_in): figure.published for figure in figures}
    rows = {figure.row: [figure.measured, *(published.get((figure.row, x)) for x in sources)] for figure in figures}
    cells = ([row, *(NONE if value is None else f"{value:,.12g}" for value in values)] for row, values in rows.items())
    return [["", "measured", *sources], *cells]
