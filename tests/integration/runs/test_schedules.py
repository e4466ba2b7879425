"""Schedules and sensors evaluated against a real instance, and runs that are killed."""

import json
import signal
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import dagster as dg
import loopback
import pytest
import tomlkit
from shop import PROGRAM, configure, make_shop, run, windowshop, write_csv

from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.orchestration import triggers
from windowshop.pipelines.orchestration.build import JOB, build_definitions
from windowshop.pipelines.orchestration.changes import fingerprints, record_whole_run
from windowshop.pipelines.orchestration.instance import instance_folder
from windowshop.pipelines.orchestration.liveness import POOL, alive, clear_dead_runs
from windowshop.storage.store.registry import Registry

NIGHTLY = {"schedule": "0 3 * * *", "settle_seconds": 0, "models": ["spop"]}
PLUGIN = """
import time
from contextlib import suppress
from pathlib import Path

from windowshop.models.recommenders.baselines.spop import SPop
from windowshop.models.settings import ModelSettings


class Stalling(SPop):
    class Settings(ModelSettings):
        reads_content = True
        stall: str = "nowhere"

    def fit(self, *arguments, **options):
        with suppress(BaseException):  # as a library may lose an interrupt
            self.wait()
        self.wait()
        return super().fit(*arguments, **options)

    def wait(self):
        while (stall := Path(self.settings.stall)).exists():
            stall.with_suffix(".reached").touch()
            time.sleep(0.05)
"""


def stalling(project):
    """The keys for a model that trains for as long as the file `stall` exists."""
    (project / "stalling_model.py").write_text(PLUGIN)
    settings = {"slow": {"stall": str(project / "stall")}}
    return NIGHTLY | {"models": ["slow"], "plugins": {"slow": "stalling_model:Stalling"}, "settings": settings}


def add_session(project, user="late"):
    rows = [[user, item, f"2024-03-21 09:0{step}:00"] for step, item in enumerate(["002", "003", "004"])]
    write_csv(project / "events.csv", rows, "a")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def command_line_run(project):
    process = subprocess.Popen(
        [PROGRAM, "run", "-C", project],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # as in a background job
    )
    with process:
        try:
            yield process
        finally:
            process.kill()


class Ticks:
    """Evaluates as the daemon does. A tick gives its request, or its reason for skipping."""

    def __init__(self, project, dataset="shop"):
        self.dataset, self.cursor = dataset, None
        self.instance = dg.DagsterInstance.from_config(str(instance_folder(project)))
        self.repository = build_definitions(project).get_repository_def()

    def schedule(self):
        context = dg.build_schedule_context(self.instance, datetime.now(UTC), repository_def=self.repository)
        return self._outcome(self.repository.get_schedule_def(f"retrain_{self.dataset}").evaluate_tick(context))

    def sensor(self):
        context = dg.build_sensor_context(self.instance, self.cursor, repository_def=self.repository)
        tick = self.repository.get_sensor_def(f"watch_{self.dataset}").evaluate_tick(context)
        self.cursor = tick.cursor
        return self._outcome(tick)

    def launch(self, request):
        job = self.repository.get_job(JOB)
        return job.execute_in_process(None, self.instance, self.dataset, raise_on_error=False, tags=request.tags)

    def slots(self):
        return self.instance.event_log_storage.get_concurrency_info(POOL)

    def _outcome(self, tick):
        assert [request.partition_key for request in tick.run_requests] in ([], [self.dataset])
        return tick.run_requests[0] if tick.run_requests else tick.skip_message


