"""Whole runs, through the command line and real Dagster."""

import json
import shutil
import subprocess
import sys

import loopback
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import standins
import tomlkit
from lifetime import registry
from shop import IDS, configure, make_shop, run, windowshop, write_csv
from stepwise import diffusion_stand_ins, embed, stand_ins

from windowshop.models import load

NOTHING = dict.fromkeys(["images", "text", "image", "pseudo_text", "pseudo_image", "painted", "models"], 0)
ALL_MODELS = ["mmsbr", "sknn", "spop"]


def table(project, name):
    return pq.read_table(project / f"store/datasets/shop/{name}.parquet")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, weights):
    features = diffusion_stand_ins(weights) | {"preset": "paper"}
    project = make_shop(tmp_path_factory.mktemp("paper"), features=features, models=ALL_MODELS)
    return project, run(project)


@pytest.fixture
def project(first_run, tmp_path):
    """A copy of a shop that has been run with the `paper` preset."""
    return shutil.copytree(first_run[0], tmp_path / "shop")


def test_the_paper_preset_runs_end_to_end(first_run):
    project, summary = first_run
    assert summary["counts"] == {
        "events": 600,
        "sessions": 200,
        "items": 24,
        "events_read": 600,
        "rejected": 0,
        "filtered": 0,
    }
    assert summary["split"]["parts"] == {"train": 140, "validation": 40, "test": 20}
    labels = table(project, "image_vectors")["labels"].drop_null().to_pylist()
    pseudo_texts = len({tuple(names[:2]) for names in labels})
    generated = {"painted": 22, "pseudo_image": 22}  # MMSBR reads them only for products that have a photo too
    assert summary["computed"] == dict.fromkeys(NOTHING, 23) | generated | {"pseudo_text": pseudo_texts, "models": 3}
    assert summary["models"]["sknn"]["hit@10"] == 1 > summary["models"]["spop"]["hit@10"]
    assert summary["published"] == max(ALL_MODELS, key=lambda name: summary["models"][name]["validation"]["ndcg@20"])
    features = table(project, "item_features").to_pylist()
    assert features[0]["image"] is None and features[0]["pseudo_image"] is None and features[2]["pseudo_image"]
    assert features[1]["text"] is None and features[1]["pseudo_text"] is not None


def test_a_second_run_computes_nothing_and_never_imports_torch(first_run):
    project, first = first_run
    code = (
        "import sys; from windowshop.pipelines.cli import main;"
        "main(['run', '--json'], standalone_mode=False); assert 'torch' not in sys.modules"
    )
    output = subprocess.run([sys.executable, "-c", code], cwd=project, stdout=subprocess.PIPE, check=True).stdout
    second = json.loads(output)["datasets"]["shop"]
    assert second["computed"] == NOTHING
    assert (second["models"], second["folder"]) == (first["models"], first["folder"])


def test_a_new_product_is_the_only_one_embedded_and_can_be_recommended(project):
    write_csv(project / "products.csv", [["new", "yellow boot", "boot", 9]], "a")
    standins.photo(99).save(project / "photos/new.jpg")
    computed = run(project)["computed"]
    assert [computed[name] for name in ("text", "image", "pseudo_image", "models")] == [1, 1, 1, 0]
    found = windowshop(project, "recommend", "--model", "mmsbr", "-k", 100, "002").stdout.split()
    assert sorted(found) == sorted({*IDS, "new"} - {"002"})


def test_photos_from_an_unreliable_server_give_the_same_vectors(first_run, tmp_path, weights):
    faults = {"002.jpg": [loopback.Drop(), loopback.throttle()], "003.jpg": [loopback.Cut()]}
    with loopback.serve(first_run[0] / "photos", faults) as server:
        make_shop(
            tmp_path,
            features=stand_ins(weights),
            models=["mmsbr"],
            items={"image": server.url("{sku}.jpg")},
            crawl={"allow_hosts": ["127.0.0.1"], "backoff": 0},
        )
        embed(tmp_path)
    assert server.hits["002.jpg"] == 3
    local, crawled = (table(project, "image_vectors")["vector"].to_pylist() for project in (first_run[0], tmp_path))
    assert crawled[0] is None
    np.testing.assert_allclose(crawled[1:], local[1:], atol=1e-4)


def test_nothing_fitted_before_the_test_depends_on_the_test_part(first_run, project):
    lines = (project / "events.csv").read_text().splitlines()
    changed = [
        line.replace(line.split(",")[1] + ",2024", f"{IDS[row % 24]},2024") for row, line in enumerate(lines[-60:])
    ]
    (project / "events.csv").write_text("\n".join(lines[:-60] + changed))
    (project / "store/datasets/shop/pca.parquet").unlink()  # a frozen one would be the same anyway
    before, after = first_run[1], run(project)
    assert after["split"]["hash"] != before["split"]["hash"]
    assert table(project, "pca") == table(first_run[0], "pca")
    for name in ALL_MODELS:
        assert after["models"][name]["validation"] == pytest.approx(before["models"][name]["validation"], abs=1e-3)


