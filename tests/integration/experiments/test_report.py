"""The report of a real run, read as HTML and opened in a browser."""

import html
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tomlkit
from bs4 import BeautifulSoup
from playwright.sync_api import sync_playwright
from shop import configure, make_shop, run, windowshop

from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.features.vectors import modality_seconds
from windowshop.pipelines.steps.models.trials import stored_trials
from windowshop.storage.store.registry import Registry

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "\"><img src='x.png'><script>document.title='ran'</script><b>{{7*7}}</b>"
# It reads the category alone, so what each input adds is known beforehand. Its seed breaks the ties.
PLUGIN = """
import numpy as np
from windowshop.models.training.progress import Training
from windowshop.models.recommenders.base import Reason, Recommender
from windowshop.models.settings import ModelSettings

class Shelf(Recommender):
    class Settings(ModelSettings):
        reads_content = True

    def fit(self, sessions, validation=None, *, epochs=None):
        self.noise = np.random.default_rng(self.seed).random(1000)
        return Training()

    def score(self, prefixes):
        shelves = self.catalogue.categories
        return (shelves[prefixes.items[prefixes.ends - 1], None] == shelves) + self.noise[: len(shelves)]

    def reasons(self, prefixes, items):
        return [[[Reason("often_with", int(prefixes.items[end - 1]))]] * items.shape[1] for end in prefixes.ends]

    def state(self):
        return {"noise": self.noise}

    def restore(self, state):
        self.noise = state["noise"]
"""
KEYS = {"models": ["spop", "shelf"], "plugins": {"shelf": "report_shelf:Shelf"}, "split": "3:1:6", "hide_items": 0.2}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A shop that has been run. Each title holds markup."""
    project = make_shop(tmp_path_factory.mktemp("report"), seeds=3, **KEYS)
    (project / "report_shelf.py").write_text(PLUGIN)
    products = project / "products.csv"
    header, *rows = (line.split(",") for line in products.read_text().splitlines())
    markup = html.escape(MARKUP)  # reading a catalogue strips tags, but turns these into new ones
    products.write_text(
        "\n".join(map(",".join, [header, *([item, markup + title, *rest] for item, title, *rest in rows)]))
    )
    run(project)
    return project


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "project")


def path(project):
    return project / "store/datasets/shop/report.html"


def read(project):
    return BeautifulSoup(path(project).read_text(encoding="utf-8"), "html.parser")


def words(element):
    return " ".join(element.get_text(" ").split())


def table(page, section):
    return {row.th.contents[0]: [*map(words, row("td"))] for row in page.select(f"#{section} tbody tr")}


def trials(project):
    return sorted((project / "store/datasets/shop/trials").glob("*.json"))


def test_a_run_ends_with_a_report_of_the_mean_over_seeds(project):
    page, data = read(project), load_config(project)["shop"]
    assert words(page.select_one(".headline")) == "Use shelf A clear lead"
    assert "20% of the items were hidden" in words(page.select_one("#verdict"))
    assert "The published model is" not in words(page.select_one("#verdict"))
    assert len(trials(project)) == 6  # three seeds of two models, and no ablation

    rows = table(page, "comparison")
    assert list(rows) == ["shelf", "spop"] and rows["spop"][-1] == "ahead p < 0.01"
    records = [trial.tested_record for trial in stored_trials(data, data.models["shelf"])]
    for cell, metric in zip(rows["shelf"], ["hit@20", "mrr@20", "ndcg@20"], strict=False):
        value, low, _, high = cell.split()
        assert value == f"{100 * np.mean([record.test[metric] for record in records]):.2f}"
        assert float(low) <= float(value) <= float(high)
    by_seed = [100 * record.test["ndcg@20"] for record in records]
    assert min(by_seed) < max(by_seed) and rows["shelf"][3] == f"{min(by_seed):.2f} to {max(by_seed):.2f}"

    spop = stored_trials(data, data.models["spop"])[0].tested_record.slices
    new = page.select("#cold-start figure")[1]
    assert words(new.figcaption) == f"New products {spop['unseen target']['examples']} cases"
    assert f"spop: {100 * spop['unseen target']['hit@20']:.2f} (" in words(new)
    assert f"spop, 2-3: {100 * spop['length 2-3']['hit@20']:.2f}" in words(page.select_one("#lengths"))
    assert len(page.select("#audit li")) == 4


def test_the_examples_are_test_sessions_with_reasons_and_the_tested_rank(project):
    page = read(project)
    assert "it may have learned these very ones" in words(page.select_one("#examples"))
    assert len(page("article")) == 5
    for example in page("article"):
        session, recommended, [target] = (
            [int(card["title"][:3]) for card in part("li")] for part in example.select(":scope > div")
        )
        assert {item // 6 for item in [*session, *recommended[:4], target]} == {target // 6}
        assert target not in session and words(example.select_one(".why")) == "Often in the same session as B."
        assert words(example.select_one(".rank b")) == str(recommended.index(target) + 1)


def test_with_nothing_changed_the_page_is_not_written_and_torch_is_not_imported(project):
    before = path(project).stat().st_mtime_ns
    code = (
        "import sys; from windowshop.pipelines.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code, "report", "-C", project], check=True, capture_output=True)
    assert done.stdout.decode().strip() == str(path(project)) and path(project).stat().st_mtime_ns == before


def test_ablations_are_trained_on_request_and_shown_from_then_on(copy):
    assert "windowshop report --dataset shop --ablate --seeds 3" in words(read(copy).select_one("#modalities"))
    assert table(read(copy), "modalities")["Price"] == ["nothing", "not measured yet"]
    assert "training shelf without category, seed 2" in windowshop(copy, "report", "--ablate").stderr
    assert len(trials(copy)) == 12

    path(copy).unlink()
    assert "training" not in windowshop(copy, "report").stderr
    rows = table(read(copy), "modalities")
    assert list(rows) == ["Price", "Category"] and "--ablate" not in words(read(copy))
    assert rows["Price"][1] == "shelf ranks the same without it"
    assert float(rows["Category"][1].split()[0]) > 20 and rows["Category"][2].startswith("helps")


def test_each_input_stands_beside_what_its_vectors_cost(copy, weights):
    features = {"text": str(weights / "bert"), "image": str(weights / "googlenet"), "pseudo_image": "ridge"}
    configure(copy, **KEYS | {"features": features})
    run(copy)
    windowshop(copy, "report", "--ablate")
    page, seconds = read(copy), modality_seconds(load_config(copy)["shop"])
    assert list(table(page, "modalities")) == ["Text", "Photos", "Pseudo-modalities", "Price", "Category"]
    costs = words(page.select("#modalities figure")[1])
    assert seconds["image"] > 0 and f"Photos: {seconds['image']:.2f}" in costs
    assert f"Pseudo-modalities: {seconds['pseudo_text'] + seconds['pseudo_image']:.2f}" in costs
    assert len(page.select("article img")) > 30  # from the store this time


def test_it_says_when_the_published_model_is_another_and_takes_seeds_and_out(copy, tmp_path):
    registry = Registry(load_config(copy)["shop"].layout.models)
    registry.note("rolled back", registry.current("spop"), "")
    out = tmp_path / "new folder" / "page.html"
    assert windowshop(copy, "report", "--seeds", 1, "--out", out).stdout == f"{out}\n"
    assert out.read_bytes() == path(copy).read_bytes()
    verdict = words(read(copy).select_one("#verdict"))
    assert "The published model is spop , not shelf. A rollback keeps it" in verdict and "from one seed" in verdict


def test_wrong_requests_get_one_message_and_change_nothing(copy, tmp_path):
    events, page = (copy / "events.csv").read_bytes(), path(copy).read_bytes()
    assert "must end in .html" in windowshop(copy, "report", "--out", copy / "events.csv", ok=False).output
    configure(copy, **KEYS | {"models": ["spop"]})
    assert "needs a model that reads" in windowshop(copy, "report", "--ablate", ok=False).output
    configure(copy, **KEYS | {"models": ["spop", "sknn"]})
    assert "sknn" in windowshop(copy, "report", ok=False).output
    config = tomlkit.parse((copy / "windowshop.toml").read_text()).unwrap()
    config["datasets"]["other"] = config["datasets"]["shop"]
    (copy / "windowshop.toml").write_text(tomlkit.dumps(config))
    assert "--dataset: other, shop" in windowshop(copy, "report", "--out", tmp_path / "a.html", ok=False).output
    assert "windowshop run" in windowshop(copy, "report", "--dataset", "other", ok=False).output
    assert (events, page) == ((copy / "events.csv").read_bytes(), path(copy).read_bytes())


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A shop of IDs alone, which hold markup."""
    project = make_shop(tmp_path_factory.mktemp("bare"))
    events = project / "events.csv"
    events.write_text(events.read_text().replace(",0", ",<u>0"))
    config = tomlkit.parse((project / "windowshop.toml").read_text()).unwrap()
    del config["datasets"]["shop"]["items"]
    (project / "windowshop.toml").write_text(tomlkit.dumps(config))
    run(project)
    return project


