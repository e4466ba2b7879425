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
concurrency:
  runs:
    max_concurrent_runs: 1  # one run uses every core
run_monitoring:
  enabled: true  # or a killed run would keep its place in the queue
"""


def instance_folder(home: Path) -> Path:
    folder = home / "store" / "dagster"
    if not (folder / "dagster.yaml").exists():
        with replacing(folder / "dagster.yaml") as temporary:
            temporary.write_text(DAGSTER_YAML, encoding="utf-8")
    return folder


def open_ui(home: Path, options: Sequence[str]) -> NoReturn:
    """Become `dagster dev`, so that signals reach it directly."""
    folder = instance_folder(home)
    environment = os.environ | {HOME_VARIABLE: str(home), "DAGSTER_HOME": str(folder)}
    # Dagster imports from its working directory, where a user's own files could shadow a library.
    os.chdir(folder)
    command = [sys.executable, "-m", "dagster", "dev", "--module-name", "windowshop.pipelines.definitions", *options]
    os.execve(sys.executable, command, environment)
