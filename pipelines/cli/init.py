"""`windowshop init`: a commented table for a data set, added to the config."""

import glob
import re
import shlex
import shutil
import textwrap
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomlkit

from windowshop.models.settings import DEFAULT_MODELS
from windowshop.pipelines.cli import presets
from windowshop.pipelines.config.dataset import check_dataset_name, parse_config
from windowshop.pipelines.config.project import CONFIG_NAME, read_toml
from windowshop.storage.autoconfig.contents import Contents
from windowshop.storage.autoconfig.proposal import written_path
from windowshop.storage.autoconfig.propose import propose
from windowshop.storage.errors import DataError
from windowshop.storage.redaction import redact_config
from windowshop.storage.remote.copies import LocalCopy
from windowshop.storage.sources.clicks.diginetica import DigineticaSource
from windowshop.storage.sources.clicks.yoochoose import YoochooseSource
from windowshop.storage.store.disk import replacing
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.locks import dataset_lock
from windowshop.storage.tables.settings import TableSettings, is_bucket

# Each option that names a source, and the options that go with it.
COMPANIONS = {
    "events": {"items", "database", "items_query"},
    "query": {"items", "database", "items_query"},
    "amazon": {"release", "path", "base_url"},
    "yoochoose": set(),
    "diginetica": set(),
    "prepared": set(),
}
CLICK_LOGS = {YoochooseSource.FILES[0]: "yoochoose", DigineticaSource.FILES[0]: "diginetica"}
SHOP = "shop"
HINTS = {
    "amazon": 'To compare with the MMSBR paper, add: protocol = "mmsbr-paper"',
    "yoochoose": 'To compare with papers, add: protocol = "srgnn" and fraction = "1/64"',
    "diginetica": 'To compare with papers, add: protocol = "srgnn"',
    "prepared": "The published test examples are used as they are.",
    "files": 'Times without a zone are read as UTC; for another, add a line such as: timezone = "Europe/Berlin"',
}


@dataclass
class Draft:
    name: str
    keys: dict[str, Any]
    comments: dict[str, str] = field(default_factory=dict)  # by dotted key, which may be one that is not set
    contents: Contents | None = None  # of a shop


def add_dataset(project: Path, name: str | None, options: dict[str, Any]) -> str:
    """Append to the config, leaving what it holds as it is. Returns what to tell the user."""
    draft = _draft(project, name, options)
    draft.name = name or draft.name
    _refuse_taken(project, draft.name)
    path = project / CONFIG_NAME
    draft.comments["source"] = HINTS[draft.keys["source"]]
    if draft.contents:
        draft.keys["features"], draft.comments["features"] = presets.for_shop(draft.contents)
    elif draft.keys["source"] not in CLICK_LOGS.values():  # those have neither text nor photos
        draft.keys["features"], draft.comments["features"] = presets.for_public_data()
    draft.keys["models"] = list(DEFAULT_MODELS)
    if draft.keys["source"] == "files":
        draft.comments["schedule"] = 'To retrain each night while `windowshop ui` is up, add: schedule = "0 3 * * *"'

    table = _render(draft)
    shown = _render(replace(draft, keys=redact_config(draft.keys)))
    parse_config(tomllib.loads(table), project)
    earlier = path.read_text(encoding="utf-8-sig").rstrip() + "\n\n" if path.exists() else ""
    try:
        tomllib.loads(earlier + table)
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path} cannot take another table ({error}). Write each as [datasets.NAME].") from error
    with replacing(path) as temporary:
        temporary.touch(0o600 if shown != table else 0o666)
        if shown == table and path.exists():  # it may be private for an earlier table's sake
            shutil.copymode(path, temporary)
        temporary.write_text(earlier + table, encoding="utf-8")
    place = "" if project == Path.cwd() else f" -C {shlex.quote(str(project))}"
    return f"{shown}\nWritten to {path}. Look it over, and then:\n  windowshop check{place}\n  windowshop run{place}"


def _refuse_taken(project: Path, name: str) -> None:
    path = project / CONFIG_NAME
    if path.exists() and name in read_toml(project).get("datasets", {}):
        raise DataError(f"{path} has a data set '{name}' already. Edit it there, or give this one a --name.")


