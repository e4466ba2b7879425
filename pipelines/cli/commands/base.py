"""What the commands share."""

import atexit
import functools
import gc
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import click

from windowshop.models.errors import ModelError
from windowshop.pipelines.cli.escaping import escaping_output
from windowshop.pipelines.cli.store_faults import StoreError, explaining_store_faults
from windowshop.pipelines.config.project import CONFIG_NAME, chosen, dataset_names
from windowshop.pipelines.interrupts import sure_to_stop
from windowshop.pipelines.progress import showing_progress
from windowshop.storage.errors import DataError
from windowshop.storage.redaction import escape_lines
from windowshop.storage.store.layout import Layout

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
EXPECTED_ERRORS = DataError, ModelError, OSError

datasets_option = click.option("--dataset", "names", multiple=True, help="Only this data set; may be repeated.")
dataset_option = click.option("--dataset", help="Needed where the config has several.")


def command(default_project: str = ".") -> Callable[[Callable[..., None]], click.Command]:
    """A command that takes -C before or after its name, and ends with one message on an expected error."""

    def decorate(function: Callable[..., None]) -> click.Command:
        @click.command()
        @click.option(
            "-C", "project", type=FOLDER, help=f"The folder that holds {CONFIG_NAME}. Default: {default_project}"
        )
        @functools.wraps(function)
        def wrapper(project: Path | None, **options: Any) -> None:
            folder = (project or click.get_current_context().obj or Path(default_project)).resolve()
            try:
                with explaining_store_faults(Layout(folder, "").store), escaping_output():
                    function(folder, **options)
            except BrokenPipeError:
                raise  # click ends quietly on this one
            except ModuleNotFoundError as error:  # as in the serving-only install
                raise click.ClickException(f"This command needs {error.name}, which is not installed.") from error
            except EXPECTED_ERRORS as error:
                raise click.ClickException(escape_lines(str(error))) from error

        return wrapper

    return decorate


def one_dataset(project: Path, wanted: str | None) -> str:
    first, *others = dataset_names(project, [wanted] if wanted else [])
    if others:
        raise click.UsageError(f"Choose a data set with --dataset: {', '.join([first, *others])}.")
    return first


def progress(prefix: str = "") -> AbstractContextManager[None]:
    """Progress goes to standard error, which leaves standard output to the result."""
    return showing_progress(lambda record: click.echo(escape_lines(prefix + record.getMessage()), err=True))


def for_each_dataset(project: Path, names: tuple[str, ...], work: Callable[[Any], None]) -> None:
    """One data set's fault does not keep the others from running."""
    from windowshop.pipelines.config.dataset import load_config

    gc.set_threshold(100_000)  # at Python's 700, a sixth of a short run goes to searching the libraries for cycles
    atexit.register(gc.freeze)  # or Python searches all of Dagster for cycles on its way out
    datasets = load_config(project)
    faults = []
    for name in chosen(datasets, names):
        try:
            with sure_to_stop(), explaining_store_faults(datasets[name].layout.store), progress(f"{name}: "):
                work(datasets[name])
        except StoreError as error:
            faults.append(str(error))
            break
        except EXPECTED_ERRORS as error:
            faults.append(f"{name}: {error}")
    if faults:
        raise DataError("\n".join(faults))
