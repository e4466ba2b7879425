"""`init`, `check`, `demo` and the config."""

import gzip
import json
import pickle
import re
import shutil
import tomllib
from pathlib import Path

import loopback
import numpy as np
import pyarrow.parquet as pq
import pytest
import standins
from shop import IDS, configure, make_shop, run, windowshop, write_csv
from stepwise import diffusion_stand_ins, replace_in

from windowshop.models import load
from windowshop.models.settings import DEFAULT_MODELS
from windowshop.pipelines import demo_shop
from windowshop.pipelines.config.dataset import load_config, parse_config
from windowshop.pipelines.steps.models.training import train
from windowshop.storage.errors import DataError

QUICK = "\n[datasets.{}.settings.mmsbr]\nmax_epochs = 1\nwidth = 8\nlayers = 1\n"


def shorten_training(project, name):
    with (project / "windowshop.toml").open("a") as file:
        file.write(QUICK.format(name))


def test_the_demo_runs_the_real_light_encoders_and_its_models_beat_popularity(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_shop, "SESSIONS", 800)
    monkeypatch.setattr(
        demo_shop, "CONFIG", demo_shop.CONFIG + "[datasets.demo.settings.mmsbr]\nlayers = 1\nmax_epochs = 3\n"
    )
    output = windowshop(tmp_path, "demo").stdout
    hits = {name: float(re.search(rf"^{name} +\S+ +(\S+)", output, re.MULTILINE)[1]) for name in DEFAULT_MODELS}
    assert min(hits["blend"], hits["mmsbr"]) > 2 * hits["spop"]
    assert Path(re.search("The report: (.*)", output)[1]).is_file()
    assert "Recommended next" in output and f"ui -C {tmp_path}" in output
    assert re.search(r"text 192, image 1\d\d, pseudo_text \d+, pseudo_image 192", output)


def test_the_demo_does_not_overwrite_a_shop(tmp_path):
    assert "would overwrite" in windowshop(make_shop(tmp_path), "demo", ok=False).stderr


def test_init_proposes_a_config_that_reads_the_shop_and_never_replaces_one(tmp_path):
    project = make_shop(tmp_path)
    (project / "windowshop.toml").unlink()
    files = "--events", project / "events.csv", "--items", project / "products.csv"
    said = windowshop(project, "init", *files).stdout
    written = (project / "windowshop.toml").read_text()
    table = tomllib.loads(written)["datasets"]["shop"]
    assert table["events"] == {"path": "events.csv", "user": "customer_id", "item": "sku", "time": "timestamp"}
    assert table["features"] == "joint" and "minutes here for up to 24 photos" in said
    assert table["items"]["image"] == "photos/{sku}.jpg"

    assert "already" in windowshop(project, "init", *files, ok=False).stderr
    windowshop(project, "init", *files, "--name", "second")
    assert (project / "windowshop.toml").read_text().startswith(written)
    assert list(load_config(project)) == ["shop", "second"]


def test_amazon_goes_from_a_cut_download_to_a_model_without_prices_titles_or_photos(tmp_path):
    reviews = [
        {"reviewerID": f"A{user}", "asin": f"B{(user + step) % 9}", "unixReviewTime": 1_500_000_000 + user * 86400}
        for user in range(40)
        for step in range(3)
    ]
    products = [{"asin": f"B{item}", "price": "", "title": ""} for item in range(9)]
    files = {
        name: gzip.compress("\n".join(map(json.dumps, rows)).encode())
        for name, rows in (("Toys_5.json.gz", reviews), ("meta_Toys.json.gz", products))
    }
    with loopback.serve(files, {"Toys_5.json.gz": [loopback.Cut()]}) as server:
        windowshop(tmp_path, "init", "--amazon", "Toys", "--base-url", server.url())
        shorten_training(tmp_path, "toys")
        summary = run(tmp_path, "toys")
    assert summary["counts"]["events"] == 120 and summary["computed"]["models"] == len(DEFAULT_MODELS)
    for model in "blend", "mmsbr":
        assert len(windowshop(tmp_path, "recommend", "--model", model, "B1").stdout.split()) == 8


def test_raw_yoochoose_needs_one_init_and_one_run(tmp_path):
    clicks = [
        [s, f"2014-04-{s // 2 + 1:02}T10:0{k}:00.000Z", 214 + (s + k) % 7, "S"] for s in range(40) for k in range(3)
    ]
    write_csv(tmp_path / "yoochoose-clicks.dat", clicks)
    windowshop(tmp_path, "init", "--events", tmp_path / "yoochoose-clicks.dat")
    shorten_training(tmp_path, "yoochoose")
    assert run(tmp_path, "yoochoose")["counts"]["sessions"] == 40


