"""Dagster on a project."""

from pathlib import Path

import click

from windowshop.pipelines.cli.commands.base import command, progress
from windowshop.pipelines.cli.store_faults import check_dagster_storage
from windowshop.storage.store.layout import Layout


@command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", "-p", type=click.IntRange(0, 65535), default=3000, show_default=True)
@click.option("--allow-host", multiple=True, metavar="NAME", help="The host name of a proxy in front of the UI.")
@click.option("--no-daemon", is_flag=True, help="Leave schedules, sensors and queued runs to `windowshop daemon`.")
def ui(project: Path, host: str, port: int, allow_host: tuple[str, ...], no_daemon: bool) -> None:
    """Open Dagster on this folder, and run its schedules and sensors."""
    from windowshop.pipelines.orchestration.hosting.serve import serve_ui

    _check(project)
    with progress():
        serve_ui(project, host, port, allow_host, with_daemon=not no_daemon)


@command()
def daemon(project: Path) -> None:
    """Run this folder's schedules and sensors, without the UI."""
    from windowshop.pipelines.orchestration.hosting.serve import serve_daemon

    _check(project)
    serve_daemon(project)


def _check(project: Path) -> None:
    """A fault is easier to read here than in Dagster's log."""
    from windowshop.pipelines.orchestration.build import build_definitions

    build_definitions(project)
    check_dagster_storage(Layout(project, "").store)


COMMANDS = [ui, daemon]