def _draft(project: Path, name: str | None, options: dict[str, Any]) -> Draft:
    kinds = [kind for kind in COMPANIONS if kind in options]
    if len(kinds) != 1:
        raise DataError(f"Give exactly one of {', '.join(f'--{kind}' for kind in COMPANIONS)}.")
    kind = kinds[0]
    given = options[kind]
    others = {key: value for key, value in options.items() if key != kind}
    if stray := sorted(set(others) - COMPANIONS[kind]):
        raise DataError(f"--{stray[0].replace('_', '-')} does not go with --{kind}.")

    if kind == "amazon":
        others |= {"path": _existing(others["path"], project)} if "path" in others else {}
        keys = {"source": kind, "category": given, "release": 2018} | others
        return Draft(re.sub(r"\W+", "_", given.lower()), keys)
    if kind == "events" and not is_bucket(given):
        kind = CLICK_LOGS.get(Path(given).name, kind)
    if kind in ("events", "query"):
        return _shop_draft(Layout(project, name or SHOP), options)
    if re.match("https?://", str(given)):
        return Draft(kind, {"source": kind, "url": given})
    name = re.sub(r"\W+", "_", given.resolve().name.lower()) if kind == "prepared" else kind
    return Draft(name, {"source": kind, "path": _existing(Path(given), project)})


def _shop_draft(layout: Layout, options: dict[str, Any]) -> Draft:
    if "items" in options and "items_query" in options:
        raise DataError("Give either --items or --items-query.")
    if ("database" in options) != ("query" in options or "items_query" in options):
        raise DataError("--database goes with --query or --items-query, and they need it.")
    queries = {"events": options.get("query"), "items": options.get("items_query")}
    places = {table: {"path": options[table]} for table in queries if table in options}
    places |= {table: {"database": options["database"], "query": query} for table, query in queries.items() if query}
    if not all(value.strip() for value in options.values()):
        raise DataError("An option is empty. Check the shell's variables in the command.")

    paths = {table: _local_path(table, TableSettings(**place), layout) for table, place in places.items()}
    proposal = propose(paths["events"], paths.get("items"), layout.project)
    keys = {"source": "files", **proposal.dataset}
    for table, proposed in ("events", proposal.events), ("items", proposal.items):
        if proposed and TableSettings(**places[table]).is_remote:
            keys[table] = places[table] | {key: value for key, value in proposed.items() if key != "path"}
        elif proposed:
            keys[table] = proposed
    return Draft(SHOP, {key: value for key, value in keys.items() if value}, proposal.comments, proposal.contents)


def _local_path(table: str, settings: TableSettings, layout: Layout) -> Path:
    """A table that is kept elsewhere is fetched to where the first run will find it."""
    if not settings.is_remote:
        if not Path(settings.path).exists() and not glob.has_magic(settings.path):
            raise DataError(f"{settings.path} does not exist.")
        return Path(settings.path)
    check_dataset_name(layout.dataset)
    _refuse_taken(layout.project, layout.dataset)
    copy = LocalCopy(table, settings, layout)
    with dataset_lock(layout):
        copy.update()
    return layout.project / copy.pattern


def _existing(path: Path, project: Path) -> str:
    if not path.exists():
        raise DataError(f"{path} does not exist.")
    return written_path(path, project)


def _render(draft: Draft) -> str:
    tables = {name: draft.keys[name] for name in ("events", "items") if name in draft.keys}
    top = {key: value for key, value in draft.keys.items() if key not in tables}
    header = f"datasets.{tomlkit.key(draft.name).as_string()}"
    lines = [
        f"[{header}]",
        *_lines(top, {key: text for key, text in draft.comments.items() if key.split(".")[0] not in tables}),
    ]
    for name, keys in tables.items():
        own = {key.removeprefix(f"{name}."): text for key, text in draft.comments.items() if key.split(".")[0] == name}
        lines += ["", f"[{header}.{name}]", *_lines(keys, own)]
    return "\n".join(lines) + "\n"


def _lines(keys: dict[str, Any], comments: dict[str, str]) -> list[str]:
    lines = []
    for key in keys | comments:
        # Comments quote the user's cells, which must not be able to end the comment.
        text = "".join(letter if letter.isprintable() else " " for letter in comments.get(key, ""))
        lines += textwrap.wrap(text, 110, initial_indent="# ", subsequent_indent="# ")
        if key in keys:
            inline = tomlkit.array()  # inside an array, tomlkit writes tables on one line
            inline.append(keys[key])
            lines.append(f"{key} = {inline.as_string()[1:-1]}")
    return lines
