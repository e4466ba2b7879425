"""Keeping the store small."""

from pathlib import Path

import click

from windowshop.pipelines.cli.commands.base import command, progress


@command()
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option("--keep", type=click.IntRange(1), default=3, help="How many published versions stay. Default: 3")
@click.option("--force", is_flag=True, help="Also remove unneeded work that took long to compute.")
def gc(project: Path, dry_run: bool, keep: int, force: bool) -> None:
    """Compact the cache, and remove what no kept model or catalogue needs."""
    from tabulate import tabulate

    from windowshop.pipelines.config.dataset import load_config
    from windowshop.pipelines.steps.gc import holding_store, make_plan

    datasets = load_config(project)
    with progress(), holding_store(project, datasets) as layouts:
        plan = make_plan(datasets, layouts, keep, force=force)
        rows = [(kind, count, size / 1e6) for kind, (count, size) in plan.totals().items()]
        if not dry_run:
            plan.apply()
    headings = ["Would remove" if dry_run else "Removed", "number", "MB"]
    click.echo(tabulate(rows, headings, intfmt=",", floatfmt=",.1f") if rows else "Nothing to remove.")
    for note in plan.notes:
        click.echo(note)


COMMANDS = [gc]
