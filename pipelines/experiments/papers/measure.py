"""An experiment, run: each figure with its interval, its test against the paper's model, and the published one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from windowshop.models.data.sessions import Flags, Floats
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import length_masks
from windowshop.models.statistics import ALPHA
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.pipelines.experiments.papers.definitions import Experiment, Paper
from windowshop.pipelines.experiments.papers.plan import Options, Plan, plan
from windowshop.pipelines.experiments.papers.published import Column
from windowshop.pipelines.steps.graph import SESSIONS
from windowshop.pipelines.steps.models.comparison import resample, stored_ranks
from windowshop.pipelines.steps.models.trials import ensure_trials, stored_trials
from windowshop.pipelines.steps.tables import read_items
from windowshop.storage.sessions.summary import SplitReport

ALL = "all"
SHORT_AND_LONG = {"2-3": (2, 3), "4+": (4, np.inf)}  # the paper's two groups
LENGTHS = {"2": (2, 2), "3": (3, 3), "4": (4, 4), "5": (5, 5), "6+": (6, np.inf)}


class Figure(BaseModel):
    """In percent, unless it is a statistic of the data."""

    row: str
    slice: str
    metric: str
    examples: int | None = None
    measured: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    published: float | None = None
    published_in: str | None = None


class Result(BaseModel):
    dataset: str
    paper: str
    experiment: str
    seeds: int
    figures: list[Figure] = []
    remarks: dict[str, str] = {}  # by row
    reference: str | None = None
    notes: list[str] = []
    legend: list[str] = []  # notes that other experiments share
    trained: int = 0
    failed: int = 0


def measure(context: ExperimentContext, paper: Paper, experiment: Experiment, options: Options) -> Result:
    data = context.data
    with context.trial_lock():
        split = SESSIONS.metadata(data.layout)
        counts = _statistics(data, split)
    planned = plan(context, paper, experiment, options)
    column, source, sentence = _published(data, paper, counts, options.published)
    about = f"Measured on {data.name}: protocol {split.protocol}, split {split.hash[:8]}"
    hidden = f", {data.run.hide_items:.0%} of the items hidden from training" if data.run.hide_items else ""
    objective = "" if data.run.objective == "next" else f", for the objective {data.run.objective}"
    result = Result(
        dataset=data.name,
        paper=paper.name,
        experiment=experiment.name,
        seeds=planned.seeds,
        remarks=planned.remarks,
        reference=planned.reference,
        notes=[experiment.note] if experiment.note else [],
        legend=[f"{about}{hidden}{objective}."],
    )
    if experiment.figures or (experiment.kind == "statistics" and column and column.statistics):
        result.legend.append(sentence)
    if experiment.kind == "statistics":
        result.figures = list(_data_figures(counts, column, source))
    elif planned.labels:
        examples, ranks = _train(context, planned, result)
        result.figures = list(_figures(experiment, planned, examples, ranks))
        printed = column.figures[experiment.figures] if column and experiment.figures else {}
        for figure in result.figures:
            figure.published = printed.get(figure.row, {}).get(figure.metric)
            figure.published_in = None if figure.published is None else f"{experiment.figures}, {source}"
        result.notes += planned.notes
        result.legend += _how_to_read(planned)
    else:
        result.notes = ["Not run: it compares none of the chosen models."]
    return result


def _train(
    context: ExperimentContext, planned: Plan, result: Result
) -> tuple[pa.Table | None, dict[str, list[Floats]]]:
    """The test examples, which all rows share, and each row's ranks for each seed."""
    examples = None
    ranks = {}
    for label, run in planned.runs.items():
        result.trained += sum(not trial.is_tested for trial in stored_trials(run.data, run.settings))
        try:
            trials = ensure_trials(run.data, run.settings, f"{label} for {result.experiment}", lock=context.trial_lock)
        except ModelError as error:  # one model's failure should not cost the others their night
            result.remarks[label] = f"failed: {error}"
            result.failed += 1
        else:
            examples = trials[0].ranks
            ranks[label] = stored_ranks(trials)
    return examples, ranks


