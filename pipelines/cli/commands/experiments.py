"""Tuning, and the papers' experiments."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from windowshop.pipelines.cli.commands.base import FILE, command, datasets_option, for_each_dataset
from windowshop.storage.errors import DataError

METRICS = [f"{name}@{k}" for name in ("hit", "mrr", "ndcg") for k in (10, 20)]

log = logging.getLogger(__name__)


def _listed(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return list(dict.fromkeys(name.strip() for value in values for name in value.split(",")))


def _list_option(name: str, metavar: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, multiple=True, callback=_listed, metavar=f"{metavar},...", help=help)


@command()
@datasets_option
@_list_option("--models", "MODEL", "Default: the data set's, and those that a search names.")
@click.option("--trials", type=click.IntRange(min=1), default=12, show_default=True, help="For each model.")
@click.option("--grid", is_flag=True, help="Walk the grid in a shuffled order, instead of sampling.")
@click.option("--metric", type=click.Choice(METRICS), help="On validation. Default: ndcg@20")
@click.option("--search", multiple=True, metavar="MODEL.KEY=A,B", help="Values to try; may be repeated.")
@click.option("--search-file", type=FILE, help="The same in TOML, with a table for each model.")
def tune(
    project: Path,
    names: tuple[str, ...],
    models: list[str],
    trials: int,
    grid: bool,
    metric: str | None,
    search: tuple[str, ...],
    search_file: Path | None,
) -> None:
    """Choose each model's settings on validation data, with the same budget for all."""
    from windowshop.models.evaluation.metrics import SELECTION_METRIC
    from windowshop.pipelines.cli.experiments_text import study_text
    from windowshop.pipelines.experiments.context import ExperimentContext
    from windowshop.pipelines.experiments.tuning import study
    from windowshop.pipelines.experiments.tuning.search import checked_space, read_spaces
    from windowshop.pipelines.orchestration.experiments import prepare

    given = read_spaces(search_file, search)
    goal = metric or SELECTION_METRIC

    def work(data: Any) -> None:
        context = ExperimentContext(data)
        context.require([*models, *given])
        spaces = {name: checked_space(context, name, given.get(name)) for name in models or data.models | given}
        with redirect_stdout(sys.stderr):
            prepare(data)
        for name, space in spaces.items():
            with redirect_stdout(sys.stderr):
                found = study.tune(context, name, space, trials, goal, grid=grid)
            click.echo(study_text(context, found, space, goal))

    for_each_dataset(project, names, work)


@command()
@click.argument("paper", type=click.Choice(["mmsbr", "rmmcnn"]))
@datasets_option
@_list_option("--only", "EXPERIMENT", "Such as main, ablations or hyperparameters; --dry-run lists all.")
@_list_option("--models", "MODEL", "Default: the paper's. Others, such as blend, may join them.")
@click.option("--seeds", type=click.IntRange(1, 100), help="Default: the data set's `seeds`.")
@click.option("--tuned", is_flag=True, help="Use the settings that `tune` chose.")
@click.option("--as", "published", metavar="NAME", help="Show the figures of this data set of the paper's.")
@click.option("--format", "kind", type=click.Choice(["text", "md", "csv", "tex"]), default="text", help="To print.")
@click.option("--dry-run", is_flag=True, help="List what would be trained, and change nothing.")
def reproduce(
    project: Path, paper: str, names: tuple[str, ...], only: list[str], kind: str, dry_run: bool, **choices: Any
) -> None:
    """Run a paper's experiments, and set its figures beside the measured ones."""
    from windowshop.pipelines.cli.experiments_text import plan_text
    from windowshop.pipelines.experiments.context import ExperimentContext
    from windowshop.pipelines.experiments.papers.definitions import PAPERS
    from windowshop.pipelines.experiments.papers.files import folder_of
    from windowshop.pipelines.experiments.papers.formats import FORMATS
    from windowshop.pipelines.experiments.papers.measure import Result
    from windowshop.pipelines.experiments.papers.plan import Options, check
    from windowshop.pipelines.orchestration.experiments import run_experiments

    chosen = PAPERS[paper]
    options = Options(**choices)
    experiments = chosen.chosen(only, options.models)
    results: list[Result] = []

    def work(data: Any) -> None:
        context = ExperimentContext(data, dry=True)
        check(context, chosen, options)
        if dry_run:
            click.echo(plan_text(context, chosen, experiments, options))
            return
        with redirect_stdout(sys.stderr):  # whatever a library prints must not break an export
            found = run_experiments(data, chosen, experiments, options)
        results.extend(found)
        log.info(f"trained {sum(x.trained for x in found)}; tables and figures are in {folder_of(data, paper)}")
        if failed := [result.experiment for result in found if result.failed]:
            raise DataError(f"A model failed in {', '.join(failed)}. The notes below the table say why.")

    try:
        for_each_dataset(project, names, work)
    finally:
        if results:
            click.echo(FORMATS[kind](results), nl=False)


COMMANDS = [tune, reproduce]
