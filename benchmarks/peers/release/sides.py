"""One release's command line, its projects and its service."""

import compileall
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from peers.environment import BENCHMARKS, VARIABLES

ROOT = BENCHMARKS.parent
COMMIT = "e37ae14"
PROGRAM = "from windowshop.pipelines.cli import main; main()"
START_SECONDS = 300


@dataclass(frozen=True)
class Release:
    source: Path
    work: Path

    def __post_init__(self) -> None:
        for package in "models", "pipelines", "storage":  # as pip does; Python may be told to keep no bytecode
            compileall.compile_dir(self.source / package, quiet=1)

    @classmethod
    def old(cls, work: Path) -> Self:
        source = work / COMMIT / "source"
        if not source.exists():
            archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
            source.mkdir(parents=True)
            subprocess.run(["tar", "x"], input=archive, cwd=source, check=True)
        return cls(source, work / COMMIT)

    @classmethod
    def present(cls, work: Path) -> Self:
        """What it has fitted is kept until the models' or the steps' code changes."""
        files = sorted([*ROOT.glob("models/**/*.py"), *ROOT.glob("pipelines/steps/**/*.py")])
        return cls(ROOT, work / hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12])

    @property
    def packages(self) -> Path:
        return self.source / ".typing"

    def once(self, name: str, make: Callable[[Path], dict[str, Any]]) -> dict[str, Any]:
        """What `make` gave for the folder `work / name`, now or in an earlier run."""
        result = self.work / f"{name}.json"
        if not result.exists():
            print(f"  {self.work / name}", file=sys.stderr, flush=True)
            shutil.rmtree(self.work / name, ignore_errors=True)
            (self.work / name).mkdir(parents=True)
            result.write_text(json.dumps(make(self.work / name)))
        return json.loads(result.read_text())

    def command(self, project: Path, *arguments: str) -> tuple[float, str]:
        """Its seconds and its output."""
        started = time.perf_counter()
        with self._start(project, *arguments) as process:
            output, errors = process.communicate()
        if process.returncode:
            sys.exit(f"{errors[-4000:]}\n`{arguments[0]}` failed in {project}.")
        return time.perf_counter() - started, output

    @contextmanager
    def serving(self, project: Path, query: object, *options: str) -> Iterator[tuple[int, int]]:
        """Yield the process's ID and the port, once it has answered the `query`."""
        with self._start(project, "serve", "--port", "0", *options) as process:
            try:
                line = process.stderr.readline()
                port = int(found[1]) if (found := re.search(r"Listening on .*:(\d+)", line)) else sys.exit(line)
                deadline = time.monotonic() + START_SECONDS
                while not ask(port, query):
                    if process.poll() is not None or time.monotonic() > deadline:
                        sys.exit(f"The service of {project} does not answer.")
                    time.sleep(0.01)
                yield process.pid, port
            finally:
                process.terminate()
                process.communicate()

    def _start(self, project: Path, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM, "-C", project, *arguments],
            env=os.environ | VARIABLES | {"PYTHONPATH": str(self.packages)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def ask(port: int, query: object) -> list[str] | None:
    connection = HTTPConnection("127.0.0.1", port, timeout=START_SECONDS)
    with suppress(ConnectionError), closing(connection):
        connection.request("POST", "/recommend", json.dumps(query), {"Content-Type": "application/json"})
        return json.load(connection.getresponse()).get("items")
    return None


@contextmanager
def swappable(models: Path) -> Iterator[Callable[[], None]]:
    """Yield what publishes a copy of the published version."""

    def point(content: str) -> None:
        (models / "next.json").write_text(content)
        (models / "next.json").replace(models / "current.json")

    original = (models / "current.json").read_text()
    pointer = json.loads(original)
    copy = f"{pointer['folder']}-copy"
    shutil.copytree(models / pointer["folder"], models / copy, dirs_exist_ok=True)
    try:
        yield lambda: point(json.dumps(pointer | {"folder": copy}))
    finally:
        point(original)
        shutil.rmtree(models / copy)
