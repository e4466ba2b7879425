"""The Dagster instance below a project, which keeps the history of `run` and of the UI."""

import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import NoReturn

from windowshop.pipelines.config.project import PROJECT_VARIABLE
from windowshop.storage.store.disk import replacing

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


def instance_folder(project: Path) -> Path:
    folder = project / "store" / "dagster"
    for name, content in ("dagster.yaml", DAGSTER_YAML), ("workspace.yaml", WORKSPACE_YAML):
        if not (folder / name).exists():
            with replacing(folder / name) as temporary:
                temporary.write_text(content, encoding="utf-8")
    return folder


def become(project: Path, program: str, *arguments: str) -> NoReturn:
    """Replace this process by one of Dagster's programs, so that signals reach it directly."""
    folder = instance_folder(project)
    environment = os.environ | {PROJECT_VARIABLE: str(project), "DAGSTER_HOME": str(folder)}
    os.chdir(folder)  # where it finds the workspace, and where no file of the user's can shadow a library
    # By its entry point, since the folder of this environment's scripts need not be on the PATH.
    [script] = entry_points(group="console_scripts", name=program)
    start = f"from {script.module} import {script.attr} as main; main()"
    quiet = "-Wignore:Function `dev_command` is superseded"
    os.execve(sys.executable, [sys.executable, quiet, "-c", start, *arguments], environment)
