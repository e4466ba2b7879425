"""A store that cannot be written, and one whose Dagster databases are damaged."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager
from itertools import product

import pytest
from shop import PROGRAM, make_shop, run, windowshop

WRITERS = ["run", "check", "gc", "rollback", "publish", "refit", "report", "tune", "ui -p 0", "daemon"]
READERS = ["status", "recommend 002"]
# All in one process, which saves importing the libraries for each.
COMMANDS = """
import json, os, sys
from click.testing import CliRunner
from windowshop.pipelines.cli import main

os.execve = None  # Dagster's programs must not be reached
results = {line: CliRunner().invoke(main, line.split(), catch_exceptions=False) for line in sys.argv[1:]}
print(json.dumps({line: [result.exit_code, result.output] for line, result in results.items()}))
"""
MOUNT = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
CAUSES = {"mount": "Read-only file system", "permissions": "Permission denied"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("trained"), models=["sknn"])
    run(project)
    return project


@pytest.fixture
def project(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "shop")


@contextmanager
def read_only(path, means):
    """Yields what to put before a command that is to find `path` read-only."""
    if means == "mount":
        prefix = ["unshare", "--mount", "sh", "-c", MOUNT, str(path)]
    else:  # root ignores permissions for as long as it has this capability
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else ["env"]
        subprocess.run(["chmod", "-R", "a-w", path], check=True)
    try:
        asking = [*prefix, "test", "!", "-w", path]
        if not shutil.which(prefix[0]) or subprocess.run(asking, capture_output=True).returncode:
            pytest.skip(f"cannot make a file read-only by {means} here")
        yield prefix
    finally:
        subprocess.run(["chmod", "-R", "u+w", path], check=True)


def commands(prefix, project, lines):
    done = subprocess.run(
        [*prefix, sys.executable, "-c", COMMANDS, *lines], cwd=project, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0 and not done.stderr, done.stderr
    return json.loads(done.stdout)


def assert_one_message(status, output, *words):
    *before, last = output.splitlines()
    assert status == 1 and last.startswith("Error: ") and all(str(word) in last for word in words), output
    assert not any("Traceback" in line or "Error" in line for line in before), output


@pytest.mark.parametrize("means", CAUSES)
def test_a_read_only_store_stops_writers_with_one_message_and_no_reader(project, means):
    answers = {line: [0, windowshop(project, *line.split()).output] for line in READERS}
    with read_only(project / "store", means) as prefix:
        results = commands(prefix, project, [*WRITERS, *READERS, "recommend --model absent 002"])
    for line in WRITERS:
        assert_one_message(*results[line], f"{project / 'store'} is read-only", CAUSES[means])
    assert {line: results[line] for line in READERS} == answers
    status, output = results["recommend --model absent 002"]
    assert status == 1 and "read-only" not in output  # another fault is not blamed on the store


def test_a_part_of_the_store_that_is_read_only_is_named(project, tmp_path):
    with (project / "events.csv").open("a") as events:
        events.write("late,002,2024-03-21 09:00:00\nlate,003,2024-03-21 09:01:00\n")
    paths = {}
    with ExitStack() as stack:
        for number, part in enumerate(["dagster", "dagster/history/runs/index.db", "datasets", "models"]):
            path = shutil.copytree(project, tmp_path / str(number)) / "store" / part
            prefix = stack.enter_context(read_only(path, "permissions"))
            paths |= {
                f"{command} -C {number}": path for command in (["run", "daemon"] if "dagster" in part else ["run"])
            }
        results = commands(prefix, tmp_path, paths)
    for line, path in paths.items():
        assert_one_message(*results[line], "is read-only", path)


def test_a_read_only_store_is_loaded_and_served(project):
    expected = windowshop(project, "recommend", "002", "-k", 3).stdout.split()
    load = "from windowshop.models import load; print(*load('store/models/shop').recommend(['002'], 3))"
    with read_only(project / "store", "permissions") as prefix:
        assert (
            subprocess.check_output([*prefix, sys.executable, "-c", load], cwd=project, text=True).split() == expected
        )
        serve = [*prefix, PROGRAM, "serve", "-p", "0", "-C", project]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                url = next(word for line in server.stdout for word in line.split() if word.startswith("http://127."))
                body = json.dumps({"items": ["002"], "k": 3}).encode()
                request = urllib.request.Request(f"{url}/recommend", body, {"Content-Type": "application/json"})
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                    assert json.load(response)["items"] == expected
            finally:
                server.kill()


def test_a_damaged_dagster_database_is_named_and_the_advice_works(trained, tmp_path):
    words = {}
    advised = {}  # a project for each folder: once that has gone, it no longer matters how it was damaged
    names = "history/runs.db", "history/runs/index.db", "schedules/schedules.db"
    for number, (name, whole_bytes) in enumerate(product(names, [0, 4096])):
        project = shutil.copytree(trained, tmp_path / str(number))
        database = project / "store/dagster" / name
        content = database.read_bytes()
        database.write_bytes(content[:whole_bytes].ljust(len(content), b"x"))
        folder = project / "store/dagster" / name.split("/")[0]
        advised[folder.name] = project
        for command in "run", "daemon":
            words[f"{command} -C {number}"] = f"{database} is damaged", f"delete the folder {folder},"
    results = commands([], tmp_path, words)
    for line in words:
        assert_one_message(*results[line], *words[line])
    for name, project in advised.items():
        shutil.rmtree(project / "store/dagster" / name)
        assert not any(run(project)["computed"].values())
