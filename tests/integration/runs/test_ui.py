"""`windowshop ui`: in a real browser, and left to itself with Dagster's real daemon."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pytest
import tomlkit
from playwright.sync_api import expect, sync_playwright
from shop import PROGRAM, make_shop, windowshop, write_csv
from stepwise import diffusion_stand_ins

from windowshop.pipelines.orchestration.instance import instance_folder

ROOT = Path(__file__).parents[3]
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
HOSTILE = "&lt;b&gt;bold&lt;/b&gt; | ![x](http://127.0.0.1:1/x.png) www.example.org *star*"


@contextmanager
def serving(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = {
        name: value for name, value in os.environ.items() if not name.endswith(("DAGSTER_HOME", "SHOP_HOME"))
    }
    process = subprocess.Popen(
        [*command, "--port", str(port)],
        cwd=folder,
        env=environment,
        # A shell starts background jobs with SIGINT ignored, and Dagster would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        for _ in range(600):
            assert process.poll() is None
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.send_signal(signal.SIGINT)
        process.wait(120)


def test_dagster_dev_starts_on_the_workspace_file_alone(tmp_path):
    for name in "workspace.yaml", "dagster.yaml":
        shutil.copy(ROOT / name, tmp_path)
    with serving([sys.executable, "-m", "dagster", "dev"], tmp_path) as url:
        query = b'{"query": "{ assetNodes { assetKey { path } partitionKeys } instance { info } }"}'
        request = urllib.request.Request(f"{url}/graphql", query, {"Content-Type": "application/json"})
        answer = urllib.request.urlopen(request).read().decode()
    assert '{"assetKey":{"path":["published_model"]},"partitionKeys":["demo"]}' in answer


def test_loading_the_definitions_does_not_import_torch(tmp_path):
    code = (
        "import sys; from windowshop.pipelines.definitions import definitions;"
        "assert len(definitions().resolve_all_asset_keys()) == 17 and 'torch' not in sys.modules"
    )
    project = make_shop(tmp_path, models=["mmsbr"])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"WINDOWSHOP_HOME": str(project)}, check=True)


def status(project):
    return json.loads(windowshop(project, "status", "--json").stdout)["datasets"]


@pytest.fixture(scope="module")
def ui(tmp_path_factory, weights):
    """`shop` has never been run; the other two have, and their events have changed since.

    Cron counts in minutes, so the tests share one UI, and the browser works while the schedule waits.
    """
    project = make_shop(tmp_path_factory.mktemp("ui"), models=["sknn"])
    config, products = project / "windowshop.toml", project / "products.csv"
    products.write_text(products.read_text().replace("green boot", HOSTILE))
    table = tomllib.loads(config.read_text())["datasets"]["shop"]
    tables = {"nightly": table | {"schedule": "* * * * *", "watch": False}, "watched": table | {"settle_seconds": 0}}
    config.write_text(tomlkit.dumps({"datasets": tables}))
    windowshop(project, "run")
    before = status(project)

    tables["watched"]["models"] = ["spop"]
    tables["shop"] = table | {"models": ["mmsbr"], "features": diffusion_stand_ins(weights)}
    config.write_text(tomlkit.dumps({"datasets": tables}))
    write_csv(project / "events.csv", [["late", f"00{step}", f"2024-03-21 09:0{step}:00"] for step in (2, 3, 4)], "a")
    with serving([PROGRAM, "ui"], project) as url:
        yield project, url, before


def finished_runs(project, dataset, count):
    """Newest first, once there are that many."""
    ended = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]
    wanted, deadline = dg.RunsFilter(statuses=ended, tags={"dagster/partition": dataset}), time.monotonic() + 400
    with dg.DagsterInstance.from_config(str(instance_folder(project))) as instance:
        while len(runs := instance.get_runs(wanted)) < count:
            assert time.monotonic() < deadline
            time.sleep(0.5)
    assert all(run.is_success for run in runs)
    return runs


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_ui_materialises_everything_and_shows_photos_curves_and_text_as_text(ui):
    project, url, _ = ui
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(60_000)
        page.goto(f"{url}/asset-groups?partition=shop")  # Lineage
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="Launch").click()
        expect(page.get_by_role("dialog")).to_have_count(0, timeout=60_000)
        page.goto("about:blank")  # a page that follows the run would take a core from it
        finished_runs(project, "shop", 1)

        def open_markdown(asset, label):
            page.goto(f"{url}/assets/{asset}?view=partitions&partition=shop")
            page.get_by_role("row").filter(has_text=label).get_by_text("Show Markdown").click()
            return page.get_by_role("dialog")

        for asset, label, pictures in ("item_features", "pseudo-modalities", 11), ("mmsbr", "training curves", 1):
            images = open_markdown(asset, label).locator("img")
            expect(images).to_have_count(pictures)
            assert all(images.evaluate_all("images => images.map(image => image.naturalWidth > 0)"))
        sample = open_markdown("items", "sample")
        expect(sample).to_contain_text("<b>bold</b> | ![x](")
        expect(sample.locator("table").locator("a, b, img, em")).to_have_count(0)

    summary = json.loads(windowshop(project, "run", "--dataset", "shop", "--json").stdout)["datasets"]["shop"]
    assert not any(summary["computed"].values())  # the command line finds the UI's work done
    assert not (project / "store/experiments").exists()


def test_a_schedule_retrains_and_publishes(ui):
    project, _, before = ui
    assert finished_runs(project, "nightly", 2)[0].tags["dagster/schedule_name"] == "retrain_nightly"
    after = status(project)["nightly"]
    assert after["version"] != before["nightly"]["version"] and after["history"][-1]["action"] == "published"
    assert after["versions"][after["version"]]["until"] == "2024-03-21T09:04:00"


def test_a_sensors_worse_model_is_turned_away(ui):
    project, _, before = ui
    assert finished_runs(project, "watched", 2)[0].tags["dagster/sensor_name"] == "watch_watched"
    after = status(project)["watched"]
    assert after["version"] == before["watched"]["version"] and after["history"][-1]["action"] == "turned away"
    assert "worse than sknn" in after["history"][-1]["reason"].replace("the settings of ", "")
