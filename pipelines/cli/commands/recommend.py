"""Asking a model, once or as a service."""

import atexit
import gc
import os
from pathlib import Path
from typing import Any

import click

from windowshop.pipelines.cli.commands.base import FILE, command, dataset_option, datasets_option, one_dataset
from windowshop.pipelines.config.project import dataset_names
from windowshop.storage.redaction import escape


def _by_name(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]]:
    attributes: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter("Write NAME=VALUE, such as Brand=Acme.")
        attributes.setdefault(name, []).append(value)
    return attributes


@command()
@click.argument("ids", nargs=-1)
@dataset_option
@click.option("--model", help="Default: the published one.")
@click.option("-k", default=20, show_default=True, type=click.IntRange(min=1), help="How many items.")
@click.option("--scores", is_flag=True, help="Print each item's score after a tab.")
@click.option("--why", is_flag=True, help="Give each item's reasons: after a tab, or as a column of --out.")
@click.option("--allow", multiple=True, metavar="ID", help="Only this item; may be repeated.")
@click.option("--exclude", multiple=True, metavar="ID", help="Not this item; may be repeated.")
@click.option("--category", "categories", multiple=True, help="Only this category; may be repeated.")
@click.option(
    "--attribute",
    "attributes",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_by_name,
    help="Only items with this value, such as Brand=Acme; may be repeated.",
)
@click.option("--min-price", type=float, help="Only items of this price or more.")
@click.option("--max-price", type=float, help="Only items of this price or less.")
@click.option(
    "--in-stock-only/--include-out-of-stock", default=None, help="Default: in stock only, if the model knows the stock."
)
@click.option("--sessions", type=FILE, help="A Parquet file of session_id, item_id, in order.")
@click.option("--out", type=FILE, help="Where to write session_id, rank, item_id, score as Parquet.")
def recommend(
    project: Path,
    ids: tuple[str, ...],
    dataset: str | None,
    model: str | None,
    k: int,
    scores: bool,
    why: bool,
    sessions: Path | None,
    out: Path | None,
    **filter_options: Any,
) -> None:
    """Print the items likeliest to follow IDS, a session's items from oldest to newest."""
    from pydantic import ValidationError

    from windowshop.models.filters import Filters
    from windowshop.pipelines.serving.recommend import current_model, first_fault, recommend_file

    if bool(sessions) != bool(out) or (sessions and ids):
        raise click.UsageError("Give either item IDs, or both --sessions and --out.")
    given = {name: value for name, value in filter_options.items() if value != ()}
    try:
        filters = Filters(**given)
    except ValidationError as error:
        raise click.UsageError(first_fault(error)) from error
    saved = current_model(project, one_dataset(project, dataset), model)
    # An ID with control characters may be given as it is, or as it is printed.
    if any("\\" in item for item in (*ids, *filters.exclude, *(filters.allow or ()))):
        true_ids = {escape(item): item for item in saved.listing.rows if escape(item) not in saved.listing.rows}
        ids = tuple(true_ids.get(item, item) for item in ids)
        for name in filter(given.__contains__, ("allow", "exclude")):
            given[name] = [true_ids.get(item, item) for item in given[name]]
        filters = Filters(**given)
    atexit.register(gc.freeze)  # or Python searches all of torch for cycles on its way out
    if sessions and out:
        unknown = recommend_file(saved, sessions, out, k, filters, why)
    else:
        found = saved.recommend(ids, k, filters=filters, explain=why)
        unknown = found.unknown
        for place, item in enumerate(found):
            score = [f"{found.scores[place]:.6g}"] if scores else []
            reasons = [" ".join(reason.text for reason in found.reasons[place])] if found.reasons else []
            click.echo("\t".join(map(escape, [item, *score, *reasons])))
    unknown += sorted(item for item in filters.exclude.union(filters.allow or ()) if item not in saved.listing.rows)
    if unknown:
        more = f" and {len(unknown) - 20:,} more" if len(unknown) > 20 else ""
        click.echo(f"Skipped unknown IDs: {escape(', '.join(unknown[:20]))}{more}", err=True)


@command()
@datasets_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The service has no login of its own.")
@click.option("--port", "-p", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 is any free one.")
@click.option("--threads", default=2, show_default=True, type=click.IntRange(1, 256), help="For a batch's arithmetic.")
def serve(project: Path, names: tuple[str, ...], host: str, port: int, threads: int) -> None:
    """Answer over HTTP from the published models, and take up new ones as they are published."""
    datasets = dataset_names(project, names)
    # Read once, when NumPy and torch are imported. Threads that spin between requests would take the clients' cores.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)))
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")  # long enough to bridge two operations of a batch
    from windowshop.pipelines.serving.server import run

    run(project, datasets, host, port)


COMMANDS = [recommend, serve]
