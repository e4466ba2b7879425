"""What `tune` and `reproduce --dry-run` print."""

from itertools import zip_longest
from typing import Any

import tomlkit
from tabulate import tabulate

from windowshop.pipelines.experiments.context import ExperimentContext
from windowshop.pipelines.experiments.papers.definitions import Experiment, Paper
from windowshop.pipelines.experiments.papers.plan import Options, plan
from windowshop.pipelines.experiments.tuning.search import Space, size
from windowshop.pipelines.experiments.tuning.study import Study
from windowshop.pipelines.steps.models.trials import stored_trials
from windowshop.storage.store.disk import digest


def study_text(context: ExperimentContext, study: Study, space: Space, metric: str) -> str:
    configured = context.settings(study.model, {}).model_dump()
    rows = [
        [
            number,
            *(str((configured | trial.changes).get(key, "-")) for key in space),
            "-" if trial.score is None else f"{100 * trial.score:.2f}",
            "-" if trial.seconds is None else f"{trial.seconds:.1f}",
            ", ".join(
                ["configured"] * (number == 1) + ["best"] * (trial is study.best) + [*filter(None, [trial.failure])]
            ),
        ]
        for number, trial in enumerate(study.trials, 1)
    ]
    table = tabulate(rows, ["trial", *space, f"validation {metric} (%)", "seconds", ""], disable_numparse=True)
    searched = f"the search has {size(space):,} combinations" if space else "there is nothing to search"
    lines = [f"{context.data.name}, {study.model}: {searched}", table, ""]
    if not study.best.changes:
        return "\n".join([*lines, "The configured settings stay.\n"])
    # TOML has no null, and leaving a key out says the same.
    best = {key: value for key, value in (context.given(study.model) | study.best.changes).items() if value is not None}
    config: dict[str, Any] = {"datasets": {context.data.name: {"settings": {study.model: best}}}}
    return "\n".join([*lines, "For the config, in place of this model's present settings:", tomlkit.dumps(config)])


def plan_text(context: ExperimentContext, paper: Paper, experiments: list[Experiment], options: Options) -> str:
    rows = []
    to_train: set[str] = set()
    for experiment in experiments:
        planned = plan(context, paper, experiment, options)
        if not planned.labels:
            rows.append([experiment.name, "", "nothing to train"])
        for label in planned.labels:
            state = []
            if run := planned.runs.get(label):
                whose = str(run.data.layout.folder), run.data.run.hide_items, run.settings.identity()
                trials = stored_trials(run.data, run.settings) if context.is_built(run.data) else []
                by_seed = zip_longest(run.data.run.all_seeds, trials)
                left = {digest(whose, seed) for seed, trial in by_seed if not (trial and trial.is_tested)}
                state = [f"{len(left - to_train)} to train" if left - to_train else "as above" if left else "done"]
                to_train |= left
            rows.append([experiment.name, label, "; ".join([*state, *filter(None, [planned.remarks.get(label)])])])
    basis = (
        "by the data as the last run left it"
        if context.is_built(context.data)
        else "as a guess: the data set has not been run, so what it supports is not known yet"
    )
    table = tabulate(rows, ["experiment", "row", "trials"], disable_numparse=True)
    return f"{table}\n\n{context.data.name}: {len(to_train)} to train, {basis}."
