"""The report: one HTML file that needs nothing else."""

import shlex
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from windowshop.models.evaluation.metrics import DEEPEST_RANK, SELECTION_METRIC
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.report import charts
from windowshop.pipelines.report.evidence import Evidence
from windowshop.pipelines.report.examples import examples
from windowshop.pipelines.report.figures import HIT, Figures, measure
from windowshop.pipelines.report.verdict import counted, duration, judge, listed
from windowshop.pipelines.serving.recommend import current_model
from windowshop.pipelines.steps.checks import is_wide
from windowshop.pipelines.steps.features.vectors import modality_seconds
from windowshop.pipelines.steps.graph import ITEM_FEATURES, REPORT, SESSIONS
from windowshop.pipelines.steps.metadata import ReportVerdict
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.tables import coverage, read_items
from windowshop.storage.sessions.audit import audit
from windowshop.storage.store.disk import file_digest, replacing
from windowshop.storage.store.history import History
from windowshop.storage.store.step_cache import Cached

if TYPE_CHECKING:
    from jinja2 import Template

FILE_NAME = "report.html"
TEMPLATES = Path(__file__).parent
MOST_LINES = 6  # more cannot be told apart
QUICKEST = 0.1  # seconds; below it a logarithmic axis would give most of its room to differences that nobody feels
INPUTS = {"text": "Text", "image": "Photos", "pseudo": "Pseudo-modalities", "price": "Price", "category": "Category"}
PLACEMENTS = {
    "next": ("Next", "the next item of a session"),
    "for_you": ("For you", "what a customer goes on to buy"),
    "together": ("Bought together", "a basket's item of another category"),
    "similar": ("Similar", "a session's other items of a category"),
    "trending": ("Trending", "what a visit buys"),
}

Costs = dict[str, float | None]  # seconds by input; None where they were not recorded


def report_path(data: Dataset) -> Path:
    return data.layout.folder / FILE_NAME


def write_report(data: Dataset, evidence: Evidence) -> Cached[ReportVerdict]:
    """Write the page, unless all that it shows is as it was."""
    history = data.registry.history()
    costs = _costs(data, evidence)

    def write() -> ReportVerdict:
        figures = measure(evidence)
        page = _render(data, evidence, figures, history, costs)
        with replacing(report_path(data)) as temporary:
            temporary.write_text(page, encoding="utf-8")
        return judge(figures)

    files = [file_digest(file) for file in (TEMPLATES / "page.html", TEMPLATES / "page.css")]
    split = SESSIONS.metadata(data.layout).model_dump(), SESSIONS.version(data.layout)
    return REPORT.run(data, write, given=(asdict(evidence), asdict(history), costs, split, files))


def _costs(data: Dataset, evidence: Evidence) -> Costs:
    seconds = modality_seconds(data)
    present = ITEM_FEATURES.metadata(data.layout).coverage
    parts = {
        name: [cost for modality, cost in seconds.items() if modality.split("_")[0] == name and present[modality]]
        for name in evidence.inputs
    }
    return {name: None if None in found else sum(filter(None, found)) for name, found in parts.items()}


def _render(data: Dataset, evidence: Evidence, figures: Figures, history: History, costs: Costs) -> str:
    seeds = data.run.seeds
    served = current_model(data.layout.project, data.name)
    tested = served.name if served.name in evidence.models else figures.chosen
    command = ["windowshop", "report", "--dataset", data.name, "--ablate", *["--seeds", str(seeds)] * (seeds > 1)]
    return _template().render(
        dataset=data.name,
        run=data.run,
        split=evidence.earlier.split if evidence.earlier else SESSIONS.metadata(data.layout),
        prepared=data.source.is_published_split,
        evidence=evidence,
        figures=figures,
        verdict=judge(figures),
        charts=_charts(figures, costs),
        bare=not (evidence.inputs or any(coverage(read_items(data)).values())),
        costs=costs,
        ablate_command=shlex.join(command),
        findings=audit(data.layout),
        history=history,
        served=served.name,
        served_is_tested=ModelRecord.model_validate(served.record).trial == evidence.models[tested][0].key,
        tested=tested,
        examples=examples(data, served, None if evidence.earlier else evidence.models[tested][0].ranks),
    )


def _charts(figures: Figures, costs: Costs) -> dict[str, str]:
    chosen = figures.chosen
    standings = figures.standings
    hits = {name: standing.test[HIT] for name, standing in standings.items()}
    leads = {name: standing.lead for name, standing in standings.items() if standing.lead}
    points = {name: (max(standings[name].seconds, QUICKEST), hit.value) for name, hit in hits.items()}
    by_length = {name: [part.hits[name].value for part in figures.lengths.values()] for name in [*hits][:MOST_LINES]}
    added = {INPUTS[name]: found.overall for name, found in figures.added.items()}
    percent = f"{HIT} (%)"
    gap = f"points of {SELECTION_METRIC}"
    return {
        "hits": charts.intervals(hits, percent, highlight=chosen),
        "leads": charts.intervals(leads, gap, zero=True),
        "time": charts.scatter(points, "seconds to train", percent, highlight=chosen, log_x=True),
        "lengths": charts.lines(by_length, list(figures.lengths), "items in the session so far", percent),
        "added": charts.intervals(added, gap, zero=True),
        "costs": charts.bars({"seconds": [costs[name] for name in figures.added]}, list(added), "seconds"),
    } | {label: charts.intervals(part.hits, percent, highlight=chosen) for label, part in figures.cold_start.items()}


@cache
def _template() -> "Template":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "duration": duration, "listed": listed}
    environment.globals |= {"HIT": HIT, "SELECTION": SELECTION_METRIC, "INPUTS": INPUTS, "PLACEMENTS": PLACEMENTS}
    environment.globals |= {"DEEPEST_RANK": DEEPEST_RANK, "is_wide": is_wide}
    return environment.get_template("page.html")
