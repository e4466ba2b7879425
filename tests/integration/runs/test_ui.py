"""`windowshop ui`: in a real browser, and left to itself with Dagster's real daemon."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import psutil
import pytest
import tomlkit
from playwright.sync_api import expect, sync_playwright
from shop import PROGRAM, make_shop, windowshop, write_csv
from stepwise import diffusion_stand_ins, replace_in

from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.orchestration.instance import instance_folder
from windowshop.pipelines.orchestration.runner import materialise
from windowshop.storage.store.disk import replacing

ROOT = Path(__file__).parents[3]
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE = 120_000  # milliseconds
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
LOCATION = 'repositoryLocationName: "windowshop", repositoryName: "__repository__"'
RESULT = "evaluationResult { skipReason }"
RED = "[style*='--color-background-red']"
IS_UNCLIPPED = "cell => [cell, ...cell.querySelectorAll('*')].every(one => one.scrollWidth <= one.clientWidth + 1)"
HOSTILE = "&lt;b&gt;bold&lt;/b&gt; | ![x](http://127.0.0.1:1/x.png) www.example.org *star*"


@contextmanager
def serving(command, folder, sigint=signal.SIG_DFL):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        name: value for name, value in os.environ.items() if not name.endswith(("DAGSTER_HOME", "SHOP_HOME"))
    }
    process = subprocess.Popen(
        [*command, "--port", str(port)],
        cwd=folder,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, sigint),
    )
    try:
        for _ in range(600):
            assert process.poll() is None
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        url = f"http://127.0.0.1:{port}"
        urllib.request.urlopen(f"{url}/server_info").close()  # the port is taken before Dagster is up
        yield url, process
    finally:
        process.terminate()
        process.wait(120)


def graphql(url, query):
    body = json.dumps({"query": query}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["data"]


def test_dagster_dev_starts_on_the_workspace_file_alone(tmp_path):
    for name in "workspace.yaml", "dagster.yaml":
        shutil.copy(ROOT / name, tmp_path)
    with serving([sys.executable, "-m", "dagster", "dev"], tmp_path) as (url, _):
        assets = graphql(url, "{ assetNodes { assetKey { path } partitionKeys } }")["assetNodes"]
    assert {"assetKey": {"path": ["published_model"]}, "partitionKeys": ["demo"]} in assets


def test_loading_the_definitions_does_not_import_torch(tmp_path):
    code = (
        "import sys; from windowshop.pipelines.definitions import definitions;"
        "assert len(definitions().resolve_all_asset_keys()) == 17 and 'torch' not in sys.modules"
    )
    project = make_shop(tmp_path, models=["mmsbr"])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"WINDOWSHOP_HOME": str(project)}, check=True)


def status(project):
    return json.loads(windowshop(project, "status", "--json").stdout)["datasets"]


class Ui(NamedTuple):
    project: Path
    url: str
    before: dict  # the status before it started
    process: subprocess.Popen


@pytest.fixture(scope="module")
def ui(tmp_path_factory, weights):
    """`shop` has never been run. `nightly` and `watched` have, and their events have changed since. `manual` has
    files of its own, and runs only when it is asked to.

    Cron counts in minutes, so the tests share one UI, and the browser works while the schedule waits.
    """
    project = make_shop(tmp_path_factory.mktemp("ui"), models=["sknn"])
    config, products = project / "windowshop.toml", project / "products.csv"
    products.write_text(products.read_text().replace("green boot", HOSTILE))
    table = tomllib.loads(config.read_text())["datasets"]["shop"]
    tables = {"nightly": table | {"schedule": "* * * * *", "watch": False}, "watched": table | {"settle_seconds": 0}}
    for name in "events.csv", "products.csv":
        shutil.copy(project / name, project / f"manual_{name}")
    own = {part: table[part] | {"path": f"manual_{table[part]['path']}"} for part in ("events", "items")}
    tables["manual"] = table | own | {"watch": False, "models": ["spop"]}
    config.write_text(tomlkit.dumps({"datasets": tables}))
    windowshop(project, "run")
    before = status(project)

    tables["watched"]["models"] = ["spop"]
    tables["shop"] = table | {"watch": False} | {"models": ["mmsbr"], "features": diffusion_stand_ins(weights)}
    config.write_text(tomlkit.dumps({"datasets": tables}))
    write_csv(project / "events.csv", [["late", f"00{step}", f"2024-03-21 09:0{step}:00"] for step in (2, 3, 4)], "a")
    with serving([PROGRAM, "ui"], project, signal.SIG_IGN) as (url, process):  # as a shell starts a background job
        yield Ui(project, url, before, process)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[ONLY_LOOPBACK])


@pytest.fixture(scope="module")
def window(ui, browser):
    """A laptop's, which loads Dagster's scripts once."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)
    return context


@pytest.fixture
def page(window):
    with window.new_page() as page:  # a page that stayed open would go on asking the server
        yield page


