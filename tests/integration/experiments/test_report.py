"""The report of a real run, read as HTML and opened in a browser."""

import html
import json
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tomlkit
from bs4 import BeautifulSoup
from lifetime import add_sessions, advance, edit_products, registry, served
from playwright.sync_api import sync_playwright
from shop import COLOURS, NOUNS, configure, make_shop, run, windowshop, write_csv

from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.report.evidence import gather
from windowshop.pipelines.report.page import write_report
from windowshop.pipelines.report.wording import duration
from windowshop.pipelines.steps.features.vectors import modality_seconds
from windowshop.pipelines.steps.models.records import ModelRecord
from windowshop.pipelines.steps.models.trials import stored_trials

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
MARKUP = "\"><img src='x.png'><script>document.title='ran'</script><b>{{7*7}}</b>. <!--"
CUT_OFF = """() => [...document.querySelectorAll("html, main *")].filter((one) =>
    one.getBoundingClientRect().right > innerWidth || one.scrollWidth > one.clientWidth + 1 && one.clientWidth
).map((one) => one.outerHTML.slice(0, 80))"""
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


def title(item):
    return MARKUP + f"{COLOURS[int(item) % 6]} {NOUNS[int(item) // 6]}" * (item != "001")


def trials(project):
    return sorted((project / "store/datasets/shop/trials").glob("*.json"))


def test_a_run_ends_with_a_report_of_the_mean_over_seeds(project):
    page, data = read(project), load_config(project)["shop"]
    assert words(page.select_one(".headline")) == "Use the model shelf A clear lead"
    assert "The live model is" not in words(page.select_one("#verdict"))
    assert len(trials(project)) == 6  # three seeds of two models, and no ablation

    rows = table(page, "comparison")
    assert list(rows) == ["shelf", "spop"] and rows["spop"][-1] == "worse p < 0.01"
    assert not page.select("#comparison .good")
    records = [trial.tested_record for trial in stored_trials(data, data.models["shelf"])]
    for cell, metric in zip(rows["shelf"], ["hit@20", "mrr@20", "ndcg@20"], strict=False):
        value, low, _, high = cell.split()
        assert value == f"{100 * np.mean([record.test[metric] for record in records]):.2f}"
        assert float(low) <= float(value) <= float(high)
    by_seed = [100 * record.test["ndcg@20"] for record in records]
    assert min(by_seed) < max(by_seed) and rows["shelf"][3] == f"{min(by_seed):.2f} to {max(by_seed):.2f}"

    spop = stored_trials(data, data.models["spop"])[0].tested_record.slices
    new = page.select("#cold-start figure")[1]
    assert words(new.figcaption) == f"New products hit@20 in {spop['unseen target']['examples']} cases"
    assert f"spop {spop['unseen target']['hit@20']:.1%}" in words(new)
    assert table(page, "lengths")["spop"][1].startswith(f"{100 * spop['length 2-3']['hit@20']:.2f}")
    assert len(page.select("#audit li")) == 4


def test_it_opens_with_the_gain_over_best_sellers_and_its_dates_and_names_no_model_or_customer(project):
    page = read(project)
    [score] = [one for one in ModelRecord.of(registry(project).current()).placements if one.placement == "next"]
    best_sellers = score.baselines["best sellers lately"]
    opening = words(page.select_one("#opening"))
    assert opening.startswith(
        f"Recommendations find the next product {score.value / best_sellers - 1:.0%} more often than"
    )
    assert f"{score.value:.1%} of cases, and the 20 best sellers in {best_sellers:.1%}" in opening
    assert "120 shopping sessions of 9 to 20 March 2024" in opening and "20% of the products were hidden" in opening
    assert [*map(words, page.select(".slots h2"))] == ["Next product", "Similar products", "Trending"]
    assert not re.search("shelf|spop|ndcg|hit@", opening)
    assert not re.search(r"\bu1\d\d\b", re.sub('"photos":{.*?}', "", str(page)))


def test_it_shows_what_a_damaged_export_lost_and_each_run_also_after_its_model_has_gone(tmp_path):
    def reported():
        advance(project)
        data = load_config(project)["shop"]
        write_report(data, gather(data))
        return read(project)

    project = make_shop(tmp_path, models=["sknn"], events={"path": "events*.csv"})
    assert "Nothing was lost" in words(reported().select_one("#data"))
    shutil.copy(project / "events.csv", project / "events-march.csv")
    write_csv(project / "events.csv", [["customer_id", "sku", "timestamp"]])
    add_sessions(project, 4, 100)
    first = registry(project).current()
    reported()
    shutil.rmtree(first)
    (project / "events-march.csv").unlink()
    write_csv(project / "events.csv", [["late", "002", "never"]], "a")
    edit_products(project, lambda rows: [[*row[:3], ""] for row in rows])
    for _ in range(2):  # an export that was held back does not become the one to compare with
        page = reported()
        lost = words(page.select_one("#data"))
        assert "The source events-march.csv is gone. It had 600 before." in lost and "1 row rejected" in lost
        assert words(page.select_one(".tiles .lost")) == "Price 0 of 24 24 before"
        add_sessions(project, 5, 5)
    assert "The newest data is not live." in words(page.select_one("#opening .note"))
    *later, oldest = ([*map(words, row("td"))] for row in page.select("#runs tbody tr"))
    assert oldest[0] == "20 March 2024" and oldest[1].startswith("100.0% best sellers") and oldest[3] == "went live"
    assert later[0][3].startswith("turned away") and page.select("#runs .tag.warn")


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
    rows = table(page, "modalities")
    assert seconds["image"] > 0 and rows["Photos"][0] == duration(seconds["image"])
    assert rows["Pseudo-modalities"][0] == duration(seconds["pseudo_text"] + seconds["pseudo_image"])
    assert len(json.loads(page.select_one("#explorer-data").text)["photos"]) == 23  # from the store this time
    assert words(page.select_one("#data details")).startswith(
        "1 photo missing: the file or address does not exist. 000"
    )


