"""An experiment, run: each figure with its interval, its test against the paper's model, and the published one."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from windowshop.models.data.sessions import Flags, Floats
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import gains, length_masks
from windowshop.models.statistics import ALPHA, Resampled
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.pipelines.experiments.papers.definitions import Experiment, Paper
from windowshop.pipelines.experiments.papers.plan import Options, Plan, Runnable, plan
from windowshop.pipelines.experiments.papers.published import Column
from windowshop.pipelines.steps.ingest import read_items
from windowshop.pipelines.steps.models.trials import ensure_trial, stored_trial, trial_key
from windowshop.storage.store.step_cache import recall

ALL = "all"
SHORT_AND_LONG = {"2-3": (2, 3), "4+": (4, np.inf)}  # the paper's two groups
LENGTHS = {"2": (2, 2), "3": (3, 3), "4": (4, 4), "5": (5, 5), "6+": (6, np.inf)}

log = logging.getLogger(__name__)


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
        facts, counts = recall(data.layout, "sessions"), _statistics(data)
    planned = plan(context, paper, experiment, options)
    column, source, sentence = _published(data, paper, counts, options.published)
    about = f"Measured on {data.name}: protocol {facts['protocol']}, split {facts['hash'][:8]}"
    hidden = f", {data.run.hide_items:.0%} of the items hidden from training" if data.run.hide_items else ""
    result = Result(
        dataset=data.name,
        paper=paper.name,
        experiment=experiment.name,
        seeds=len(planned.seeds),
        remarks=planned.remarks,
        reference=planned.reference,
        notes=[experiment.note] if experiment.note else [],
        legend=[f"{about}{hidden}."],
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


def is_done(run: Runnable, seed: int) -> bool:
    return stored_trial(run.data, trial_key(run.data, run.settings, seed)).exists


def _train(
    context: ExperimentContext, planned: Plan, result: Result
) -> tuple[pa.Table | None, dict[str, list[Floats]]]:
    """The test examples, which all rows share, and each row's ranks for each seed."""
    examples, ranks = None, {}
    for label, run in planned.runs.items():
        by_seed = []
        try:
            for seed in planned.seeds:
                with context.trial_lock():
                    if not is_done(run, seed):
                        log.info(f"{result.experiment}: training {label}, seed {seed}")
                        result.trained += 1
                    examples = ensure_trial(run.data, run.settings, seed).ranks
                by_seed.append(examples["rank"].to_numpy())
            ranks[label] = by_seed
        except ModelError as error:  # one model's failure should not cost the others their night
            result.remarks[label] = f"failed: {error}"
            result.failed += 1
    return examples, ranks


def _figures(
    experiment: Experiment, planned: Plan, examples: pa.Table | None, ranks: dict[str, list[Floats]]
) -> Iterator[Figure]:
    if examples is None or not ranks:
        yield from (Figure(row=row, slice=ALL, metric=name) for row in planned.labels for name in experiment.metrics)
        return
    for name, chosen in _slices(experiment, examples).items():
        for metric in experiment.metrics if chosen.any() else ():
            gained = {label: [gains(run[chosen], metric) for run in runs] for label, runs in ranks.items()}
            resampled = Resampled(gained, examples["session"].to_numpy()[chosen])
            tests = resampled.against(planned.reference) if planned.reference in ranks else {}
            for label in planned.labels:
                figure = Figure(row=label, slice=name, metric=metric, examples=resampled.examples)
                if label in ranks:
                    found = resampled.interval(label).scaled(100)
                    figure.measured, figure.low, figure.high = found.value, found.low, found.high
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


def _statistics(data: Dataset) -> dict[str, Any]:
    facts = recall(data.layout, "sessions")
    return {
        "items": facts["items"],
        "categories": pc.count_distinct(read_items(data, "category")["category"]).as_py(),
        "events": facts["events"],
        "sessions": facts["sessions"],
        "mean length": round(facts["events"] / facts["sessions"], 2),
        "training examples": facts["examples"]["train"] + facts["examples"]["validation"],
        "test examples": facts["examples"]["test"],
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
        return column.counts.items() <= counts.items() and not data.run.hide_items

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
        label, verdict = column.title, f"and this data has its counts ({', '.join(column.counts)})"
    else:
        label, verdict = f"{column.title} (other data)", "which is other data than this, so the levels do not compare"
    return column, label, f"{whose}, {verdict}. {column.caveat}".strip()


def _how_to_read(planned: Plan) -> list[str]:
    count = len(planned.seeds)
    seeds = f"the mean of {count} seeds" if count > 1 else "of one seed, so ± leaves out the luck of training"
    return [
        f"Figures are percent on the test part; hit@k is the papers' precision. Each is {seeds}.",
        "± reaches the farther end of the 95% interval. A star marks a difference from the reference row "
        f"(paired by session, p < {ALPHA} after Holm's correction within the column).",
    ]
