"""`train`: `windowshop init` and `windowshop run` in one call, for tables that are in memory."""

import asyncio
import ctypes
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import tomlkit

from windowshop.models import load
from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.config.project import CONFIG_NAME
from windowshop.pipelines.orchestration.runner import run_dataset
from windowshop.pipelines.progress import showing_progress
from windowshop.storage.autoconfig.proposal import Proposal, written_path
from windowshop.storage.autoconfig.propose import propose
from windowshop.storage.errors import DataError
from windowshop.storage.redaction import escape_lines, redact_config
from windowshop.storage.sources.shop.events.frames import erase_from_frame
from windowshop.storage.store.disk import replacing
from windowshop.storage.store.layout import Layout
from windowshop.storage.tables.frames import save_frame

if TYPE_CHECKING:
    from windowshop.models.saved_model import SavedModel

Result = TypeVar("Result")

NAME = "shop"
HEADER = "# Written by windowshop.pipelines.train, whose next call replaces it.\n"


def train(
    events: Any,
    items: Any = None,
    *,
    project: str | PathLike[str] | None = None,
    event_keys: Mapping[str, Any] | None = None,
    item_keys: Mapping[str, Any] | None = None,
    **keys: Any,
) -> "SavedModel":
    """Train on an event log and, optionally, a catalogue, and return the published model.

    Both are pandas, Polars or Arrow tables. Their columns are proposed as `windowshop init` does. `event_keys` and
    `item_keys` override the config's `events` and `items`, and `keys` the data set's own; None removes a proposed key.
    With a `project` directory the work is kept, and the next call does only what is new.
    """
    if item_keys and items is None:
        raise DataError("`item_keys` needs `items`. Without a catalogue, describe the products in `event_keys`.")
    with ExitStack() as stack:
        folder = Path(project or stack.enter_context(tempfile.TemporaryDirectory())).expanduser().resolve()
        _refuse_other_config(folder)
        paths = {"events": Layout(folder, NAME).frame("events")}
        save_frame(events, paths["events"])
        if items is not None:
            paths["items"] = paths["events"].with_stem("items")
            save_frame(items, paths["items"])
        _write_config(folder, _config(folder, paths, {"events": event_keys or {}, "items": item_keys or {}}, keys))
        data = load_dataset(folder, NAME)
        erase_from_frame(data.source, data.layout)
        with showing_progress(lambda record: _say(record.getMessage())):
            summary = _outside_event_loop(lambda: run_dataset(data))
        for note in summary.notes:
            _say(note)
        for warning in summary.warnings:
            warnings.warn(escape_lines(warning), stacklevel=2)
        return load(data.layout.models)


def _say(text: str) -> None:
    print(escape_lines(text), file=sys.stderr)


def _refuse_other_config(project: Path) -> None:
    path = project / CONFIG_NAME
    if path.exists() and not path.read_bytes().startswith(HEADER.rstrip().encode()):
        raise DataError(f"`train` would replace {path}, which it did not write. Give another `project`.")


def _config(
    project: Path, paths: dict[str, Path], given: dict[str, Mapping[str, Any]], keys: dict[str, Any]
) -> dict[str, Any]:
    proposal = _proposal(project, paths, given["events"])
    config = _without_none({"source": "files"} | proposal.dataset | keys)
    proposed = {"events": proposal.events, "items": proposal.items or {}}
    for name, path in paths.items():
        table = config[name] = _without_none({**proposed[name], **given[name], "path": written_path(path, project)})
        if "image" in table:  # a table in memory has no folder, so its photos' paths start where the notebook's do
            table["image_folder"] = str(Path(table.get("image_folder", "")).expanduser().absolute())
    return config


def _proposal(project: Path, paths: dict[str, Path], given: Mapping[str, Any]) -> Proposal:
    try:
        return propose(paths["events"], paths.get("items"), project)
    except DataError as error:
        if not ({"item", "time"} <= given.keys() and {"user", "session"} & given.keys()):
            advice = "With `train`, name `item`, `time`, and `user` or `session` in `event_keys`."
            raise DataError(f"{error} {advice}") from None
    _say("The columns were not recognised, so only those in `event_keys` and `item_keys` are used.")
    return Proposal({})


def _without_none(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _write_config(project: Path, config: dict[str, Any]) -> None:
    try:
        text = tomlkit.dumps({"datasets": {NAME: config}})
    except (TypeError, ValueError):
        raise DataError("The keys take what the config can hold: text, numbers, lists and dictionaries.") from None
    with replacing(project / CONFIG_NAME) as temporary:
        temporary.touch(0o600)  # a photo's URL may hold a token
        temporary.write_text(HEADER + text, encoding="utf-8")
    _say(tomlkit.dumps(redact_config(config)))


def _outside_event_loop(work: Callable[[], Result]) -> Result:
    """A notebook's cell runs in an event loop, and the crawl cannot start its own on that thread."""
    if not _is_in_event_loop():
        return work()
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(threading.get_ident).result()
        try:
            running = pool.submit(work)
            while wait([running], timeout=0.1).not_done:  # an endless wait misses a signal that another thread takes
                pass
            return running.result()
        except KeyboardInterrupt:  # only the main thread gets it, and the run would go on unseen
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker), ctypes.py_object(KeyboardInterrupt))
            raise


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
