"""The report: one HTML file that needs nothing else."""

import base64
import hashlib
import shlex
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.compute as pc
from markupsafe import Markup

from windowshop.models.evaluation.metrics import SELECTION_METRIC
from windowshop.models.placements.evaluation import SAMPLE
from windowshop.models.settings.descriptions import describe
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.report import wording
from windowshop.pipelines.report.evidence import Evidence
from windowshop.pipelines.report.explorer import FOR_A_PRODUCT, explore
from windowshop.pipelines.report.figures import HIT, measured
from windowshop.pipelines.report.losses import losses
from windowshop.pipelines.report.opening import gains
from windowshop.pipelines.report.past import remember
from windowshop.pipelines.report.verdict import judge
from windowshop.pipelines.serving.recommend import current_model
from windowshop.pipelines.steps.checks import FEWEST_TEST_SESSIONS, is_wide
from windowshop.pipelines.steps.features.vectors import modality_seconds
from windowshop.pipelines.steps.graph import EVENTS, ITEM_FEATURES, REPORT, SESSIONS
from windowshop.pipelines.steps.metadata import ReportVerdict
from windowshop.pipelines.steps.models.publishing import held_back
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.tables import coverage, read_items
from windowshop.storage.store.disk import file_digest, read_table, replacing
from windowshop.storage.store.history import History
from windowshop.storage.store.step_cache import Cached

if TYPE_CHECKING:
    from jinja2 import Template

FILE_NAME = "report.html"
TEMPLATES = Path(__file__).parent / "templates"

Costs = dict[str, float | None]  # seconds by input; None where they were not recorded


def report_path(data: Dataset) -> Path:
    return data.layout.folder / FILE_NAME


def write_report(data: Dataset, evidence: Evidence) -> Cached[ReportVerdict]:
    """Write the page, unless all that it shows is as it was."""
    history = data.registry.history()
    costs = _costs(data, evidence)
    files = [file_digest(file) for file in sorted(TEMPLATES.iterdir())]
    steps = [(step.metadata(data.layout).model_dump(), step.version(data.layout)) for step in (EVENTS, SESSIONS)]
    given = asdict(evidence), asdict(history), costs, steps, files
    return REPORT.run(data, partial(_write, data, evidence, history, costs), given=given)


def _costs(data: Dataset, evidence: Evidence) -> Costs:
    seconds = modality_seconds(data)
    present = ITEM_FEATURES.metadata(data.layout).coverage
    parts = {
        name: [cost for modality, cost in seconds.items() if modality.split("_")[0] == name and present[modality]]
        for name in evidence.inputs
    }
    return {name: None if None in found else sum(filter(None, found)) for name, found in parts.items()}


def _write(data: Dataset, evidence: Evidence, history: History, costs: Costs) -> ReportVerdict:
    figures = measured(data, evidence)
    verdict = judge(figures, evidence.placements)
    served = current_model(data.layout.project, data.name)
    record = ModelRecord.model_validate(served.record)
    held = held_back(data)
    past, runs = remember(data, history, went_live=not held)
    times = pc.min_max(read_table(data.layout.table("sessions"), ["time"])["time"]).as_py()
    script = (TEMPLATES / "explorer.js").read_text(encoding="utf-8")
    seeds = data.run.seeds
    ablate = ["windowshop", "report", "--dataset", data.name, "--ablate", *["--seeds", str(seeds)] * (seeds > 1)]
    page = _template().render(
        dataset=data.name,
        quoted_dataset=shlex.quote(data.name),
        run=data.run,
        days=partial(wording.days, timezone=data.source.timezone),
        period=[time and time.isoformat() for time in times.values()],
        split=evidence.earlier.split if evidence.earlier else SESSIONS.metadata(data.layout),
        prepared=data.source.is_published_split,
        served=served.name,
        record=record,
        gains=gains(record.placements),
        history=history,
        held=held,
        explorer=vars(explore(data, served, data.registry.current())),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        past=past,
        runs=runs,
        losses=losses(data, past),
        evidence=evidence,
        figures=figures,
        verdict=verdict,
        descriptions={name: describe(name, data.models[name]) for name in figures.standings},
        bare=not (evidence.inputs or any(coverage(read_items(data)).values())),
        costs=costs,
        ablate_command=shlex.join(ablate),
    )
    with replacing(report_path(data)) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return verdict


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
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    filters = wording.counted, wording.duration, wording.listed, wording.percent, wording.with_code
    environment.filters |= {one.__name__: one for one in filters} | {"number": "{:,}".format}
    environment.globals |= {"PLACEMENTS": wording.PLACEMENTS, "INPUTS": wording.INPUTS}
    environment.globals |= {"HIT": HIT, "SELECTION": SELECTION_METRIC, "FOR_A_PRODUCT": FOR_A_PRODUCT}
    environment.globals |= {"FEWEST_TEST_SESSIONS": FEWEST_TEST_SESSIONS, "SAMPLE": SAMPLE, "is_wide": is_wide}
    return environment.get_template("page.html")
