"""What was published, and going back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from windowshop.pipelines.cli.commands.base import (
    command,
    dataset_option,
    datasets_option,
    for_each_dataset,
    one_dataset,
)
from windowshop.pipelines.config.project import dataset_names, dataset_tables, read_toml
from windowshop.storage.store.layout import Layout


@command()
@datasets_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with each version's config and hashes.")
def status(project: Path, names: tuple[str, ...], as_json: bool) -> None:
    """Show the published model, and each decision with its figures."""
    from windowshop.pipelines.steps.models.status import read_status, status_lines

    found = {name: read_status(Layout(project, name)) for name in dataset_names(project, names)}
    for name, one in found.items():
        if one.published and not one.history:  # in memory, since `status` writes nothing
            from windowshop.pipelines.migrations import first_entry
            from windowshop.storage.store.registry import Registry

            one.history = [first_entry(Registry(Layout(project, name).models))]
    if as_json:
        click.echo(json.dumps({"datasets": {name: one.model_dump() for name, one in found.items()}}))
    else:
        click.echo("\n\n".join("\n".join(status_lines(name, one)) for name, one in found.items()))


@command()
@dataset_option
@click.option("--to", "version", metavar="VERSION", help="As `status` names it. Default: the one published before.")
def rollback(project: Path, dataset: str | None, version: str | None) -> None:
    """Serve an earlier model with the catalogue that it had, and keep it until `publish`."""
    from windowshop.pipelines.steps.models.overrides import roll_back

    with _changing(project, dataset) as layout:
        click.echo(roll_back(layout, version))


@command()
@dataset_option
@click.option("--resume", is_flag=True, help="Keep the published model, and only let new ones through the gate again.")
def publish(project: Path, dataset: str | None, resume: bool) -> None:
    """Serve the last run's best model and its catalogue without the gate, and end a rollback."""
    from windowshop.pipelines.steps.models import overrides

    with _changing(project, dataset) as layout:
        click.echo((overrides.resume if resume else overrides.publish_by_hand)(layout))


@command()
@datasets_option
def refit(project: Path, names: tuple[str, ...]) -> None:
    """Fit the PCA on the present catalogue. The next run then trains every model from nothing."""
    from windowshop.pipelines.steps.features import item_features
    from windowshop.pipelines.steps.models.plan import ask_for_full_training
    from windowshop.storage.store.locks import dataset_lock, run_lock

    def work(data: Any) -> None:
        # Between two steps of a run, a new PCA would make that run fail.
        with run_lock(data.layout), dataset_lock(data.layout):
            features = item_features.refit(data)
            ask_for_full_training(data)
        if features:
            click.echo(
                f"{data.name}: the PCA is now version {features.metadata.pca}. The next run trains every model on it."
            )
        else:
            click.echo(f"{data.name} has no PCA. After the next run, every model will have been trained from nothing.")

    for_each_dataset(project, names, work)


@contextmanager
def _changing(project: Path, dataset: str | None) -> Iterator[Layout]:
    """What the block makes live goes to the bucket too. No other key of the config is read, as any may be faulty."""
    from windowshop.pipelines.migrations import migrate_history
    from windowshop.pipelines.steps.models.bucket import update_bucket
    from windowshop.storage.store.registry import Registry

    layout = Layout(project, one_dataset(project, dataset))
    migrate_history(Registry(layout.models))
    yield layout
    update_bucket(Registry(layout.models), dataset_tables(read_toml(project))[layout.dataset].get("publish_to"))


COMMANDS = [status, rollback, publish, refit]