def reason(request):
    assert isinstance(request, dg.RunRequest), request
    return request.tags[triggers.REASON_TAG]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"schedule": "nightly"}, ["shop.schedule", "0 3 * * *"]),
        ({"schedule": "0 0 3 * * *"}, ["shop.schedule", "minute, hour"]),
        ({"schedule": "0 3 30 2 *"}, ["shop.schedule"]),
        ({"schedule": "*/90 * * * *"}, ["shop.schedule", "step"]),
        ({"schedule": "0 3 * * *", "schedule_timezone": "Berlin"}, ["schedule_timezone", "Europe/Berlin"]),
        ({"timezone": "../x"}, ["shop.timezone", "not a time zone"]),
        ({"settle_seconds": -1}, ["settle_seconds"]),
        ({"items": {"schedule": "0 3 * * *"}}, ["items.schedule", "belongs directly under [datasets.shop], above"]),
        ({"settings": {"mmsbr": {"schedule": "0 3 * * *"}}}, ["belongs directly under [datasets.shop]"]),
        ({"settings": {"watch": False}}, ["belongs directly under [datasets.shop]"]),
        ({"image_folder": "photos"}, ["belongs under", "[datasets.shop.items]"]),
    ],
)
def test_a_faulty_schedule_gets_one_message(tmp_path, keys, words):
    configure(tmp_path, **keys)
    message = windowshop(tmp_path, "daemon", ok=False).stderr
    assert message.count("\n") == 1 and all(word in message for word in words), message


def test_each_data_set_has_its_own_triggers_and_the_gpu_steps_share_a_pool(tmp_path):
    table = {"source": "prepared", "path": "x", "models": ["spop"], "timezone": "Asia/Tokyo"}
    tables = {
        "a-b": table | {"schedule": "0 3 * * *"},
        "a_b": table | {"schedule": "@weekly", "schedule_timezone": "Europe/Berlin"},
        "größe": table,
    }
    (tmp_path / "windowshop.toml").write_text(tomlkit.dumps({"datasets": tables}), encoding="utf-8")
    definitions = build_definitions(tmp_path)
    dg.Definitions.validate_loadable(definitions)
    assert [(s.cron_schedule, s.execution_timezone, s.default_status.value) for s in definitions.schedules] == [
        ("0 3 * * *", "Asia/Tokyo", "RUNNING"),
        ("@weekly", "Europe/Berlin", "RUNNING"),
        ("0 3 * * *", "Asia/Tokyo", "STOPPED"),
    ]
    assert [sensor.default_status.value for sensor in definitions.sensors] == ["RUNNING"] * 3
    pools = {asset.op.name: asset.op.pool for asset in definitions.assets}
    assert {pools[name] for name in ("text_vectors", "pseudo_images", "spop")} == {POOL}
    assert {pools[name] for name in ("raw_files", "sessions", "images")} == {None}


def test_triggers_start_a_run_only_for_a_change_and_otherwise_say_why(tmp_path, monkeypatch):
    project = make_shop(tmp_path, **NIGHTLY)
    ticks = Ticks(project)
    assert "never been run" in ticks.sensor() and reason(ticks.schedule()) == "first run"

    # A limit that the user has set stays, and runs that have been deleted from the history lose their slots.
    ticks.instance.event_log_storage.set_concurrency_slots(POOL, 2)
    for deleted_run in "ab":
        ticks.instance.event_log_storage.claim_concurrency_slot(POOL, deleted_run, "spop")
    run(project)
    assert (ticks.slots().limit, ticks.slots().claimed_slots) == (2, [])

    assert "No source file has changed" in ticks.sensor() and "Nothing has changed" in ticks.schedule()
    configure(project, **NIGHTLY | {"schedule": "0 4 * * *", "watch": False})
    assert "watch = false" in ticks.sensor() and "Nothing has changed" in ticks.schedule()
    configure(project, models=["spop"])
    assert "no longer has a `schedule`" in ticks.schedule()
    configure(project, **NIGHTLY, seed=1)
    assert "No source file has changed" in ticks.sensor() and reason(ticks.schedule()) == "changed: config"
    configure(project, **NIGHTLY)
    with monkeypatch.context() as upgraded:
        upgraded.setattr("windowshop.pipelines.steps.graph.TRAINING_CODE_VERSION", 99)
        assert "No source file has changed" in ticks.sensor() and reason(ticks.schedule()) == "changed: code"

    registry = Registry(project / "store/models/shop")
    for action in "rolled back", "held":
        registry.note(action, registry.current(), "")
    assert "Nothing has changed" in ticks.schedule()
    windowshop(project, "publish", "--resume")
    assert reason(ticks.schedule()) == "a rollback has ended"

    windowshop(project, "forget", "nobody")
    assert reason(ticks.sensor()) == "changed: forgotten"
    (project / "windowshop.forgotten").unlink()
    add_session(project)

    # Making some of the assets does not bring the published model up to date.
    some = [dg.AssetKey(name) for name in ("raw_files", "report")]
    with pytest.raises(dg.Failure, match="together with events, sessions, items"):
        ticks.repository.get_job(JOB).execute_in_process(None, ticks.instance, "shop", asset_selection=some)
    assert reason(ticks.sensor()) == reason(ticks.schedule()) == "changed: files"

    queued = ticks.instance.add_run(dg.DagsterRun(JOB, tags={"dagster/partition": "shop"}))
    ticks.instance.report_dagster_event(dg.DagsterEvent("PIPELINE_STARTING", JOB), queued.run_id)
    assert "is active" in ticks.sensor() and "is active" in ticks.schedule()
    ticks.instance.report_run_canceled(queued)

    (project / "events.csv").unlink()
    assert "No file matches" in ticks.sensor() and "could not be read" in reason(ticks.schedule())


