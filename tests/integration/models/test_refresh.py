"""Models follow the catalogue without training, the PCA stays frozen, and a project of the first release opens."""

import json
import shutil

import numpy as np
import pytest
from lifetime import add_sessions, advance, edit_products, registry, released_project, served
from shop import COLOURS, IDS, NOUNS, run, windowshop, write_csv
from stepwise import embed, replace_in

from windowshop.pipelines.cli.terminal import print_summary
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.orchestration.summary import summarise
from windowshop.pipelines.steps.checks import PCA_DRIFT
from windowshop.pipelines.steps.features import pca
from windowshop.pipelines.steps.features.item_features import current_features
from windowshop.pipelines.steps.models import training
from windowshop.pipelines.steps.models.trials import stored_trial, trial_key
from windowshop.storage.errors import DataError
from windowshop.storage.store.history import version_of

TWIN = ["00", "green boot", "boot", 7]  # of 002; it sorts first, so it moves every row of the items


def with_twins_apart(project):
    """These tests tell by a twin that a new product gets the right vector, so the two must not become one."""
    replace_in(project / "windowshop.toml", 'source = "files"', 'source = "files"\nmerge = ["variants"]')
    return project


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    project = with_twins_apart(released_project(tmp_path_factory.mktemp("released") / "shop"))
    return project, run(project)


@pytest.fixture
def project(upgraded, tmp_path):
    return shutil.copytree(upgraded[0], tmp_path / "shop")


def shop(project):
    return load_config(project)["shop"]


def frozen(project):
    return pca.read_pcas(shop(project).layout.table("pca"))["text"]


def catalogue(project, model=""):
    return served(project, model).recommender.catalogue


def text_of(found, item):
    return found.vectors["text"].values[found.ids.index(item)]


def go_back_and_take_the_catalogue(project, version):
    windowshop(project, "rollback", "--to", version)
    windowshop(project, "publish", "--resume")
    advance(project)
    assert version_of(registry(project).current()) == version


def test_a_project_of_the_first_release_answers_as_it_did_and_takes_a_new_run(upgraded, tmp_path):
    old, (project, summary) = released_project(tmp_path / "shop"), upgraded
    answers = json.loads((old / "answers.json").read_text())
    assert windowshop(old, "status").stdout.startswith(f"shop: {answers['published']}/")
    assert (summary["computed"]["text"], summary["computed"]["models"]) == (0, 2)
    assert summary["decision"]["action"] == "published" and summary["folder"] == str(registry(project).current())
    assert frozen(project).identity == frozen(old).identity

    for model, expected in answers["recommendations"].items():
        back = shutil.copytree(project, tmp_path / model)
        windowshop(back, "rollback", "--to", registry(old).current(model))
        for session, items in expected.items():
            assert windowshop(old, "recommend", "--model", model, "-k", 4, *session.split()).stdout.split() == items
            assert served(back).recommend(session.split(), 4) == items


def test_a_run_says_when_items_were_hidden(upgraded, capsys):
    for share in upgraded[1]["hide_items"], 0.1:
        print_summary("shop", summarise(shop(upgraded[0]).with_run(hide_items=share), {"models": 0}, 0, []))
        assert ("10% of the items were hidden" in capsys.readouterr().out) == bool(share)


def test_a_model_of_the_first_release_takes_in_new_products(tmp_path):
    project = with_twins_apart(released_project(tmp_path / "shop"))
    before = version_of(registry(project).current("mmsbr"))
    edit_products(project, lambda rows: [*rows, TWIN, ["apron", "red", "apron", 1]])
    advance(project)
    go_back_and_take_the_catalogue(project, before)
    found = catalogue(project)
    assert found.ids == [*IDS, "00", "apron"] and found.categories[-2:].tolist() == [found.categories[2], 0]
    np.testing.assert_allclose(text_of(found, "00"), text_of(found, "002"), atol=1e-5)


def test_products_come_go_and_change_without_training(upgraded, project):
    def change(rows):
        rows[3][1], rows[7][3] = "pink kettle", 1000
        return [TWIN, ["apron", "red", "apron", 1], *(row for row in rows[::-1] if row[0] not in ("004", "023"))]

    edit_products(project, change)
    summary = run(project)
    assert (summary["computed"]["models"], summary["refreshed"]) == (0, 2)
    assert (summary["version"], summary["models"]) == (upgraded[1]["version"], upgraded[1]["models"])
    assert frozen(project).identity == frozen(upgraded[0]).identity
    for model in "mmsbr", "sknn":
        found = served(project, model).recommend(["002"], 100)
        assert sorted(found) == sorted({*IDS, "00", "apron"} - {"002", "004", "023"})
    assert not served(project, "mmsbr").recommend(["004"]).unknown

    old, new = catalogue(upgraded[0], "mmsbr"), catalogue(project, "mmsbr")
    assert new.ids == [*IDS, "00", "apron"] and new.listing["price"][7].as_py() == 1000
    assert new.categories.tolist() == [*old.categories, old.categories[2], 0]
    assert new.price_levels.tolist() == [*old.price_levels[:7], 100, *old.price_levels[8:], old.price_levels[2], 51]
    np.testing.assert_allclose(text_of(new, "003"), text_of(old, "017"), atol=1e-5)
    np.testing.assert_array_equal(text_of(new, "004"), text_of(old, "004"))

    trial = stored_trial(shop(project), summary["models"]["sknn"]["trial"])
    last = (project / "events.csv").read_text().splitlines()[-1].split(",")[1]
    assert trial.ranks["target"][-1].as_py() == last


