"""What earlier releases stored opens whole, and answers as it did."""

import json
import shutil
from dataclasses import replace

import pytest
from lifetime import STORED, released_project, served
from shop import configure, run, windowshop

from windowshop.models import load
from windowshop.models.saved_model import describe
from windowshop.models.settings import SETTINGS

RELEASES = "0.1.0", "0.3.0"
ANSWERS = {release: json.loads((STORED / release / "answers.json").read_text()) for release in RELEASES}
MODELS = [(release, model) for release in RELEASES for model in ANSWERS[release]["recommendations"]]


@pytest.fixture(scope="module")
def untouched(tmp_path_factory):
    return {release: released_project(tmp_path_factory.mktemp("old") / "shop", release) for release in RELEASES}


def assert_answers(model, release):
    for session, items in ANSWERS[release]["recommendations"][model.name].items():
        found = model.recommend(session.split(), 4)
        assert found == items
        if "scores" in ANSWERS[release]:
            assert found.scores == pytest.approx(ANSWERS[release]["scores"][model.name][session], abs=1e-3)


@pytest.mark.parametrize(("release", "model"), MODELS)
def test_a_saved_model_answers_as_it_did(untouched, release, model):
    assert_answers(served(untouched[release], model), release)


def test_the_store_of_0_3_0_holds_every_kind_of_model():
    assert ANSWERS["0.3.0"]["recommendations"].keys() == SETTINGS.keys()


def test_status_reads_the_history_of_0_3_0(untouched):
    project = untouched["0.3.0"]
    status = json.loads(windowshop(project, "status", "--json").stdout.replace(f"{project}/", ""))["datasets"]["shop"]
    assert len(status.pop("versions")) == len(SETTINGS) and status.pop("figures") is None
    assert [entry.pop("before") for entry in status["history"]] == [None] * 3
    assert status == ANSWERS["0.3.0"]["status"]


def test_a_run_on_the_store_of_0_3_0_embeds_nothing_and_its_blend_can_be_rolled_back_to(untouched, tmp_path):
    project = released_project(tmp_path / "shop", "0.3.0")
    config = project / "windowshop.toml"
    lines = config.read_text().splitlines()
    config.write_text("\n".join('models = ["blend", "sknn"]' if line.startswith("models") else line for line in lines))
    summary = run(project)
    assert (summary["computed"]["text"], summary["pca"]) == (0, ANSWERS["0.3.0"]["status"]["pca"])
    windowshop(project, "gc")
    windowshop(project, "rollback", "--to", ANSWERS["0.3.0"]["status"]["version"])
    assert_answers(served(project), "0.3.0")


def test_a_config_that_sets_reuse_steps_gets_the_upgrade_step(tmp_path):
    configure(tmp_path, settings={"mmsbr": {"reuse_steps": 0}})
    error = windowshop(tmp_path, "check", ok=False).stderr
    assert "settings.mmsbr`: `reuse_steps` is gone" in error and "Delete the line." in error


@pytest.mark.parametrize(
    ("release", "model"),
    [("0.1.0", "mmsbr"), *(("0.3.0", model) for model in ("mmsbr", "blend", "cotrec", "cohhn", "unisrec"))],
)
def test_an_old_model_follows_its_catalogue_and_is_saved_in_the_current_format(untouched, tmp_path, release, model):
    old = served(untouched[release], model)
    replace(old, recommender=old.recommender.with_catalogue(old.recommender.catalogue)).save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["windowshop_format"] == 2
    assert_answers(load(tmp_path), release)


@pytest.mark.parametrize("model", ["blend", "mmsbr"])
def test_a_plug_in_of_0_3_0_that_extends_a_built_in_model_answers_as_it_did(untouched, tmp_path, monkeypatch, model):
    (folder,) = (untouched["0.3.0"] / "store/models/shop" / model).glob("*/")
    file = shutil.copytree(folder, tmp_path / "model") / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"class": f"my_{model}:Mine"}))
    described = describe(file.parent)  # which does not import the plug-in
    assert described["windowshop_format"] == 2 and "reuse_steps" not in described["settings"]

    module, name = SETTINGS[model].implementation.split(":")
    (tmp_path / f"my_{model}.py").write_text(
        f"from windowshop.models.recommenders{module} import {name}\n"
        f"from windowshop.models.settings import {name}Settings\n"
        f"class Mine({name}):\n    Settings = {name}Settings\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    loaded = load(file.parent)
    assert type(loaded.recommender).__name__ == "Mine"
    assert_answers(loaded, "0.3.0")


def test_status_shows_the_published_model_of_0_1_0_as_its_history(untouched):
    status = json.loads(windowshop(untouched["0.1.0"], "status", "--json").stdout)["datasets"]["shop"]
    assert [(entry["action"], entry["version"]) for entry in status["history"]] == [("published", status["version"])]
