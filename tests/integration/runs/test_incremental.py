"""Only what changed is computed."""

import shutil

import loopback
import numpy as np
import pyarrow.parquet as pq
import pytest
import standins
from shop import IDS, configure, make_shop, run
from stepwise import embed, replace_in, stand_ins

from windowshop.models.encoders import weights as weight_files
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.features.ridge import forget_ridge
from windowshop.pipelines.steps.features.vectors import modality_seconds, pseudo_texts


@pytest.fixture(scope="module")
def embedded(tmp_path_factory, weights):
    home = make_shop(tmp_path_factory.mktemp("ridge"), features=stand_ins(weights), models=["mmsbr"])
    assert embed(home)["pseudo_image"] == 23
    return home


@pytest.fixture
def home(embedded, tmp_path):
    return shutil.copytree(embedded, tmp_path / "shop")


def shop(home):
    return load_config(home)["shop"]


def column(home, table, name="vector"):
    return pq.read_table(home / f"store/datasets/shop/{table}.parquet")[name].to_pylist()


def changed_rows(before, after, table):
    pairs = zip(column(before, table), column(after, table), strict=True)
    return [row for row, (old, new) in enumerate(pairs) if old != new]


def test_a_new_title_is_one_text_and_one_predicted_vector_in_a_whole_run(embedded, home):
    replace_in(home / "products.csv", "green boot", "olive boot")
    assert {kind: n for kind, n in run(home)["computed"].items() if n} == {"text": 1, "pseudo_image": 1, "models": 1}
    assert changed_rows(embedded, home, "text_vectors") == changed_rows(embedded, home, "pseudo_image_vectors") == [2]


def test_a_new_title_is_one_painting(home, weights):
    configure(home, features=stand_ins(weights, pseudo_image=str(weights / "sd-turbo")), models=["mmsbr"])
    assert embed(home) == {"painted": 23, "pseudo_image": 23}
    replace_in(home / "products.csv", "green boot", "olive boot")
    assert embed(home) == {"text": 1, "painted": 1, "pseudo_image": 1}
    assert modality_seconds(shop(home))["pseudo_image"] > 0


def test_a_replaced_file_is_one_image_and_its_pseudo_text(embedded, home):
    standins.photo(99).point(lambda value: value // 8).save(home / "photos/005.jpg")
    assert embed(home) == {"images": 1, "image": 1, "pseudo_text": 1}
    assert pseudo_texts(shop(home))[5] not in pseudo_texts(shop(embedded))
    assert changed_rows(embedded, home, "pseudo_text_vectors") == [5]


def test_a_photo_replaced_behind_its_url_is_one_image(embedded, home, weights):
    with loopback.serve(home / "photos") as server:
        keys = {"items": {"image": server.url("{sku}.jpg")}, "crawl": {"allow_hosts": ["127.0.0.1"]}}
        configure(home, features=stand_ins(weights), models=["mmsbr"], **keys)
        assert embed(home) == {}
        standins.photo(99).point(lambda value: value // 8).save(home / "photos/005.jpg")
        assert embed(home) == {"images": 1, "image": 1, "pseudo_text": 1}
    assert changed_rows(embedded, home, "image_vectors") == [5]


def test_a_new_price_and_reordered_rows_embed_nothing(home):
    replace_in(home / "products.csv", "boot,7", "boot,70")
    header, *rows = (home / "products.csv").read_text().splitlines()
    (home / "products.csv").write_text("\n".join([header, *reversed(rows)]))
    assert embed(home) == {}
    assert 70 in column(home, "items", "price")


def test_new_weights_redo_only_their_own_vectors_and_are_hashed_once(home, weights, monkeypatch):
    hashed = []
    monkeypatch.setattr(
        "windowshop.pipelines.steps.features.caching.content_hash",
        lambda path: hashed.append(path.name) or weight_files.content_hash(path),
    )
    shutil.copytree(weights / "bert", home / "moved")
    configure(home, features=stand_ins(weights, text="moved"), models=["mmsbr"])
    assert (embed(home), embed(home), hashed) == ({}, {}, ["moved"])
    replace_in(home / "moved/config.json", '"gelu"', '"relu"')
    labelled = len(set(pseudo_texts(shop(home))) - {None})
    assert embed(home) == {"text": 23, "pseudo_text": labelled, "pseudo_image": 23}


def test_a_renamed_item_is_still_not_predicted_from_its_own_photo(home):
    fold = column(home, "pseudo_image_vectors", "key")[2][0]
    assert "002" in column(home, "ridge", "teachers")[int(fold)]
    for title in ("green boot", "olive boot"), ("olive boot", "lime boot"), ("lime boot", "moss boot"):
        replace_in(home / "products.csv", *title)
        embed(home)
        assert column(home, "pseudo_image_vectors", "key")[2][0] == fold


def test_a_forgotten_regression_is_fitted_on_the_present_catalogue(embedded, home):
    standins.photo(99).save(home / "photos/005.jpg")
    assert "pseudo_image" not in embed(home)
    forget_ridge(shop(home))
    assert embed(home) == {"pseudo_image": 23}
    moved = changed_rows(embedded, home, "pseudo_image_vectors")
    assert moved and 5 not in moved


def test_a_regression_on_a_few_photos_gives_way_when_the_rest_arrive(embedded, home):
    for item in IDS[8:]:
        (home / f"photos/{item}.jpg").unlink()
    forget_ridge(shop(home))
    embed(home)
    assert changed_rows(embedded, home, "pseudo_image_vectors")
    shutil.copytree(embedded / "photos", home / "photos", dirs_exist_ok=True)
    embed(home)
    assert not changed_rows(embedded, home, "pseudo_image_vectors")


def test_the_time_of_each_modality_is_kept_across_runs(embedded, home):
    first = modality_seconds(shop(embedded))
    assert list(first) == ["text", "image", "pseudo_text", "pseudo_image"] and all(first.values())
    shutil.rmtree(home / "store/datasets/shop")
    embed(home)
    assert modality_seconds(shop(home))["image"] == pytest.approx(first["image"])
    configure(home, features="none")
    embed(home)
    assert modality_seconds(shop(home)) == dict.fromkeys(first)


def test_a_damaged_photo_and_a_damaged_part_are_restored_by_the_run(embedded, home):
    standins.photo(99).save(home / "photos/005.jpg")
    embed(home)
    before, photo = column(home, "image_vectors"), column(home, "images", "content_hash")[5]
    (home / f"store/images/{photo[:2]}/{photo}.jpg").write_bytes(b"")
    new = {path.name for path in (home / "store/vectors").glob("*/*")}
    for name in new - {path.name for path in (embedded / "store/vectors").glob("*/*")}:
        next(home.glob(f"store/vectors/*/{name}")).write_bytes(b"")
    (home / "store/datasets/shop/image_vectors.parquet").write_bytes(b"")
    assert embed(home)["image"] == 1
    np.testing.assert_allclose(column(home, "image_vectors")[5], before[5], atol=1e-5)
