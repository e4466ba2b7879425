"""From files to a published model."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from windowshop.pipelines.cli.commands.base import FOLDER, command, datasets_option, for_each_dataset
from windowshop.pipelines.config.project import DEMO_FOLDER

HELD_STATUS = 3  # 1 is a fault, and 2 a wrong call


@command(DEMO_FOLDER)
def demo(project: Path) -> None:
    """Make a small synthetic shop, and run everything on it."""
    from windowshop.pipelines.cli.terminal import print_sample
    from windowshop.pipelines.demo_shop import write_demo_shop

    click.echo(f"A generated shop, with made-up products and shoppers, is in {write_demo_shop(project)}.", err=True)
    _run(project, (), as_json=False)
    print_sample(project, "demo")
    program = shlex.quote(sys.argv[0])
    click.echo(
        f"\nTo see the assets, photos and training curves in Dagster:\n  {program} ui -C {shlex.quote(str(project))}"
    )


@command()
@click.option("--events", metavar="PATH", help="The event log: a file, a folder or a quoted glob, here or in a bucket.")
@click.option("--items", metavar="PATH", help="The catalogue, if it is a table of its own.")
@click.option("--database", metavar="URL", help="A database, best as env:NAME, the variable that holds its URL.")
@click.option("--query", metavar="SQL", help="Selects the events from --database, in place of --events.")
@click.option("--items-query", metavar="SQL", help="Selects the catalogue from --database, in place of --items.")
@click.option("--amazon", metavar="CATEGORY", help="An Amazon category, such as Gift_Cards.")
@click.option("--release", type=click.Choice([2014, 2018, 2023]), help="Of the Amazon data. Default: 2018")
@click.option("--path", type=FOLDER, help="A folder with Amazon files that are on disk already.")
@click.option("--base-url", metavar="URL", help="A mirror of the Amazon files.")
@click.option("--yoochoose", metavar="PATH", help="Raw Yoochoose: a file, folder, archive or URL.")
@click.option("--diginetica", metavar="PATH", help="Raw Diginetica: a file, folder, archive or URL.")
@click.option("--prepared", type=FOLDER, help="The folder of a published split.")
@click.option("--name", help="The data set's name.")
def init(project: Path, name: str | None, **sources: Any) -> None:
    """Add a data set to the config, with the columns proposed from its files."""
    from windowshop.pipelines.cli.init import add_dataset

    click.echo(add_dataset(project, name, {key: value for key, value in sources.items() if value is not None}))


@command()
@datasets_option
def check(project: Path, names: tuple[str, ...]) -> None:
    """Say what is wrong with the files, and what a run will cost."""
    from windowshop.pipelines.cli.inspection import inspect

    def report(data: Any) -> None:
        if data.run.plugins or data.when.schedule:  # Dagster has a say in a model's name and in a schedule
            from windowshop.pipelines.orchestration.build import build_definitions

            build_definitions(project)
        for line in inspect(data):
            click.echo(line)

    for_each_dataset(project, names, report)


@command()
@datasets_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
@click.option("--strict", is_flag=True, help="Exit with status 3 if the gate holds a model or a catalogue back.")
def run(project: Path, names: tuple[str, ...], as_json: bool, strict: bool) -> None:
    """Materialise everything, from raw files to the published model."""
    if _run(project, names, as_json) and strict:
        sys.exit(HELD_STATUS)


def _run(project: Path, names: tuple[str, ...], as_json: bool) -> bool:
    """Return whether anything was held back."""
    summaries = {}

    def materialise(data: Any) -> None:
        from windowshop.pipelines.cli.terminal import print_summary
        from windowshop.pipelines.orchestration.runner import run_dataset

        with redirect_stdout(sys.stderr):  # whatever a library prints must not break the JSON
            summaries[data.name] = run_dataset(data)
        if not as_json:
            print_summary(data.name, summaries[data.name])

    try:
        for_each_dataset(project, names, materialise)
    finally:
        if as_json and summaries:
            click.echo(json.dumps({"datasets": {name: one.model_dump(mode="json") for name, one in summaries.items()}}))
    return any(summary.held for summary in summaries.values())


COMMANDS = [demo, init, check, run]
