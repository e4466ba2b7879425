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
    project = make_shop(tmp_path_factory.mktemp("ridge"), features=stand_ins(weights), models=["mmsbr"])
    assert embed(project)["pseudo_image"] == 23
    return project


@pytest.fixture
def project(embedded, tmp_path):
    return shutil.copytree(embedded, tmp_path / "shop")


def shop(project):
    return load_config(project)["shop"]


def column(project, table, name="vector"):
    return pq.read_table(project / f"store/datasets/shop/{table}.parquet")[name].to_pylist()


def changed_rows(before, after, table):
    pairs = zip(column(before, table), column(after, table), strict=True)
    return [row for row, (old, new) in enumerate(pairs) if old != new]


def test_a_new_title_is_one_text_and_one_predicted_vector_in_a_whole_run(embedded, project):
    replace_in(project / "products.csv", "green boot", "olive boot")
    assert {kind: n for kind, n in run(project)["computed"].items() if n} == {"text": 1, "pseudo_image": 1, "models": 1}
    assert (
        changed_rows(embedded, project, "text_vectors")
        == changed_rows(embedded, project, "pseudo_image_vectors")
        == [2]
    )


def test_a_new_title_is_one_painting(project, weights):
    configure(project, features=stand_ins(weights, pseudo_image=str(weights / "sd-turbo")), models=["mmsbr"])
    assert embed(project) == {"painted": 22, "pseudo_image": 22}  # MMSBR reads none for 000, which has no photo
    replace_in(project / "products.csv", "green boot", "olive boot")
    assert embed(project) == {"text": 1, "painted": 1, "pseudo_image": 1}
    assert modality_seconds(shop(project))["pseudo_image"] > 0


def test_a_replaced_file_is_one_image_and_its_pseudo_text(embedded, project):
    standins.photo(99).point(lambda value: value // 8).save(project / "photos/005.jpg")
    assert embed(project) == {"images": 1, "image": 1, "pseudo_text": 1}
    assert pseudo_texts(shop(project))[5] not in pseudo_texts(shop(embedded))
    assert changed_rows(embedded, project, "pseudo_text_vectors") == [5]


def test_a_photo_replaced_behind_its_url_is_one_image(embedded, project, weights):
    with loopback.serve(project / "photos") as server:
        keys = {"items": {"image": server.url("{sku}.jpg")}, "crawl": {"allow_hosts": ["127.0.0.1"]}}
        configure(project, features=stand_ins(weights), models=["mmsbr"], **keys)
        assert embed(project) == {}
        standins.photo(99).point(lambda value: value // 8).save(project / "photos/005.jpg")
        assert embed(project) == {"images": 1, "image": 1, "pseudo_text": 1}
    assert changed_rows(embedded, project, "image_vectors") == [5]


def test_a_new_price_and_reordered_rows_embed_nothing(project):
    replace_in(project / "products.csv", "boot,7", "boot,70")
    header, *rows = (project / "products.csv").read_text().splitlines()
    (project / "products.csv").write_text("\n".join([header, *reversed(rows)]))
    assert embed(project) == {}
    assert 70 in column(project, "items", "price")


def test_new_weights_redo_only_their_own_vectors_and_are_hashed_once(project, weights, monkeypatch):
    hashed = []
    monkeypatch.setattr(
        "windowshop.pipelines.steps.features.caching.content_hash",
        lambda path: hashed.append(path.name) or weight_files.content_hash(path),
    )
    shutil.copytree(weights / "bert", project / "moved")
    configure(project, features=stand_ins(weights, text="moved"), models=["mmsbr"])
    assert (embed(project), embed(project), hashed) == ({}, {}, ["moved"])
    replace_in(project / "moved/config.json", '"gelu"', '"relu"')
    labelled = len(set(pseudo_texts(shop(project))) - {None})
    assert embed(project) == {"text": 23, "pseudo_text": labelled, "pseudo_image": 23}


def test_a_renamed_item_is_still_not_predicted_from_its_own_photo(project):
    fold = column(project, "pseudo_image_vectors", "key")[2][0]
    assert "002" in column(project, "ridge", "teachers")[int(fold)]
    for title in ("green boot", "olive boot"), ("olive boot", "lime boot"), ("lime boot", "moss boot"):
        replace_in(project / "products.csv", *title)
        embed(project)
        assert column(project, "pseudo_image_vectors", "key")[2][0] == fold


def test_a_forgotten_regression_is_fitted_on_the_present_catalogue(embedded, project):
    standins.photo(99).save(project / "photos/005.jpg")
    assert "pseudo_image" not in embed(project)
    forget_ridge(shop(project))
    assert embed(project) == {"pseudo_image": 23}
    moved = changed_rows(embedded, project, "pseudo_image_vectors")
    assert moved and 5 not in moved


def test_a_regression_on_a_few_photos_gives_way_when_the_rest_arrive(embedded, project):
    for item in IDS[8:]:
        (project / f"photos/{item}.jpg").unlink()
    forget_ridge(shop(project))
    embed(project)
    assert changed_rows(embedded, project, "pseudo_image_vectors")
    shutil.copytree(embedded / "photos", project / "photos", dirs_exist_ok=True)
    embed(project)
    assert not changed_rows(embedded, project, "pseudo_image_vectors")


def test_the_time_of_each_modality_is_kept_across_runs(embedded, project):
    first = modality_seconds(shop(embedded))
    assert list(first) == ["text", "image", "pseudo_text", "pseudo_image"] and all(first.values())
    shutil.rmtree(project / "store/datasets/shop")
    embed(project)
    assert modality_seconds(shop(project))["image"] == pytest.approx(first["image"])
    configure(project, features="none")
    embed(project)
    assert modality_seconds(shop(project)) == dict.fromkeys(first)


def test_a_damaged_photo_and_a_damaged_part_are_restored_by_the_run(embedded, project):
    standins.photo(99).save(project / "photos/005.jpg")
    embed(project)
    before, photo = column(project, "image_vectors"), column(project, "images", "content_hash")[5]
    (project / f"store/images/{photo[:2]}/{photo}.jpg").write_bytes(b"")
    new = {path.name for path in (project / "store/vectors").glob("*/*")}
    for name in new - {path.name for path in (embedded / "store/vectors").glob("*/*")}:
        next(project.glob(f"store/vectors/*/{name}")).write_bytes(b"")
    (project / "store/datasets/shop/image_vectors.parquet").write_bytes(b"")
    assert embed(project)["image"] == 1
    np.testing.assert_allclose(column(project, "image_vectors")[5], before[5], atol=1e-5)
