"""The command line. Each command imports what it needs when it runs, so that none pays for another's libraries."""

import functools
import json
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from windowshop.models.errors import ModelError
from windowshop.pipelines.home import CONFIG_NAME, DEMO_FOLDER, HOME_VARIABLE, chosen, read_toml
from windowshop.storage.errors import DataError

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
EXPECTED_ERRORS = DataError, ModelError, OSError

datasets_option = click.option("--dataset", "names", multiple=True, help="Only this data set; may be repeated.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.option("-C", "home", type=FOLDER, envvar=HOME_VARIABLE, help=f"The folder that holds {CONFIG_NAME}.")
@click.version_option(package_name="windowshop")
@click.pass_context
def main(context: click.Context, home: Path | None) -> None:
    """Next-item recommendations from a shop's events, photos, text and prices."""
    context.obj = home


def command(default_home: str = ".") -> Callable[[Callable[..., None]], click.Command]:
    """A command that takes -C before or after its name, and ends with one message on an expected error."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @main.command()
        @click.option("-C", "home", type=FOLDER, help=f"The folder that holds {CONFIG_NAME}. Default: {default_home}")
        @functools.wraps(function)
        def wrapper(home: Path | None, **options: Any) -> None:
            try:
                function((home or click.get_current_context().obj or Path(default_home)).resolve(), **options)
            except BrokenPipeError:
                raise  # click ends quietly on this one
            except EXPECTED_ERRORS as error:
                raise click.ClickException(str(error)) from error

        return wrapper

    return decorate


@command(DEMO_FOLDER)
def demo(home: Path) -> None:
    """Make a small synthetic shop, and run everything on it."""
    from windowshop.pipelines.demo_shop import write_demo_shop
    from windowshop.pipelines.terminal import print_sample

    click.echo(f"A generated shop, with made-up products and shoppers, is in {write_demo_shop(home)}.", err=True)
    _run(home, (), as_json=False)
    print_sample(home, "demo")
    program = shlex.quote(sys.argv[0])
    click.echo(
        f"\nTo see the assets, photos and training curves in Dagster:\n  {program} ui -C {shlex.quote(str(home))}"
    )


@command()
@click.option("--events", type=FILE, help="The event log: a file or a quoted glob.")
@click.option("--items", type=FILE, help="The catalogue, if it is a file of its own.")
@click.option("--amazon", metavar="CATEGORY", help="An Amazon category, such as Gift_Cards.")
@click.option("--release", type=click.Choice([2014, 2018, 2023]), help="Of the Amazon data. Default: 2018")
@click.option("--path", type=FOLDER, help="A folder with Amazon files that are on disk already.")
@click.option("--base-url", metavar="URL", help="A mirror of the Amazon files.")
@click.option("--yoochoose", metavar="PATH", help="Raw Yoochoose: a file, folder, archive or URL.")
@click.option("--diginetica", metavar="PATH", help="Raw Diginetica: a file, folder, archive or URL.")
@click.option("--prepared", type=FOLDER, help="The folder of a published split.")
@click.option("--name", help="The data set's name.")
def init(home: Path, name: str | None, **sources: Any) -> None:
    """Add a data set to the config, with the columns proposed from its files."""
    from windowshop.pipelines.init import add_dataset

    click.echo(add_dataset(home, name, {key: value for key, value in sources.items() if value is not None}))


@command()
@datasets_option
def check(home: Path, names: tuple[str, ...]) -> None:
    """Say what is wrong with the files, and what a run will cost."""
    from windowshop.pipelines.inspection import inspect

    def report(data: Any) -> None:
        for line in inspect(data):
            click.echo(line)

    _for_each_dataset(home, names, report)


@command()
@datasets_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def run(home: Path, names: tuple[str, ...], as_json: bool) -> None:
    """Materialise everything, from raw files to the published model."""
    _run(home, names, as_json)


@command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", "-p", default=3000, show_default=True)
def ui(home: Path, host: str, port: int) -> None:
    """Open Dagster on this folder, with lasting history and telemetry off."""
    from windowshop.pipelines.config import load_config
    from windowshop.pipelines.instance import open_ui

    load_config(home)  # a fault is easier to read here than in the UI
    open_ui(home, ["--host", host, "--port", str(port)])


@command()
@click.argument("ids", nargs=-1)
@click.option("--dataset", help="Needed where the config has several.")
@click.option("--model", help="Default: the published one.")
@click.option("-k", default=20, show_default=True, type=click.IntRange(min=1), help="How many items.")
@click.option("--scores", is_flag=True, help="Print each item's score after a tab.")
@click.option("--sessions", type=FILE, help="A Parquet file of session_id, item_id, in order.")
@click.option("--out", type=FILE, help="Where to write session_id, rank, item_id, score as Parquet.")
def recommend(
    home: Path,
    ids: tuple[str, ...],
    dataset: str | None,
    model: str | None,
    k: int,
    scores: bool,
    sessions: Path | None,
    out: Path | None,
) -> None:
    """Print the items likeliest to follow IDS, a session's items from oldest to newest."""
    from windowshop.pipelines.serving import current_model, recommend_file

    if bool(sessions) != bool(out) or (sessions and ids):
        raise click.UsageError("Give either item IDs, or both --sessions and --out.")
    names = chosen(read_toml(home).get("datasets", {}), [dataset] if dataset else [])
    if len(names) != 1:
        raise click.UsageError(f"Choose a data set with --dataset: {', '.join(names) or 'the config has none'}.")
    saved = current_model(home, names[0], model)
    if sessions and out:
        unknown = recommend_file(saved, sessions, out, k)
    else:
        found = saved.recommend(ids, k)
        unknown = found.unknown
        for item, score in zip(found, found.scores, strict=True):
            click.echo(f"{item}\t{score:.6g}" if scores else item)
    if unknown:
        more = f" and {len(unknown) - 20:,} more" if len(unknown) > 20 else ""
        click.echo(f"Skipped unknown IDs: {', '.join(unknown[:20])}{more}", err=True)


def _run(home: Path, names: tuple[str, ...], as_json: bool) -> None:
    summaries = {}

    def materialise(data: Any) -> None:
        from windowshop.pipelines.runner import run_dataset
        from windowshop.pipelines.terminal import print_summary

        with redirect_stdout(sys.stderr):  # whatever a library prints must not break the JSON
            summaries[data.name] = run_dataset(data, lambda asset: click.echo(f"{data.name}: {asset}", err=True))
        if not as_json:
            print_summary(data.name, summaries[data.name])

    try:
        _for_each_dataset(home, names, materialise)
    finally:
        if as_json and summaries:
            click.echo(json.dumps({"datasets": summaries}))


def _for_each_dataset(home: Path, names: tuple[str, ...], work: Callable[[Any], None]) -> None:
    """One data set's fault does not keep the others from running."""
    from windowshop.pipelines.config import load_config

    datasets, faults = load_config(home), []
    for name in chosen(datasets, names):
        try:
            work(datasets[name])
        except EXPECTED_ERRORS as error:
            faults.append(f"{name}: {error}")
    if faults:
        raise DataError("\n".join(faults))
