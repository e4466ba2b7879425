"""Asking a model, once or as a service."""

import gc
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from windowshop.pipelines.cli.commands.asking import (
    Asking,
    choice_options,
    model_options,
    print_items,
    shopper_options,
    true_ids,
)
from windowshop.pipelines.cli.commands.base import FILE, command, datasets_option
from windowshop.pipelines.cli.starting import keep_pandas_from_arrow
from windowshop.pipelines.config.project import allow_plugins, dataset_names
from windowshop.storage.redaction import escape


def _placement(context: click.Context, option: click.Parameter, given: str) -> str:
    if given == option.default:  # it spares the import
        return given
    from windowshop.pipelines.config.exports import PLACEMENTS, usual_spelling

    return str(click.Choice(PLACEMENTS).convert(usual_spelling(given), option, context))


placement_option = click.option(
    "--placement",
    default="next",
    callback=_placement,
    help="next (the default), similar, together, trending or for-you.",
)


@command()
@click.argument("ids", nargs=-1)
@placement_option
@shopper_options
@choice_options
@model_options
@click.option("--sessions", type=FILE, help="A Parquet file of session_id, item_id, in order.")
@click.option("--out", type=FILE, help="Where to write session_id, rank, item_id, score as Parquet.")
@click.option("--photo", type=FILE, help="In place of IDS: what is `similar` to this photo.")
@click.option("--phrase", help="In place of IDS: what is `similar` to these words.")
def recommend(
    project: Path,
    ids: tuple[str, ...],
    placement: Any,
    user: str | None,
    scores: bool,
    k: int,
    why: bool,
    sessions: Path | None,
    out: Path | None,
    photo: Path | None,
    phrase: str | None,
    **options: Any,
) -> None:
    """Print the items to show a shopper. IDS are the session's items, from oldest to newest."""
    from windowshop.pipelines.serving.recommend import recommend_file

    if bool(sessions) != bool(out) or (sessions and (ids or user)):
        raise click.UsageError("Give either item IDs and --user, or both --sessions and --out.")
    searches = photo or phrase is not None
    if searches and (ids or user or sessions or why or placement not in ("next", "similar")):
        raise click.UsageError("--photo and --phrase are for `similar`, without IDs, --user, --sessions or --why.")
    asking = Asking.of(project, **options)
    model = asking.model
    placement = "next" if placement == "for-you" else placement
    asked: dict[str, Any] = {"placement": placement, "filters": asking.filters, "rules": asking.rules, "explain": why}
    if searches:
        print_items(
            model.similar(photo=photo, phrase=phrase, k=k, filters=asking.filters, rules=asking.rules), scores=scores
        )
        asking.report_unknown()
    elif sessions and out:
        asking.report_unknown(recommend_file(model, sessions, out, k, **asked))
    else:
        found = model.recommend(true_ids(model, ids), k, user=user, **asked)
        print_items(found, scores=scores)
        asking.report_unknown(found.unknown)


@command()
@click.argument("page", nargs=-1, required=True)
@click.option("--session", multiple=True, metavar="ID", help="An item of the session, oldest first; may be repeated.")
@shopper_options
@model_options
def rerank(
    project: Path,
    page: tuple[str, ...],
    session: tuple[str, ...],
    user: str | None,
    scores: bool,
    why: bool,
    **options: Any,
) -> None:
    """Print the IDs of PAGE in the best order for one shopper."""
    asking = Asking.of(project, **options)
    model = asking.model
    found = model.rerank(true_ids(model, page), true_ids(model, session), user=user, rules=asking.rules, explain=why)
    print_items(found, scores=scores)
    asking.report_unknown(found.unknown)


@command()
@placement_option
@click.option("--customers", is_flag=True, help="With `next`: for every customer, which is `for-you`.")
@click.option("--out", type=FILE, required=True, help="A name that ends in .csv or .parquet.")
@choice_options
@model_options
def export(project: Path, placement: Any, customers: bool, out: Path, k: int, why: bool, **options: Any) -> None:
    """Write a placement for every product, or for every customer, as one table."""
    from windowshop.pipelines.steps.exports import write_export
    from windowshop.storage.tables.writing import is_csv

    if customers and placement not in ("next", "for-you"):
        raise click.UsageError(f"`{placement}` is the same for all customers. Leave --customers out.")
    is_csv(out)  # before the model is loaded
    asking = Asking.of(project, **options)
    placement = "for-you" if customers else placement
    written = write_export(
        asking.model, asking.layout, placement, out, k, filters=asking.filters, rules=asking.rules, explain=why
    )
    asking.report_unknown()
    click.echo(escape(str(written)), err=True)


@command()
@datasets_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The service has no TLS of its own.")
@click.option("--port", "-p", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 is any free one.")
@click.option("--workers", type=click.IntRange(1, 256), help="Processes. Default: one for each core, up to 4.")
@click.option("--threads", default=1, show_default=True, type=click.IntRange(1, 256), help="For a worker's arithmetic.")
@click.option("--cors-origin", "origins", multiple=True, help="Let this site's pages call it; may be repeated.")
@click.option("--log-shown", "shown", type=FILE, help="Append what each answer showed to this file, as JSON lines.")
@click.option("--from", "urls", multiple=True, metavar="URL", help="Follow a data set in a bucket; may be repeated.")
@click.option("--plugin", "plugins", multiple=True, metavar="MODULE:CLASS", help="A bucket may name this class.")
def serve(
    project: Path,
    names: tuple[str, ...],
    urls: tuple[str, ...],
    plugins: tuple[str, ...],
    host: str,
    port: int,
    workers: int | None,
    threads: int,
    **options: Any,
) -> None:
    """Answer over HTTP from the published models, and take up new ones as they are published.

    A request that names a customer or marks stock needs the key in WINDOWSHOP_API_KEY.
    """
    from windowshop.pipelines.serving.web.workers import default_workers

    if (urls and names) or (plugins and not urls):
        raise click.UsageError("--from goes with --plugin, and not with --dataset: each address names its data set.")
    datasets = [] if urls else dataset_names(project, names)
    workers = workers or default_workers()
    # Read once, when NumPy and torch are imported. Threads that spin between requests would take the clients' cores.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)))
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")  # long enough to bridge two operations of a batch
    if workers > 1 or not os.environ.get("WINDOWSHOP_DEVICE"):
        os.environ["WINDOWSHOP_DEVICE"] = "cpu"  # training needs the GPU, and CUDA does not survive a fork
    gc.disable()  # until the models are loaded: what is made until then all lasts
    keep_pandas_from_arrow()
    from windowshop.pipelines.serving.server import run

    with ExitStack() as stack:
        if urls:
            from windowshop.pipelines.serving.follower import following

            allow_plugins(project)
            project, datasets = stack.enter_context(following(project, urls, plugins))
        run(project, datasets, host, port, workers=workers, **options)


COMMANDS = [recommend, rerank, export, serve]