def test_a_small_shop_of_bare_ids_is_told_what_its_data_cannot_show(bare):
    page = read(bare)
    assert words(page.select_one(".headline")) == "Use sknn for now Too little data to be sure"
    assert "only 20 sessions" in words(page.select_one(".reason"))
    assert "bare IDs" in words(page.select_one("#modalities"))
    assert "hide_items = 0.1" in words(page.select_one("#cold-start"))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_it_asks_for_nothing_fits_a_phone_and_shows_markup_as_text(project, bare):
    with sync_playwright() as playwright:
        # Without the page's content policy, so that the escaping is tested alone.
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True, bypass_csp=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for shop, place, text in (bare, ".tile", "<u>0"), (project, ".name", MARKUP):
            page.goto(path(shop).as_uri())
            assert page.locator(place).first.text_content().startswith(text)
            assert page.locator("script, article u, .name *").count() == 0 and page.title().startswith("shop: use")
            for width in 340, 800, 1600:
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width
        widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
        assert len(widths) > 30 and all(widths)
    assert requests == [path(bare).as_uri(), path(project).as_uri()]


def test_the_run_the_report_and_the_gate_agree_on_the_best_model_by_the_mean_over_seeds(copy):
    data = load_config(copy)["shop"]
    for trial, score in zip(stored_trials(data, data.models["spop"]), (0, 1, 1), strict=True):
        trial.write(
            trial.tested_record.model_copy(update={"validation": trial.record.validation | {"ndcg@20": score}}),
            trial.ranks,
        )
    summary = run(copy)
    assert next(iter(summary["models"])) == "spop" and summary["decision"]["version"].startswith("spop/")
    assert words(read(copy).select_one(".headline")).startswith("Use spop")