def test_recommend_speaks_the_shops_ids_on_the_command_line_in_files_and_in_python(first_run, tmp_path):
    project, summary = first_run
    result = windowshop(project, "recommend", "-k", 3, "007", "gone", "008")
    assert result.stderr == "Skipped unknown IDs: gone\n"
    assert result.stdout.split() == load(summary["folder"]).recommend(["007", "008"], k=3)
    assert result.stdout.split() == load(project / "store/models/shop").recommend(["007", "008"], k=3)

    pq.write_table(pa.table({"session_id": ["s", "s"], "item_id": ["007", "008"]}), tmp_path / "in.parquet")
    windowshop(project, "recommend", "-k", 3, "--sessions", tmp_path / "in.parquet", "--out", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.column_names == ["session_id", "rank", "item_id", "score"]
    assert written["item_id"].to_pylist() == result.stdout.split()


def test_the_served_model_has_learned_from_the_test_part_too(first_run):
    assert load(first_run[1]["folder"]).counts.sum() == 600


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"events": {"path": "gone.csv"}}, ["gone.csv", "path"]),
        ({"events": {"item": "product"}}, ["product", "customer_id"]),
        ({"session": "1s"}, ["session"]),
        ({"modles": []}, ["unknown key", "modles"]),
        ({"features": {"text": "./nowhere"}, "models": ["mmsbr"]}, ["nowhere", "features"]),
        ({"models": ["mmsbr"], "settings": {"mmsbr": {"learning_rate": 1e30}}}, ["the loss is", "learning_rate"]),
    ],
)
def test_a_fault_gets_one_message_and_leaves_the_published_model_whole(project, keys, words):
    before = windowshop(project, "recommend", "002").stdout
    configure(project, **keys)
    result = windowshop(project, "run", ok=False)
    message = result.stderr.splitlines()[-1]
    assert message.startswith("Error: ") and all(word in message for word in words), message
    assert "Traceback" not in result.output
    assert windowshop(project, "recommend", "002").stdout == before


def test_a_blocking_check_stops_the_run_and_an_unlisted_product_is_never_recommended(tmp_path):
    project = make_shop(tmp_path)
    (project / "products.csv").write_text(
        "".join((project / "products.csv").read_text().splitlines(keepends=True)[:10])
    )
    assert "max_unmatched" in windowshop(project, "run", ok=False).stderr
    assert not (project / "store/datasets/shop/sessions.parquet").exists()

    configure(project, max_unmatched=0.9, models=["sknn"], features="light")
    summary = run(project)
    assert summary["computed"] == NOTHING | {"models": 1}  # no configured model reads text or photos
    assert 0 < summary["models"]["sknn"]["hit@20"] < 0.6  # unlisted targets are misses; all others are hits
    result = windowshop(project, "recommend", "010")
    assert sorted(result.stdout.split()) == IDS[:9] and not result.stderr


def test_an_item_and_a_price_that_only_the_test_part_holds_teach_nothing(tmp_path, weights):
    project = make_shop(tmp_path)
    table_keys = {"path": "events.csv", "user": "customer_id", "item": "sku", "time": "timestamp"}
    config = {"source": "files", "models": ["mmsbr"], "settings": {"mmsbr": {"max_epochs": 1, "layers": 1}}}
    config |= {"events": table_keys | {"text": "title", "price": "price"}, "features": {"text": str(weights / "bert")}}
    (project / "windowshop.toml").write_text(tomlkit.dumps({"datasets": {"shop": config}}))
    header, *rows = (line.split(",") for line in (project / "events.csv").read_text().splitlines())
    fitted = []
    for title, price in ("a late item", 1), ("zzz quite another thing", 900):
        late = [[*rows[-1][:1], "late", "2024-03-20 17:05:00", title, price]]
        write_csv(
            project / "events.csv",
            [[*header, "title", "price"], *([*row, f"item {row[1]}", int(row[1]) + 5] for row in rows), *late],
        )
        (project / "store/datasets/shop/pca.parquet").unlink(missing_ok=True)  # a frozen one would be the same anyway
        embed(project)
        fitted.append((table(project, "pca"), table(project, "item_features")["price_level"]))
    assert fitted[0] == fitted[1] and len(fitted[0][0]) == 1


def test_a_run_restores_what_was_deleted_from_the_store_or_damaged(project):
    before = windowshop(project, "recommend", "002").stdout
    (registry(project).current() / "weights.safetensors").unlink()
    (project / "store/datasets/shop/events.json").write_text("")
    for ranks in project.glob("store/datasets/shop/trials/*.parquet"):
        ranks.unlink()
    (project / "store/datasets/shop/ties.json").unlink()
    shutil.rmtree(project / "store/images")
    assert run(project)["computed"] == NOTHING | {"images": 23, "painted": 22, "models": 1}
    assert windowshop(project, "recommend", "002").stdout == before
    assert len(list(project.glob("store/datasets/shop/trials/*.parquet"))) == len(ALL_MODELS)


def test_a_model_dropped_from_the_config_is_no_longer_served(project):
    configure(project, models=["sknn"])
    run(project)
    assert "not a current model" in windowshop(project, "recommend", "--model", "mmsbr", "002", ok=False).stderr


def test_one_data_sets_fault_does_not_stop_another(tmp_path):
    config = make_shop(tmp_path) / "windowshop.toml"
    config.write_text('[datasets.other]\nsource = "prepared"\npath = "x"\n' + config.read_text())
    result = windowshop(tmp_path, "run", "--json", ok=False)
    assert list(json.loads(result.stdout)["datasets"]) == ["shop"]
    assert "Error: other: " in result.stderr