def test_a_prepared_split_uses_its_matrices_and_never_trains_on_its_test_file(tmp_path):
    folder = tmp_path / "phones"
    folder.mkdir()
    for name, count in ("train.txt", 50), ("test.txt", 7):
        prefixes, targets = (
            [[s % 6 + 1, (s + 1) % 6 + 1] for s in range(count)],
            [(s + 2) % 6 + 1 for s in range(count)],
        )
        ones = [[1, 1]] * count
        (folder / name).write_bytes(pickle.dumps((prefixes, ones, ones, [1] * 6, [1] * 6, targets)))
    for name in "img", "text", "imgText", "textImg":
        np.save(folder / f"{name}Matrixpca.npy", np.random.default_rng(0).normal(size=(6, 4)))
    windowshop(tmp_path, "init", "--prepared", folder)
    shorten_training(tmp_path, "phones")
    assert run(tmp_path, "phones")["models"]["mmsbr"]["examples"] == 7
    model = load(tmp_path / "store/models/phones/mmsbr")
    assert model.counts.sum() == 150 and len(model.recommender.catalogue.vectors) == 4

    replace_in(tmp_path / "windowshop.toml", "models = ", "hide_items = 0.3\nmodels = ")
    trained = train(load_config(tmp_path)["phones"], "mmsbr")
    assert trained.record.slices["unseen target"]["examples"]
    assert load(trained.folder).counts.sum() == 150 and load(trained.folder).recommender.seen.all()


def test_check_reports_rejects_strays_coverage_a_placeholder_and_the_cost(tmp_path, weights):
    project = make_shop(tmp_path, features=diffusion_stand_ins(weights), models=["mmsbr"])
    write_csv(project / "events.csv", [["u1", "002", "soon"], ["u1", "ghost", "2024-03-01 09:05:00"]], "a")
    standins.photo(7).save(project / "coming-soon.jpg")
    assert "PLACEHOLDER" not in windowshop(project, "check").stdout
    for item in IDS[2::3]:
        shutil.copy(project / "coming-soon.jpg", project / f"photos/{item}.jpg")
    output = windowshop(project, "check").stdout
    assert "601 events accepted, 0 filtered out, 1 rejected" in output
    assert "0.2% of events name no product of the catalogue, such as ghost" in output
    assert "with text: 92.0%" in output and "not_found: 1 " in output
    assert "PLACEHOLDER counts as missing: 9 unrelated products" in output
    assert re.search(r"Stable Diffusion +13 +\d+:\d\d:\d\d", output)
    assert not (project / "store/vectors").exists()


def test_a_wholesale_order_of_a_thousand_items_is_trained_on_and_tested(tmp_path):
    project = make_shop(tmp_path, models=["mmsbr", "sknn"])
    write_csv(project / "products.csv", [[f"w{item}", "bolt", "bolt", 1] for item in range(1000)], "a")
    for day in "02", "28":
        write_csv(
            project / "events.csv", [["trade", f"w{item}", f"2024-03-{day} 12:00:00"] for item in range(1000)], "a"
        )
    configure(project, models=["mmsbr", "sknn"], settings={"mmsbr": {"max_epochs": 1, "width": 8, "layers": 1}})
    assert run(project)["models"]["mmsbr"]["slices"]["length 10+"]["examples"] == 50  # so it cannot decide the scores
    assert pq.read_metadata(project / "store/datasets/shop/sessions.parquet").num_rows == 202


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"source": "ftp"}, "must be one of amazon, .*files"),
        ({"source": "prepared"}, r"datasets.a.path`: this key is required"),
        ({"source": "prepared", "path": "p", "features": "heavy"}, '"paper", "light", "none"'),
        ({"source": "prepared", "path": "p", "features": {"txt": "x"}}, "features.txt`: unknown key"),
        ({"source": "prepared", "path": "p", "models": ["mmsbr", "gpt"]}, "has gpt. The models are"),
        ({"source": "prepared", "path": "p", "settings": {"mmsbr": {"layers": 0}}}, "settings.mmsbr.layers"),
    ],
)
def test_a_wrong_key_is_named(table, message, tmp_path):
    with pytest.raises(DataError, match=message):
        parse_config({"datasets": {"a": table}}, tmp_path)


def test_a_data_sets_name_cannot_leave_the_project(tmp_path):
    with pytest.raises(DataError, match="folder's name"):
        parse_config({"datasets": {"../a": {"source": "prepared", "path": "p"}}}, tmp_path)
