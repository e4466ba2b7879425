"""The folder that holds `windowshop.toml`."""

import sys
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from windowshop.storage.errors import DataError

CONFIG_NAME = "windowshop.toml"
PROJECT_VARIABLE = "WINDOWSHOP_HOME"
DEMO_FOLDER = "windowshop-demo"


def read_toml(project: Path) -> dict[str, Any]:
    path = project / CONFIG_NAME
    if not path.is_file():
        raise DataError(f"{project} has no {CONFIG_NAME}. Name its folder with -C, or make one with `windowshop init`.")
    return parse_toml(path)


def parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def dataset_tables(content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    tables = content.get("datasets")
    if not isinstance(tables, dict) or not tables or not all(isinstance(table, dict) for table in tables.values()):
        raise DataError(f"{CONFIG_NAME} needs a [datasets.NAME] table for each data set. `windowshop init` writes one.")
    return tables


def allow_plugins(project: Path) -> None:
    """Let the user's own models be imported from beside the config. It comes last, so it shadows no library."""
    if str(project) not in sys.path:
        sys.path.append(str(project))


def chosen(names: Collection[str], wanted: Collection[str]) -> list[str]:
    """The data sets that `--dataset` asks for, or all of them."""
    for name in wanted:
        if name not in names:
            raise DataError(f"{CONFIG_NAME} has no data set '{name}'. It has: {', '.join(names)}.")
    return list(dict.fromkeys(wanted or names))


def dataset_names(project: Path, wanted: Collection[str]) -> list[str]:
    """The same from the config, whose other keys may be faulty: serving and going back do not depend on them."""
    return chosen(dataset_tables(read_toml(project)), wanted)
