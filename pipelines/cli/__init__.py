"""The command line."""

from pathlib import Path

import click

from windowshop.pipelines.cli.commands import experiments, pipeline, recommend, report, ui, upkeep, versions
from windowshop.pipelines.cli.commands.base import FOLDER
from windowshop.pipelines.config.project import CONFIG_NAME, PROJECT_VARIABLE


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "project", type=FOLDER, envvar=PROJECT_VARIABLE, help=f"The folder that holds {CONFIG_NAME}.")
@click.version_option(package_name="windowshop")
@click.pass_context
def main(context: click.Context, project: Path | None) -> None:
    """Next-item recommendations from a shop's events, photos, text and prices."""
    context.obj = project


for group in pipeline, recommend, ui, versions, upkeep, experiments, report:
    for command in group.COMMANDS:
        main.add_command(command)
