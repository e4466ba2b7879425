"""The `serve` command, with two workers."""

import gc
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from service import KEY, client_of, eventually, metrics, publish, save, status
from shop import windowshop

from windowshop.pipelines.serving.web import workers
from windowshop.storage.errors import DataError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="several workers need Linux")

PROGRAM = "import sys; from windowshop.pipelines.cli import main; main(standalone_mode=False); print(*sys.modules)"
CONNECTIONS = 24  # that all reach one worker is as good as impossible


@pytest.fixture
def project(tmp_path):
    (tmp_path / "windowshop.toml").write_text("[datasets.shop]\n[datasets.other]\n")
    publish(save(tmp_path, "sknn/one"))
    return tmp_path


@contextmanager
def running(project, *options):
    arguments = [sys.executable, "-c", PROGRAM, "serve", "-C", project, "--dataset", "shop", "-p", "0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, env=os.environ | {"WINDOWSHOP_API_KEY": KEY}, **pipes) as process:
        try:
            yield process, int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
        finally:
            process.kill()


@pytest.mark.parametrize(("count", "asked", "device"), [(1, "", "cpu"), (1, "cuda", "cuda"), (2, "cuda", "cpu")])
def test_only_a_single_worker_that_is_asked_to_takes_the_gpu(project, monkeypatch, count, asked, device):
    monkeypatch.setattr(os, "environ", os.environ | {"WINDOWSHOP_DEVICE": asked})
    monkeypatch.setattr("windowshop.pipelines.serving.server.run", lambda *_, **__: gc.enable())
    windowshop(project, "serve", "--workers", count)
    assert os.environ["WINDOWSHOP_DEVICE"] == device


def children(process):
    return set(map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_workers_share_marks_counts_and_a_log_and_one_that_crashes_is_replaced(project):
    shown = project / "shown.jsonl"
    with running(project, "--workers", "2", "--log-shown", shown) as (process, port), ExitStack() as stack:

        def connect():
            return [stack.enter_context(client_of(port)) for _ in range(CONNECTIONS)]

        def answers():
            return {tuple(one.post("/recommend", json={"items": ["001"], "k": 2}).json()["items"]) for one in clients}

        clients = connect()
        [(best, second)] = answers()
        clients[0].post("/stock", json={"sold_out": [best]}).raise_for_status()
        [marked] = answers()
        assert marked[0] == second
        publish(save(project, "sknn/two"))
        eventually(lambda: all(status(one)["version"] == "two" for one in clients))
        eventually(lambda: len(shown.read_text().splitlines()) == 2 * CONNECTIONS)
        with pytest.raises(DataError, match="Choose another --host or --port"):
            workers.listen("127.0.0.1", port, 2)

        crashed, other = children(process)
        os.kill(crashed, signal.SIGKILL)
        eventually(lambda: not is_running(crashed))
        clients = connect()
        assert answers() == {marked} and {status(one)["version"] for one in clients} == {"two"}
        counts = metrics(clients[0])
        assert (counts["requests_total", "/recommend", "200"], counts["worker_restarts_total",]) == (3 * CONNECTIONS, 1)

        last = children(process)
        process.terminate()
        modules, log = process.communicate(timeout=60)
    assert process.returncode == 0 and other in last and len(last) == 2 and not any(map(is_running, last))
    assert "is replaced" in log and "Traceback" not in log
    assert len({json.loads(line)["request_id"] for line in shown.read_text().splitlines()}) == 3 * CONNECTIONS
    assert "uvicorn" in modules.split()
    assert not {"torch", "dagster", "duckdb", "windowshop.models.encoders"}.intersection(modules.split())


def test_no_worker_outlives_a_parent_that_is_killed(project):
    with running(project, "--workers", "2") as (process, port), client_of(port) as client:
        assert client.get("/health").status_code == 200
        eventually(lambda: len(children(process)) == 2)
        started = children(process)
    eventually(lambda: not any(map(is_running, started)))
    assert "has no data set 'none'" in windowshop(project, "serve", "--dataset", "none", ok=False).stderr


@pytest.mark.parametrize(
    ("cores", "quota", "expected"), [(2, "max 100000", 2), (64, None, 4), (64, "150000 100000", 2)]
)
def test_the_default_is_a_worker_for_each_core_that_may_be_used(tmp_path, monkeypatch, cores, quota, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr(workers, "_CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        (tmp_path / "cpu.max").write_text(quota)
    assert workers.default_workers() == expected