def test_a_refresh_shares_unchanged_files_and_is_judged_only_if_the_weights_change(project):
    def refresh(change):
        before = registry(project).current()
        edit_products(project, change)
        assert advance(project) == 0
        entry = registry(project).history().entries[-1]
        shared = {file.name for file in registry(project).current().iterdir() if file.samefile(before / file.name)}
        assert entry.action == "refreshed" and "pca.parquet" in shared
        return shared, entry.comparisons

    shared, comparisons = refresh(lambda rows: rows[:-1])
    assert "weights.safetensors" in shared and not comparisons
    shared, comparisons = refresh(lambda rows: [*rows, TWIN])  # the file holds each product's vectors and sales too
    assert "weights.safetensors" not in shared and comparisons


def test_a_withdrawal_does_not_handicap_a_later_trial_of_the_same_sessions(upgraded, project):
    edit_products(project, lambda rows: rows[5:])
    embed(project)
    shutil.rmtree(registry(project).folder / "sknn")
    record = training.train(shop(project), "sknn").record
    assert record.validation == upgraded[1]["models"]["sknn"]["validation"]


def test_other_texts_for_most_items_force_training_and_fail_the_drift_check_until_a_refit(upgraded, project):
    before = trial_key(shop(project), shop(project).models["sknn"], 0)
    assert PCA_DRIFT.run(shop(project))[0]
    edit_products(project, lambda rows: [[row[0], " ".join([row[1]] * 6), *row[2:]] for row in rows])
    embed(project)
    assert trial_key(shop(project), shop(project).models["sknn"], 0) != before
    assert frozen(project).identity == frozen(upgraded[0]).identity
    passed, finding = PCA_DRIFT.run(shop(project))
    assert not passed and "windowshop refit" in finding
    assert f"Warning: PCA version {upgraded[1]['pca']}. {finding}" in windowshop(project, "status").stdout
    windowshop(project, "refit")
    assert PCA_DRIFT.run(shop(project))[0] and current_features(shop(project)).pca != upgraded[1]["pca"]


def test_a_model_from_before_a_refit_gets_new_products_through_its_own_pca(upgraded, project):
    old, before = catalogue(project, "mmsbr"), version_of(registry(project).current("mmsbr"))
    edit_products(project, lambda rows: [*rows, TWIN, *([f"x{noun}", noun, noun, 9] for noun in NOUNS)])
    embed(project)
    windowshop(project, "refit")
    assert advance(project) == 2
    assert not np.allclose(text_of(catalogue(project, "mmsbr"), "002"), text_of(old, "002"), atol=0.01)
    go_back_and_take_the_catalogue(project, before)
    for item in "002", "00":
        np.testing.assert_allclose(text_of(catalogue(project), item), text_of(old, "002"), atol=1e-5)


def test_another_encoders_vectors_never_reach_an_older_model(upgraded, project):
    old, before = catalogue(project, "mmsbr"), version_of(registry(project).current("mmsbr"))
    windowshop(project, "rollback", "--to", before)
    replace_in(project / "encoder/config.json", '"gelu"', '"relu"')
    assert "out of date" in windowshop(project, "refit", ok=False).stderr
    edit_products(project, lambda rows: [*rows, TWIN])
    assert advance(project) == 2 and current_features(shop(project)).pca != upgraded[1]["pca"]
    text = catalogue(project).vectors["text"]
    np.testing.assert_array_equal(text.values[:-1], old.vectors["text"].values)
    assert not text.present[-1] and "00" in served(project).recommend(["002"], 100)
    assert "another encoder's" in windowshop(project, "status").stdout


def test_a_model_is_not_trained_between_a_new_pca_and_its_features(project):
    path = shop(project).layout.table("pca")
    pca.write_pcas({}, path)
    with pytest.raises(DataError, match="out of date"):
        training.train(shop(project), "sknn")
    path.write_bytes(b"damaged")
    embed(project)
    assert frozen(project).items == 23


def test_a_pca_of_a_handful_of_items_is_reported_and_refitted_with_the_next_training(project):
    more = [[f"x{n}", f"{COLOURS[n % 6]} {NOUNS[n % 4]}", "boot", 9] for n in range(30)]
    replace_in(project / "windowshop.toml", "dimensions = 4", "dimensions = 8")
    embed(project)
    edit_products(project, lambda rows: rows + more)
    embed(project)
    assert frozen(project).items == 23 and not PCA_DRIFT.run(shop(project))[0]
    add_sessions(project, 4, 1)
    embed(project)
    assert frozen(project).items == 53 and PCA_DRIFT.run(shop(project))[0]


def test_a_frozen_pca_forgets_an_item_that_only_the_test_part_holds_now(project):
    config = project / "windowshop.toml"
    lines = [line for line in config.read_text().splitlines() if not line.startswith("items")]
    config.write_text("\n".join(lines).replace('"timestamp"', '"timestamp", text = "title"') + '\nsplit = "98:1:1"')
    header, *rows = (line.split(",") for line in (project / "events.csv").read_text().splitlines())
    rows[570][1] = "late"
    titled = ([*row, "red" if row[1] == "late" else f"{COLOURS[int(row[1]) % 6]} boot"] for row in rows)
    write_csv(project / "events.csv", [[*header, "title"], *titled])
    shop(project).layout.table("pca").unlink()
    embed(project)
    assert frozen(project).items == 24
    replace_in(config, "98:1:1", "7:2:1")
    embed(project)
    assert frozen(project).items == 23
