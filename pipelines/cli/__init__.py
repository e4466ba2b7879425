"""The command line."""

from pathlib import Path

import click

from windowshop.pipelines.cli.commands import experiments, pipeline, recommend, report, ui, upkeep, versions
from windowshop.pipelines.cli.commands.base import FOLDER
from windowshop.pipelines.config.project import CONFIG_NAME, HOME_VARIABLE


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "home", type=FOLDER, envvar=HOME_VARIABLE, help=f"The folder that holds {CONFIG_NAME}.")
@click.version_option(package_name="windowshop")
@click.pass_context
def main(context: click.Context, home: Path | None) -> None:
    """Next-item recommendations from a shop's events, photos, text and prices."""
    context.obj = home


for group in pipeline, recommend, ui, versions, upkeep, experiments, report:
    for command in group.COMMANDS:
        main.add_command(command)
