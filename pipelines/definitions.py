"""The code location that Dagster loads."""

import os
from pathlib import Path

import dagster as dg

from windowshop.pipelines.config.project import CONFIG_NAME, DEMO_FOLDER, PROJECT_VARIABLE
from windowshop.pipelines.orchestration.build import build_definitions


@dg.definitions
def definitions() -> dg.Definitions:
    """Of WINDOWSHOP_HOME, or of the current folder; where that has no config, of the demo shop."""
    if named := os.environ.get(PROJECT_VARIABLE):
        return build_definitions(Path(named).resolve())
    if Path(CONFIG_NAME).exists():
        return build_definitions(Path.cwd())
    from windowshop.pipelines.demo_shop import write_demo_shop

    return build_definitions(write_demo_shop(Path.cwd() / DEMO_FOLDER))
