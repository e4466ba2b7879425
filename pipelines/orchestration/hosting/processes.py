"""Starting Dagster's programs on a project, and stopping them with all that they have started."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from windowshop.pipelines.config.project import PROJECT_VARIABLE
from windowshop.pipelines.orchestration.instance import instance_folder

GRACE_SECONDS = 20


@contextmanager
def daemon_lock(project: Path) -> Iterator[bool]:
    """Whether this process may run the daemon. Two would both launch each queued run."""
    try:
        acquired = FileLock(instance_folder(project) / "daemon.lock").acquire(blocking=False)
    except Timeout:
        acquired = None
    if acquired is None:
        yield False
        return
    with acquired:
        yield True


@contextmanager
def running(project: Path, program: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    folder = instance_folder(project)
    # By its entry point, since the folder of this environment's scripts need not be on the PATH.
    [script] = entry_points(group="console_scripts", name=program)
    start = f"from {script.module} import {script.attr} as main; main()"
    process = subprocess.Popen(
        [sys.executable, "-Wignore:Function `dev_command` is superseded", "-c", start, *arguments],
        cwd=folder,  # where it finds the workspace, and where no file of the user's can shadow a library
        env=os.environ | {PROJECT_VARIABLE: str(project), "DAGSTER_HOME": str(folder)},
    )
    try:
        yield process
    finally:
        _stop_descendants()


def _stop_descendants() -> None:
    """All at once, as Ctrl-C does. Dagster would leave its code server waiting for a run that is under way."""
    alive = psutil.Process().children(recursive=True)
    try:
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        while (alive := list(filter(_is_working, alive))) and time.monotonic() < deadline:
            time.sleep(0.1)
    finally:  # after a second signal too
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _is_working(process: psutil.Process) -> bool:
    """In a container, nobody may collect an orphan that has ended."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