def _figures(
    experiment: Experiment, planned: Plan, examples: pa.Table | None, ranks: dict[str, list[Floats]]
) -> Iterator[Figure]:
    if examples is None or not ranks:
        yield from (Figure(row=row, slice=ALL, metric=name) for row in planned.labels for name in experiment.metrics)
        return
    for name, chosen in _slices(experiment, examples).items():
        for metric in experiment.metrics if chosen.any() else ():
            resampled = resample(ranks, examples, metric, chosen)
            tests = resampled.against(planned.reference) if planned.reference in ranks else {}
            for label in planned.labels:
                figure = Figure(row=label, slice=name, metric=metric, examples=resampled.examples)
                if label in ranks:
                    found = resampled.interval(label).scaled(100)
                    figure.measured = found.value
                    figure.low = found.low
                    figure.high = found.high
                    figure.p = tests[label].p if label in tests else None
                yield figure


def _slices(experiment: Experiment, examples: pa.Table) -> dict[str, Flags]:
    everything = {ALL: np.ones(len(examples), dtype=bool)}
    if experiment.kind == "cold start":
        seen = examples["seen"].to_numpy()
        return {"seen": seen, "unseen": ~seen} | everything
    if experiment.kind == "session length":
        lengths = examples["length"].to_numpy() + 1
        return length_masks(lengths, SHORT_AND_LONG | LENGTHS)
    return everything


def _statistics(data: Dataset, split: SplitReport) -> dict[str, Any]:
    return {
        "items": split.items,
        "categories": pc.count_distinct(read_items(data, "category")["category"]).as_py(),
        "events": split.events,
        "sessions": split.sessions,
        "mean length": round(split.events / split.sessions, 2),
        "training examples": split.examples["train"] + split.examples["validation"],
        "test examples": split.examples["test"],
    }


def _data_figures(counts: dict[str, Any], column: Column | None, source: str) -> Iterator[Figure]:
    for name, count in counts.items():
        tables = {place: table[name] for place, table in (column.statistics if column else {}).items() if name in table}
        figure = Figure(row=name, slice=ALL, metric="count", measured=count)
        yield from [
            figure.model_copy(update={"published": value, "published_in": f"{place}, {source}"})
            for place, value in tables.items()
        ] or [figure]


def _published(
    data: Dataset, paper: Paper, counts: dict[str, Any], asked: str | None
) -> tuple[Column | None, str, str]:
    """The paper's data set whose figures are shown, its label, and a sentence on how far they compare."""

    def matches(column: Column) -> bool:
        return column.counts.items() <= counts.items() and not data.run.hide_items and data.run.objective == "next"

    column = paper.column(asked) if asked else next(filter(matches, paper.columns.values()), None)
    if column is None:
        options = ", ".join(paper.columns)
        return (
            None,
            "",
            f"This is none of the paper's data sets, so its figures are not shown; --as names one: {options}.",
        )
    whose = f"The published figures are those of {paper.authors} for {column.title}"
    if matches(column):
        label = column.title
        verdict = f"and this data has its counts ({', '.join(column.counts)})"
    else:
        label = f"{column.title} (other data)"
        verdict = "which is other data than this, so the levels do not compare"
    return column, label, f"{whose}, {verdict}. {column.caveat}".strip()


def _how_to_read(planned: Plan) -> list[str]:
    count = planned.seeds
    seeds = f"the mean of {count} seeds" if count > 1 else "of one seed, so ± leaves out the luck of training"
    return [
        f"Figures are percent on the test part; hit@k is the papers' precision. Each is {seeds}.",
        "± reaches the farther end of the 95% interval. A star marks a difference from the reference row "
        f"(paired by session, p < {ALPHA} after Holm's correction within the column).",
    ]
