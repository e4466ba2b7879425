"""What an experiment comes to on the data at hand: the trials of each row, or why it cannot be run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from windowshop.models.settings import ModelSettings
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.config.features import OFF
from windowshop.pipelines.experiments import catalogues
from windowshop.pipelines.experiments.context import ExperimentContext, fault
from windowshop.pipelines.experiments.papers.definitions import Experiment, Paper, Row, Sweep, model_row
from windowshop.pipelines.experiments.tuning.tuned import Tuned, is_tuned, read_tuned, spelled
from windowshop.pipelines.steps.models.trials import read_split
from windowshop.storage.errors import DataError

MIN_UNSEEN_TARGETS = 30  # fewer say nothing about cold start, so items are hidden instead
HIDDEN_SHARE = 0.1
WORDS = {
    "text": "text",
    "image": "photos",
    "pseudo": "pseudo-modalities",
    "price": "prices",
    "category": "categories",
    "labels": "photos to label",
    "amounts": "prices to divide into levels",
}


class Options(BaseModel):
    models: list[str] = Field(default=[], description="Only these models. By default, the paper's.")
    seeds: int | None = Field(default=None, ge=1, le=100, description="By default, the data set's `seeds`.")
    tuned: bool = Field(default=False, description="Use the settings that `windowshop tune` chose.")
    published: str | None = Field(default=None, description="The paper's data set whose figures are shown.")


@dataclass(frozen=True)
class Runnable:
    data: Dataset
    settings: ModelSettings


@dataclass(frozen=True)
class Plan:
    seeds: int
    labels: list[str] = field(default_factory=list)  # of all rows
    runs: dict[str, Runnable] = field(default_factory=dict)  # of those that can be run
    remarks: dict[str, str] = field(default_factory=dict)
    reference: str | None = None  # the row that the others are tested against
    notes: list[str] = field(default_factory=list)


def check(context: ExperimentContext, paper: Paper, options: Options) -> None:
    """What can be refused before any work is done."""
    context.require(options.models)
    if options.published is not None:
        paper.column(options.published)
    if options.tuned and not any(is_tuned(context, row.model) for row in _all_models(paper, options)):
        raise DataError("None of these models has been tuned. Run `windowshop tune` first, or leave out --tuned.")


def plan(context: ExperimentContext, paper: Paper, experiment: Experiment, options: Options) -> Plan:
    seeds = options.seeds or context.data.run.seeds
    tuned: dict[str, Tuned | None] = {}

    def chosen_settings(model: str) -> dict[str, Any]:
        if options.tuned and model not in tuned:
            tuned[model] = read_tuned(context, model)
        return found.changes if (found := tuned.get(model)) else {}

    if isinstance(sweep := experiment.rows, Sweep):
        if options.models and paper.name not in options.models:
            return Plan(seeds)
        own: BaseModel = context.data.features
        if sweep.of == "settings":
            own = context.settings(paper.name, chosen_settings(paper.name))
        rows = [_point(paper, sweep, value) for value in sorted({*sweep.values, getattr(own, sweep.key)})]
        reference: str | None = _point(paper, sweep, getattr(own, sweep.key)).label
    else:
        rows = _all_models(paper, options) if sweep is None else list(sweep)
        rows = [row for row in rows if not options.models or row.model in options.models]
        reference = next((row.label for row in reversed(rows) if row.model == paper.name), None)

    made = Plan(seeds, [row.label for row in rows], reference=reference)
    hides = experiment.kind == "cold start" and _lacks_unseen_targets(context)
    if hides:
        made.notes.append(f"Too few test targets are new, so {HIDDEN_SHARE:.0%} of the items are hidden from training.")
    for row in rows:
        if row.model not in context.data.kinds:
            made.remarks[row.label] = "not run: there is no such model here; a plug-in of this name would be used"
            continue
        try:
            base = context.settings(row.model, chosen_settings(row.model))
            changes = row.settings | {"without": [*base.without, *row.settings.get("without", ())]}
            settings = context.settings(row.model, chosen_settings(row.model) | changes)
        except ValidationError as error:
            made.remarks[row.label] = f"not run: {fault(error)}"
            continue
        present = _inputs(context, row.model)
        lacking = [name for name in settings.needs if name not in present]
        # The paper's own model is the point of the exercise, so it runs on as little as one of its inputs.
        tolerated = row.model == paper.name and len(lacking) < len(settings.needs)
        if blocking := [name for name in row.needs if name not in present] + ([] if tolerated else lacking):
            made.remarks[row.label] = f"not run: {_lack(context.data, blocking)}"
            continue
        if lacking:
            made.remarks[row.label] = f"not the paper's full model: {_lack(context.data, lacking)}"
        data = context.data_for(row.model, row.features).with_run(seeds=seeds)
        share = max(HIDDEN_SHARE, data.run.hide_items)
        made.runs[row.label] = Runnable(data.with_run(hide_items=share) if hides else data, settings)
    made.notes.extend(_settings_notes(context, (row.model for row in rows if row.label in made.runs), tuned))
    return made


def _all_models(paper: Paper, options: Options) -> list[Row]:
    own = [*paper.baselines, paper.name]
    others = [name for name in dict.fromkeys(options.models) if name not in own]
    return [model_row(name) for name in own + others if not options.models or name in options.models]


def _point(paper: Paper, sweep: Sweep, value: float) -> Row:
    return Row(f"{sweep.symbol} = {value:g}", paper.name, needs=sweep.needs, **{sweep.of: {sweep.key: value}})


def _inputs(context: ExperimentContext, model: str) -> set[str]:
    data = context.data_for(model)
    if context.is_built(data):
        return catalogues.inputs(data)
    return catalogues.expected_inputs(context.data) if context.is_built(context.data) else set(WORDS)


def _lacks_unseen_targets(context: ExperimentContext) -> bool:
    if not context.is_built(context.data):
        return False
    split = read_split(context.data)
    unseen = split.learned_from.counts(len(split.catalogue))[split.test.examples().targets] == 0
    return bool(unseen.sum() < MIN_UNSEEN_TARGETS) and context.data.run.hide_items < HIDDEN_SHARE


def _lack(data: Dataset, inputs: list[str]) -> str:
    features = data.run.features
    off = {"text": features.text == OFF, "image": features.image == OFF}
    off["pseudo"] = off["labels"] = any(off.values())
    advice = " (`features` turns an encoder off)" if any(map(off.get, inputs)) else ""
    return f"no {', no '.join(WORDS.get(name, name) for name in dict.fromkeys(inputs))}{advice}"


def _settings_notes(context: ExperimentContext, models: Iterable[str], tuned: dict[str, Tuned | None]) -> Iterable[str]:
    for model in dict.fromkeys(models):
        found = tuned.get(model)
        given = context.given(model) | (found.changes if found else {})
        remarks = [spelled(given)] if given else []
        if model in tuned and (found or context.data.kinds[model].search):
            remarks.append(f"tuned in {found.trials} trials" if found else "not tuned")
        if remarks:
            yield f"Settings of {model}: {'; '.join(remarks)}."
