"""The code location that Dagster loads, and the factory for a team's own definitions."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import dagster as dg

from windowshop.pipelines.config.project import CONFIG_NAME, DEMO_FOLDER, PROJECT_VARIABLE
from windowshop.pipelines.orchestration.build import define
from windowshop.pipelines.orchestration.outline import Deployment, Outline, Upstream


def project_definitions(
    project: str | Path, *, key_prefix: str | Sequence[str] = (), deps: Iterable[Upstream] = ()
) -> dg.Definitions:
    """A project's assets, job, schedules and sensors, to merge with your own. `raw_files` comes after `deps`."""
    folder = Path(project).resolve()
    prefix = (key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix)
    deployment = Deployment(folder, embedded=True, key_prefix=prefix, upstream=list(deps))
    return define(deployment, Outline.as_launched(folder))


@dg.definitions
def definitions() -> dg.Definitions:
    """Of WINDOWSHOP_HOME, or of the current folder; where that has no config, of the demo shop."""
    project = _project()
    return define(Deployment(project), Outline.as_launched(project))


def _project() -> Path:
    if named := os.environ.get(PROJECT_VARIABLE):
        return Path(named).resolve()
    if Path(CONFIG_NAME).exists():
        return Path.cwd()
    from windowshop.pipelines.demo_shop import write_demo_shop

    return write_demo_shop(Path.cwd() / DEMO_FOLDER)