def finished_runs(project, dataset, count, successful=True):
    """Newest first, once there are that many."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    wanted, deadline = dg.RunsFilter(statuses=ended, tags={"dagster/partition": dataset}), time.monotonic() + 400
    with dg.DagsterInstance.from_config(str(instance_folder(project))) as instance:
        while len(runs := instance.get_runs(wanted)) < count:
            assert time.monotonic() < deadline
            time.sleep(0.5)
    assert runs[0].is_success == successful
    return runs


def open_asset(page, ui, asset, dataset):
    page.goto(f"{ui.url}/assets/{asset}?view=partitions&partition={dataset}")


def open_markdown(page, label):
    page.get_by_role("row").filter(has_text=label).get_by_text("Show Markdown").click()
    return page.get_by_role("dialog")


def launch(page, button):
    page.get_by_role("button", name=button).click()
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def box(page, name):
    """Of a group or an asset on the graph."""
    boxes = page.locator("[class*=collapsedGroupNodeBox], [class*=AssetNode_assetNodeBox]")
    return boxes.filter(has=page.get_by_text(name, exact=True))


def reconfigure(ui, dataset, change):
    config = tomllib.loads((ui.project / "windowshop.toml").read_text())
    change(config["datasets"][dataset])
    with replacing(ui.project / "windowshop.toml") as temporary:
        temporary.write_text(tomlkit.dumps(config))


def tick(ui, dataset):
    """Of its sensor, without the wait."""
    sensor = f'selectorData: {{{LOCATION}, sensorName: "watch_{dataset}"}}, cursor: ""'
    graphql(ui.url, f"mutation {{ sensorDryRun({sensor}) {{ ... on DryRunInstigationTick {{ {RESULT} }} }} }}")


def test_lineage_opens_with_readable_groups_and_each_model_says_what_it_is(ui, page):
    for width, height in (1366, 768), (1280, 720):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(f"{ui.url}/asset-groups")
        for group in "data", "features", "models", "publishing":
            name = box(page, group).get_by_text(group)
            expect(name).to_be_in_viewport(ratio=1)
            assert name.bounding_box()["height"] >= 14
    box(page, "models").click()
    expect(box(page, "sknn")).to_contain_text("similar past sessions")


def test_the_ui_materialises_everything_and_shows_photos_curves_and_text_as_text(ui, page):
    project = ui.project
    page.goto(f"{ui.url}/asset-groups?partition=shop")  # Lineage
    launch(page, "Materialize all")
    page.goto("about:blank")  # a page that follows the run would take a core from it
    finished_runs(project, "shop", 1)

    for asset, label, pictures in ("item_features", "pseudo-modalities", 11), ("mmsbr", "training curves", 1):
        open_asset(page, ui, asset, "shop")
        images = open_markdown(page, label).locator("img")
        expect(images).to_have_count(pictures)
        assert all(images.evaluate_all("images => images.map(image => image.naturalWidth > 0)"))
    open_asset(page, ui, "items", "shop")
    sample = open_markdown(page, "sample")
    expect(sample).to_contain_text("<b>bold</b> | ![x](")
    expect(sample.locator("table").locator("a, b, img, em")).to_have_count(0)

    summary = json.loads(windowshop(project, "run", "--dataset", "shop", "--json").stdout)["datasets"]["shop"]
    assert not any(summary["computed"].values())  # the command line finds the UI's work done
    assert not (project / "store/experiments").exists()


def test_a_schedule_retrains_and_publishes(ui):
    project, _, before, _ = ui
    assert finished_runs(project, "nightly", 2)[0].tags["dagster/schedule_name"] == "retrain_nightly"
    after = status(project)["nightly"]
    assert after["version"] != before["nightly"]["version"] and after["history"][-1]["action"] == "published"
    assert after["versions"][after["version"]]["until"] == "2024-03-21T09:04:00"


def test_a_sensors_worse_model_is_turned_away(ui):
    project, _, before, _ = ui
    assert finished_runs(project, "watched", 2)[0].tags["dagster/sensor_name"] == "watch_watched"
    after = status(project)["watched"]
    assert after["version"] == before["watched"]["version"] and after["history"][-1]["action"] == "turned away"
    assert "worse than sknn" in after["history"][-1]["reason"].replace("the settings of ", "")


def test_the_reports_link_opens_the_page_on_the_port_of_the_ui(ui, page):
    open_asset(page, ui, "report", "manual")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="/reports/manual").click()
    with opened.value as report:
        expect(report.locator("h1")).to_be_visible()
        assert report.url == f"{ui.url}/reports/manual" and report.evaluate("origin") == "null"
        assert report.goto(f"{ui.url}/reports/..%2Fdatasets%2Fmanual").status == 404


def test_automation_has_a_nightly_schedule_to_switch_on(ui, page):
    page.goto(f"{ui.url}/automation")
    row = page.locator("[data-index]").filter(has_text="retrain_manual")
    expect(row).to_contain_text("03:00")
    with page.expect_response(lambda response: "startSchedule" in (response.request.post_data or "")):
        row.locator("label").nth(1).click()  # the first selects the row
    schedule = f'scheduleOrError(scheduleSelector: {{{LOCATION}, scheduleName: "retrain_manual"}})'
    answer = graphql(ui.url, f"{{ {schedule} {{ ... on Schedule {{ scheduleState {{ status }} }} }} }}")
    assert answer["scheduleOrError"]["scheduleState"]["status"] == "RUNNING"


def test_edited_titles_show_as_stale_and_one_asset_alone_says_what_it_needs(ui, page):
    tick(ui, "shop")
    windowshop(ui.project, "run", "--dataset", "manual")  # the graph's colours are those of the last data set to run
    replace_in(ui.project / "manual_products.csv", "red ", "crimson ")
    tick(ui, "manual")
    page.goto(f"{ui.url}/asset-groups")
    expect(box(page, "data").locator(RED)).to_have_text("1")
    page.goto(f"{ui.url}/assets/text_vectors?view=checks&partition=manual")
    expect(page.get_by_text("The source files have changed since raw_files was made.").first).to_be_visible()

    launch(page, "Materialize")
    run = finished_runs(ui.project, "manual", 3, successful=False)[0]
    page.goto(f"{ui.url}/runs/{run.run_id}")  # its events come through a WebSocket
    expect(page.get_by_text("together with raw_files, events, sessions, items").first).to_be_visible()


def test_models_change_without_a_reload_and_bad_news_is_red_with_its_reason(ui, page):
    events = ui.project / "manual_events.csv"
    events.write_text("".join(events.read_text().splitlines(keepends=True)[:300]))
    write_csv(ui.project / "manual_products.csv", [["", "no ID", "boot", 5]], "a")
    (ui.project / "own.py").write_text("from windowshop.models.recommenders.baselines.spop import SPop as Own")
    reconfigure(ui, "watched", lambda table: table.update(models=["sknn"]))  # the last data set to have spop
    reconfigure(ui, "manual", lambda table: table.update(models=["own"], plugins={"own": "own:Own"}))
    run = f"""selector: {{{LOCATION}, jobName: "windowshop"}},
        executionMetadata: {{tags: [{{key: "dagster/partition", value: "manual"}}]}}"""
    graphql(ui.url, f"mutation {{ launchRun(executionParams: {{{run}}}) {{ __typename }} }}")
    finished_runs(ui.project, "manual", 4)
    reconfigure(ui, "shop", lambda table: table["items"].update(image="fotos/{sku}.jpg"))
    crawl = [dg.AssetKey(name) for name in ("events", "sessions", "items", "images")]
    materialise(load_dataset(ui.project, "shop"), assets=crawl)

    page.goto(f"{ui.url}/asset-groups")
    for group in "features", "models", "publishing":
        expect(box(page, group).locator(RED)).to_be_visible()

    open_asset(page, ui, "published_model", "manual")
    reason = page.get_by_role("row").filter(has_text="warning (went_live)").get_by_role("cell").nth(1)
    expect(reason).to_contain_text("`windowshop publish` accepts it")
    assert reason.evaluate(IS_UNCLIPPED)

    open_asset(page, ui, "images", "shop")
    expect(page.get_by_role("row").filter(has_text="photos_arrived")).to_contain_text("0 of 24 photos arrived")
    expect(open_markdown(page, "which are missing")).to_contain_text("001.jpg")


def test_figures_are_rounded_and_labelled(ui):
    with dg.DagsterInstance.from_config(str(instance_folder(ui.project))) as instance:

        def shown(asset, dataset):
            found = instance.fetch_materializations(
                dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=[dataset]), limit=1
            )
            return {name: one.value for name, one in found.records[0].asset_materialization.metadata.items()}

        every = str([shown(key.path[0], "shop") for key in instance.get_asset_keys()])
        assert not re.search(r"\d\\*\.\d{5}", every)
        assert "lead, 95% interval" in shown("published_model", "watched")["its figures"]
        events = shown("events", "manual")
    assert (events["events rejected"], events["catalogue rows rejected"]) == (0, 1)


def test_a_busy_port_and_a_second_daemon_get_one_message_each(ui):
    port = ui.url.rpartition(":")[2]
    assert windowshop(ui.project, "ui", "--port", port, ok=False).stderr == (
        f"Error: Port {port} of 127.0.0.1 is in use. Stop what uses it, or choose another with --port.\n"
    )
    message = windowshop(ui.project, "daemon", ok=False).stderr
    assert message.count("\n") == 1 and "running already" in message


def test_sigterm_stops_the_ui_and_all_its_processes(ui):
    started = psutil.Process(ui.process.pid).children(recursive=True)
    ui.process.terminate()
    assert ui.process.wait(120) == 0 and len(started) >= 4
    for process in started:
        with suppress(psutil.NoSuchProcess):
            assert process.status() == psutil.STATUS_ZOMBIE
