"""Removing things from the store."""

from pathlib import Path

import click

from windowshop.pipelines.cli.commands.base import command, datasets_option, progress
from windowshop.pipelines.config.project import chosen
from windowshop.storage.store.layout import Layout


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


@command()
@click.argument("users", nargs=-1, required=True)
@datasets_option
def forget(project: Path, users: tuple[str, ...], names: tuple[str, ...]) -> None:
    """Remove the customers USERS from the whole store, and keep them out of later runs."""
    from windowshop.pipelines.config.dataset import load_config
    from windowshop.pipelines.steps import forget as step

    if not all(user.strip() for user in users):
        raise click.UsageError("A customer's ID is empty.")
    datasets = load_config(project)
    with progress():
        removed = step.forget(project, datasets, users, names and chosen(datasets, names))
    # No ID is printed, since the output may go to a log.
    for name, counts in removed.counts.items():
        if counts:
            click.echo(
                "\n".join([f"Removed from {name}:", *(f"  {kind}: {count:,}" for kind, count in counts.items())])
            )
    if removed.unknown:
        which = "This ID is" if len(users) == 1 else f"The IDs at places {', '.join(map(str, removed.unknown))} are"
        click.echo(f"{which} unknown, or forgotten already: no event or history was found. Letter case matters.")
    click.echo(f"Later runs leave out every ID that you gave. Keep {Layout(project, '').forgotten} for that.")
    if len(removed.unknown) < len(users):
        click.echo("Use `windowshop run` to train models that have not learned from these events.")


COMMANDS = [gc, forget]
