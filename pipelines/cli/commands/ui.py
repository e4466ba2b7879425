"""Dagster on a project."""

from pathlib import Path

import click

from windowshop.pipelines.cli.commands.base import command
from windowshop.pipelines.cli.store_faults import check_dagster_storage
from windowshop.storage.store.layout import Layout


@command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", "-p", default=3000, show_default=True)
@click.option("--no-daemon", is_flag=True, help="Leave schedules, sensors and queued runs to `windowshop daemon`.")
def ui(project: Path, host: str, port: int, no_daemon: bool) -> None:
    """Open Dagster on this folder, and run its schedules and sensors."""
    program = ["dagster-webserver"] if no_daemon else ["dagster", "dev"]
    _start(project, *program, "--host", host, "--port", str(port))


@command()
def daemon(project: Path) -> None:
    """Run this folder's schedules and sensors, without the UI."""
    _start(project, "dagster-daemon", "run")


def _start(project: Path, *program: str) -> None:
    from windowshop.pipelines.orchestration.build import build_definitions
    from windowshop.pipelines.orchestration.instance import become

    build_definitions(project)  # a fault is easier to read here than in Dagster's log
    check_dagster_storage(Layout(project, "").store)
    become(project, *program)


COMMANDS = [ui, daemon]