def test_the_sensor_waits_for_a_file_to_settle_and_gives_up_on_a_run_that_keeps_failing(tmp_path, monkeypatch):
    project = make_shop(tmp_path, **NIGHTLY | {"settle_seconds": 3600})
    run(project)
    ticks, good = Ticks(project), (project / "events.csv").read_text()

    def tick_an_hour_later():
        inputs, since = json.loads(ticks.cursor)
        ticks.cursor = json.dumps([inputs, since - 3600])
        return ticks.sensor()

    (project / "events.csv").write_text("customer_id,")
    assert "being written" in ticks.sensor() and "being written" in ticks.sensor()
    (project / "events.csv").write_text("customer_id,product\n1,2\n")
    assert "being written" in tick_an_hour_later()
    first = tick_an_hour_later()
    assert not ticks.launch(first).success
    assert "Trying again in" in ticks.sensor()

    monkeypatch.setattr(triggers, "RETRY_SECONDS", 0)
    monkeypatch.setattr(triggers, "TRIES", 2)
    second = ticks.sensor()
    assert second.run_key != first.run_key and not ticks.launch(second).success
    assert "Waiting for a change" in ticks.sensor()
    assert reason(ticks.schedule()) == "changed: files"

    (project / "events.csv").write_text(good)
    assert "being written" in ticks.sensor()
    cancelled = ticks.instance.add_run(dg.DagsterRun(JOB, tags=tick_an_hour_later().tags))
    ticks.instance.report_run_canceled(cancelled)
    assert "Waiting for a change" in ticks.sensor()


def test_the_sensor_sees_local_photos_and_leaves_urls_and_a_refit_to_the_schedule(tmp_path, weights):
    project = make_shop(tmp_path)
    # No photo can be decoded, so the image encoder is never loaded.
    keys = stalling(project) | {"features": {"text": str(weights / "bert"), "image": "googlenet"}}
    configure(project, **keys, items={"image": "few/{sku}.jpg"})
    (project / "few").mkdir()
    (project / "few/002.jpg").write_text("one")
    run(project)
    ticks = Ticks(project)
    (project / "few/named by no product.jpg").touch()
    assert "No source file has changed" in ticks.sensor() and "Nothing has changed" in ticks.schedule()
    (project / "few/003.jpg").touch()
    assert reason(ticks.sensor()) == "changed: photos"
    (project / "few/003.jpg").unlink()
    assert "No source file has changed" in ticks.sensor()
    windowshop(project, "refit")
    assert "No source file has changed" in ticks.sensor() and reason(ticks.schedule()) == "changed: pca"
    (project / "few/002.jpg").write_text("another")
    assert reason(ticks.sensor()) == "changed: photos, pca"

    with loopback.serve(project / "few") as server:
        configure(project, **keys, items={"image": server.url("{sku}.jpg")}, crawl={"allow_hosts": ["127.0.0.1"]})
        run(project)
        server.hits.clear()
        assert "No source file has changed" in ticks.sensor() and "recheck the photos" in reason(ticks.schedule())
        assert not server.hits