def test_it_says_when_the_published_model_is_another_and_takes_seeds_and_out(copy, tmp_path):
    registry(copy).note("rolled back", registry(copy).current("spop"), "")
    out = tmp_path / "new folder" / "page.html"
    assert windowshop(copy, "report", "--seeds", 1, "--out", out).stdout == f"{out}\n"
    assert out.read_bytes() == path(copy).read_bytes()
    text = words(read(copy).main)
    assert "The live model is spop , not shelf. A rollback keeps it" in text and "Figures come from one seed" in text
    assert words(read(copy).h1) == "Recommendations do not clearly beat best sellers"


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
    assert words(page.select_one(".headline")) == "Use the model sknn for now Too little data to be sure"
    assert "only 20 sessions" in words(page.select_one("#verdict .reason")) and "too little data" in words(page.h1)
    assert "bare IDs" in words(page.select_one("#modalities"))
    assert "hide_items = 0.1" in words(page.select_one("#cold-start"))


def test_the_run_the_report_and_the_gate_agree_on_the_best_model_by_the_mean_over_seeds(copy):
    data = load_config(copy)["shop"]
    for trial, score in zip(stored_trials(data, data.models["spop"]), (0, 1, 1), strict=True):
        trial.write(
            trial.tested_record.model_copy(update={"validation": trial.record.validation | {"ndcg@20": score}}),
            trial.ranks,
        )
    summary = run(copy)
    assert next(iter(summary["models"])) == "spop" and summary["decision"]["version"].startswith("spop/")
    assert words(read(copy).select_one(".headline")).startswith("Use the model spop")


@pytest.fixture(scope="module")
def browser():
    """Its event loop would disturb Dagster's, so the tests that use it come last."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def shown(page, placement, part):
    return page.locator(f"[data-placement={placement}] {part}").all_text_contents()


def test_the_explorer_shows_the_served_lists_by_keyboard_alone(project, browser):
    page, model = browser.new_page(), served(project)
    page.goto(path(project).as_uri())
    page.get_by_label("Find a product").focus()
    page.keyboard.type("SCARF bl")
    assert page.locator("#found").text_content() == "2 found"
    second = page.locator("#matches .name").last.text_content()
    for key in "ArrowDown", "Enter":
        page.keyboard.press(key)
    assert page.locator("#selected .name").text_content() == second
    item = "007" if second.endswith("blue scarf") else "009"
    for placement in "next", "together", "similar", "trending":
        found = model.recommend([] if placement == "trending" else [item], 6, placement=placement, explain=True)
        assert shown(page, placement, ".name") == [title(other) for other in found]
        assert shown(page, placement, ".price") == [f"{5 + int(other)}.00" for other in found]
        for said, reasons in zip(shown(page, placement, ".why"), found.reasons, strict=True):
            assert said.startswith(reasons[0].text.replace(item, "this product"))

    first = model.recommend([item])[0]
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    assert page.locator("#selected .name").text_content() == title(first)
    assert shown(page, "next", ".name")[0] == title(model.recommend([first])[0])
    page.fill("#query", "no such thing")
    assert page.locator("#found").text_content() == "No product matches."


def test_a_product_whose_lists_are_not_held_gets_a_command_that_prints_them(copy, browser):
    windowshop(copy, "report", "--products", 3)
    page = browser.new_page()
    page.goto(path(copy).as_uri())
    assert "for the 3 best sellers of 24 products" in page.locator("#explorer").inner_text()
    page.fill("#query", "023")
    page.get_by_role("option").click()
    assert page.locator(".shelf:visible").count() == 1  # trending
    _, *arguments = shlex.split(page.locator("#not-held pre").text_content().splitlines()[-1])
    best = served(copy).recommend(["023"], placement="similar")[0]
    assert windowshop(copy, *arguments).stdout.startswith(best)


def test_in_a_browser_it_asks_for_nothing_cuts_nothing_off_and_shows_markup_as_text(project, bare, browser):
    # Without the page's content policy, so that the escaping is tested alone.
    page = browser.new_page(offline=True, bypass_csp=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for shop, text in (bare, "<u>0"), (project, MARKUP):
        page.goto(path(shop).as_uri())
        assert page.locator("#selected .name").text_content().startswith(text)
        assert page.locator("main script, #explorer u, .name *").count() == 0 and page.title().startswith("Recomm")
        for width in 340, 390, 920, 1280:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF) == []
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) > 20 and all(widths)
    assert requests == [path(bare).as_uri(), path(project).as_uri()]
