"""The Dagster instance below a home, which keeps the history of `run` and of the UI."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from windowshop.pipelines.home import HOME_VARIABLE
from windowshop.storage.disk import replacing

DAGSTER_YAML = """\
# Written once by Windowshop, and yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false  # the sign-up dialog
"""
WORKSPACE_YAML = """\
load_from:
  - python_module:
      module_name: windowshop.pipelines.definitions
      location_name: windowshop
"""


def instance_folder(home: Path) -> Path:
    folder = home / "store" / "dagster"
    for name, content in ("dagster.yaml", DAGSTER_YAML), ("workspace.yaml", WORKSPACE_YAML):
        if not (folder / name).exists():
            with replacing(folder / name) as temporary:
                temporary.write_text(content, encoding="utf-8")
    return folder


def open_ui(home: Path, options: Sequence[str]) -> NoReturn:
    """Become `dagster dev`, so that signals reach it directly."""
    folder = instance_folder(home)
    environment = os.environ | {HOME_VARIABLE: str(home), "DAGSTER_HOME": str(folder)}
    os.chdir(folder)  # where it finds the workspace, and where no file of the user's can shadow a library
    quiet = "-Wignore:Function `dev_command` is superseded"
    os.execve(sys.executable, [sys.executable, quiet, "-m", "dagster", "dev", *options], environment)
