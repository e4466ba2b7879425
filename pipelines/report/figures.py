"""The report's figures, in percent, from the trials' per-example ranks."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from windowshop.models.data.sessions import Flags
from windowshop.models.evaluation.metrics import SELECTION_METRIC, length_masks
from windowshop.models.statistics import Difference, Interval, Resampled
from windowshop.pipelines.config.dataset import Dataset
from windowshop.pipelines.report.evidence import Evidence
from windowshop.pipelines.steps.graph import REPORT
from windowshop.pipelines.steps.models.comparison import resample, stored_ranks, validation_score
from windowshop.storage.sessions.audit import Finding, audit
from windowshop.storage.store.step_cache import StepCache

HIT = "hit@20"
METRICS = HIT, "mrr@20", SELECTION_METRIC


@dataclass(frozen=True)
class Standing:
    """One model on the whole test part."""

    validation: float
    test: dict[str, Interval]  # by metric
    lead: Difference | None  # of the chosen model over this one, in the selection metric
    seed_range: tuple[float, float]  # the lowest and highest of the selection metric
    coverage: float
    seconds: float


@dataclass(frozen=True)
class Slice:
    examples: int
    hits: dict[str, Interval]  # by model


@dataclass(frozen=True)
class Added:
    """A model with an input, less the same model without it."""

    overall: Difference  # in the selection metric
    unseen: Difference | None  # in hits on unseen targets
    ignored: bool  # no rank changes, as when the model does not read the input


class Figures(BaseModel):
    sessions: int
    examples: int
    standings: dict[str, Standing]  # the chosen model first
    cold_start: dict[str, Slice]  # "seen" and "unseen" targets; here and below, an empty slice is left out
    lengths: dict[str, Slice]
    added: dict[str, Added]  # by input
    findings: list[Finding]  # of the leak audit

    @property
    def chosen(self) -> str:
        return next(iter(self.standings))


def measured(data: Dataset, evidence: Evidence) -> Figures:
    """Resampling is slow, and most runs show the same trials as the last."""
    kinds = evidence.models, evidence.ablations
    trials = [(name, one.key, one.record.model_dump()) for kind in kinds for name, own in kind.items() for one in own]
    cache = StepCache(data.layout.metadata("figures"), Figures)
    return cache.get((REPORT.code_version, trials), lambda: _measure(data, evidence)).metadata


def _measure(data: Dataset, evidence: Evidence) -> Figures:
    chosen = next(iter(evidence.models))
    examples = evidence.models[chosen][0].ranks
    lengths, seen = (examples[name].to_numpy() for name in ("length", "seen"))
    models = {name: stored_ranks(trials) for name, trials in evidence.models.items()}

    def slices(masks: dict[str, Flags]) -> dict[str, Slice]:
        found = {label: resample(models, examples, HIT, rows) for label, rows in masks.items() if rows.any()}
        return {
            label: Slice(hits.examples, {name: hits.interval(name).scaled(100) for name in models})
            for label, hits in found.items()
        }

    whole = {metric: resample(models, examples, metric) for metric in METRICS}
    selection = whole[SELECTION_METRIC]
    leads = _leads(selection, chosen)
    standings = {
        name: Standing(
            100 * validation_score(trials),
            {metric: found.interval(name).scaled(100) for metric, found in whole.items()},
            leads.get(name),
            (100 * selection.by_seed[name].min(), 100 * selection.by_seed[name].max()),
            100 * fmean(trial.tested_record.test["coverage@20"] for trial in trials),
            fmean(trial.record.train_seconds for trial in trials),
        )
        for name, trials in evidence.models.items()
    }

    added = {}
    if evidence.reader and evidence.ablations:
        variants = {"": models[evidence.reader]} | {
            name: stored_ranks(trials) for name, trials in evidence.ablations.items()
        }
        overall = _leads(resample(variants, examples, SELECTION_METRIC), "")
        unseen = {} if seen.all() else _leads(resample(variants, examples, HIT, ~seen), "")
        for name, gap in overall.items():
            added[name] = Added(gap, unseen.get(name), all(map(np.array_equal, variants[name], variants[""])))

    by_length = {name.removeprefix("length "): rows for name, rows in length_masks(lengths).items()}
    return Figures(
        sessions=selection.sessions,
        examples=selection.examples,
        standings=standings,
        cold_start=slices({"seen": seen, "unseen": ~seen}),
        lengths=slices(by_length),
        added=added,
        findings=audit(data.layout),
    )


def _leads(found: Resampled, leader: str) -> dict[str, Difference]:
    return {name: gap.scaled(-100) for name, gap in found.against(leader).items()}
