"""The Dagster instance below a project, which keeps the history of `run` and of the UI."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import dagster as dg

from windowshop.storage.store.disk import replacing

DAGSTER_YAML = """\
# Written once by Windowshop, and yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false  # the sign-up dialog
"""
RETENTION_YAML = """\
# Added by Windowshop where there is no `retention`, or Dagster would keep most ticks for ever. -1 keeps them.
retention:
  schedule:
    purge_after_days: 30
  sensor:  # ticks every 30 seconds
    purge_after_days: {skipped: 1, failure: 1, started: 30, success: 30}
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
    # A file that cannot be changed is no reason to stop, and Dagster says what is wrong with one that is not YAML.
    with suppress(Exception):
        _add_retention((folder / "dagster.yaml").resolve())
    return folder


def _add_retention(path: Path) -> None:
    """The user's settings and comments stay as they are."""
    text = path.read_text(encoding="utf-8")
    if re.search(r"^[ '\"]*retention[ '\"]*:", text, re.MULTILINE):
        return
    extended = f"{text.rstrip()}\n{RETENTION_YAML}"
    if "retention" in dg.config_from_yaml_strings([extended]):  # raises where the file's style allows no appending
        with replacing(path) as temporary:
            temporary.touch()
            shutil.copymode(path, temporary)  # it may hold a database's password
            temporary.write_text(extended, encoding="utf-8")
