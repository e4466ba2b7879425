"""The Dagster UI, in a real browser."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from shop import PROGRAM, make_shop, run

ROOT = Path(__file__).parents[2]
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
        "assert len(definitions().resolve_all_asset_keys()) == 14 and 'torch' not in sys.modules"
    )
    home = make_shop(tmp_path, models=["mmsbr"])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"WINDOWSHOP_HOME": str(home)}, check=True)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_ui_materialises_everything_and_shows_photos_curves_and_text_as_text(tmp_path, weights):
    folders = {"text": "bert", "image": "googlenet", "pseudo_image": "sd-turbo"}
    home = make_shop(tmp_path, models=["mmsbr"], features={key: str(weights / name) for key, name in folders.items()})
    products = home / "products.csv"
    products.write_text(products.read_text().replace("green boot", HOSTILE))

    with serving([PROGRAM, "ui"], home) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.route(lambda address: not address.startswith(url), lambda route: route.abort())
        page.set_default_timeout(60_000)
        page.goto(f"{url}/locations/windowshop/jobs/windowshop")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("dialog").get_by_text("All", exact=True).click()
        page.get_by_role("button", name="Launch").click()
        expect(page.get_by_role("dialog")).to_have_count(0, timeout=60_000)
        page.goto(f"{url}/runs")
        expect(page.get_by_text("Success").first).to_be_visible(timeout=240_000)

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

    assert not any(run(home)["computed"].values())  # the command line finds the UI's work done
