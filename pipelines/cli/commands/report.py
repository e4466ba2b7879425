"""The report."""

import logging
import shutil
from pathlib import Path
from typing import Any

import click

from windowshop.pipelines.cli.commands.base import FILE, command, datasets_option, for_each_dataset
from windowshop.pipelines.config.project import dataset_names

log = logging.getLogger(__name__)


@command()
@datasets_option
@click.option("--out", type=FILE, help="Also copy the page to this .html file.")
@click.option("--ablate", is_flag=True, help="Train the best content model without each of its inputs in turn.")
@click.option("--seeds", type=click.IntRange(1, 100), help="How many seeds to average. Default: the config's.")
@click.option(
    "--products", type=click.IntRange(1, 20_000), help="How many products' lists to hold. Default: the config's."
)
def report(
    project: Path, names: tuple[str, ...], out: Path | None, ablate: bool, seeds: int | None, products: int | None
) -> None:
    """Write the page that shows the recommendations and how good they are, and print its path."""
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("--out must end in .html.")
    if out and len(wanted := dataset_names(project, names)) > 1:
        raise click.UsageError(f"--out takes one data set. Choose it with --dataset: {', '.join(sorted(wanted))}.")

    def write(data: Any) -> None:
        from windowshop.pipelines.experiments.context import ExperimentContext
        from windowshop.pipelines.report.evidence import gather
        from windowshop.pipelines.report.page import report_path, write_report
        from windowshop.storage.store.disk import replacing

        data = data.with_run(seeds=seeds or data.run.seeds, report_products=products or data.run.report_products)
        lock = ExperimentContext(data).trial_lock  # so that a run can come between two trials
        evidence = gather(data, ablate=ablate, lock=lock)
        with lock():
            verdict = write_report(data, evidence).metadata
            if out:
                with replacing(out) as temporary:
                    shutil.copyfile(report_path(data), temporary)
        log.info(f"use {verdict.model}. {verdict.badge}. {verdict.reason}")
        click.echo(out or report_path(data))

    for_each_dataset(project, names, write)


COMMANDS = [report]