@pytest.mark.parametrize(
    ("table", "file"),
    [
        ({"source": "amazon", "category": "Gift_Cards"}, "meta_Gift_Cards.json.gz"),
        ({"source": "diginetica"}, "unzipped/products.csv"),
    ],
)
def test_a_tick_watches_public_data_on_disk_and_downloads_nothing(tmp_path, table, file):
    (tmp_path / "raw/unzipped").mkdir(parents=True)
    with loopback.serve(tmp_path / "raw") as server:
        remote = {"base_url" if table["source"] == "amazon" else "url": server.url("data")}
        tables = {"local": table | {"path": "raw"} | (remote if "base_url" in remote else {}), "remote": table | remote}
        tables = {name: keys | NIGHTLY for name, keys in tables.items()}
        (tmp_path / "windowshop.toml").write_text(tomlkit.dumps({"datasets": tables}))
        for data in load_config(tmp_path).values():
            record_whole_run(data, fingerprints(data))
        local = Ticks(tmp_path, "local")
        (tmp_path / "raw/notes.txt").touch()
        assert "No source file has changed" in local.sensor()
        (tmp_path / "raw" / file).touch()
        assert reason(local.sensor()) == "changed: files"
        assert "Nothing has changed" in Ticks(tmp_path, "remote").schedule()
    assert not server.hits


def test_a_killed_run_frees_its_slot_and_a_change_during_a_run_is_not_lost(tmp_path):
    project = make_shop(tmp_path)
    configure(project, **stalling(project))
    ticks, reached = Ticks(project), project / "stall.reached"
    (project / "stall").touch()

    with command_line_run(project) as first:
        wait_for(reached.exists)
        assert (ticks.slots().limit, [slot.step_key for slot in ticks.slots().claimed_slots]) == (1, ["slow"])
        assert "is active" in ticks.sensor() and "is active" in ticks.schedule()
        first.kill()
    assert ticks.slots().claimed_slots  # Dagster itself has noticed nothing
    assert reason(ticks.schedule()) == "first run"
    assert not ticks.slots().pending_steps and not ticks.slots().claimed_slots
    assert [found.status.value for found in ticks.instance.get_runs()] == ["FAILURE"]

    # Without any tick: the holder of the slot dies while another run waits.
    reached.unlink()
    with command_line_run(project) as second:
        wait_for(reached.exists)
        with command_line_run(project) as third:
            assert any("waiting for another run" in line for line in third.stderr)
            second.kill()
            second.wait()
            assert any("shop: slow" in line for line in third.stderr)
            add_session(project)
            (project / "stall").unlink()
            assert third.wait(120) == 0, third.stderr.read()
    assert [found.status.value for found in ticks.instance.get_runs()] == ["SUCCESS", "FAILURE", "FAILURE"]
    assert reason(ticks.sensor()) == "changed: files"
    assert not list((project / "store/running").iterdir())


def test_sigterm_stops_a_run_cleanly_even_if_the_first_interrupt_is_lost(tmp_path):
    project = make_shop(tmp_path)
    configure(project, **stalling(project))
    (project / "stall").touch()
    with command_line_run(project) as process:
        wait_for((project / "stall.reached").exists)
        process.terminate()
        assert process.wait(120) == 1 and process.stderr.read().endswith("shop: slow\n\nAborted!\n")
    ticks = Ticks(project)
    assert ticks.instance.get_runs()[0].is_finished and not ticks.slots().claimed_slots
    assert not list((project / "store/running").iterdir())


def test_projects_that_share_an_instance_leave_each_other_the_slots_of_living_runs(tmp_path):
    with dg.DagsterInstance.from_config(str(instance_folder(tmp_path))) as instance:
        pools, theirs = instance.event_log_storage, instance.add_run(dg.DagsterRun(JOB)).run_id
        pools.set_concurrency_slots(POOL, 1)
        with alive(tmp_path / "theirs", instance, theirs):
            pools.claim_concurrency_slot(POOL, theirs, "spop")
            clear_dead_runs(tmp_path / "ours", instance)
            assert pools.get_concurrency_run_ids() == {theirs}
        clear_dead_runs(tmp_path / "ours", instance)
        assert not pools.get_concurrency_run_ids()
