"""What is done again follows from the steps' declared inputs and code versions, and from nothing else."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lifetime import add_sessions, released_project
from shop import configure, make_shop, run

from windowshop.models.settings import SknnSettings
from windowshop.pipelines.config.dataset import RunSettings, load_dataset
from windowshop.pipelines.migrations import migrate_last_run
from windowshop.pipelines.orchestration.changes import changes, fingerprints
from windowshop.pipelines.steps.inputs import local_photos, source_files
from windowshop.storage.store.disk import read_json, write_json

ROOT = Path(__file__).parents[3]
OTHER_VALUES = {
    "rules": {"pins": [{"id": "001"}]},
    "exports": {"placements": ["similar"]},
    "features": {"dimensions": 8},
    "crawl": {"timeout": 3},
    "models": ["sknn"],
    "settings": {"sknn": {"neighbours": 3}},
    "objective": "revenue",
    "seed": 1,
    "seeds": 2,
    "hide_items": 0.1,
    "max_unmatched": 0.2,
    "keep_versions": 3,
    "publish_to": "s3://models/shop",
    "report_products": 5,
    "carry_on_days": 0,
}


def changed(project):
    data = load_dataset(project, "shop")
    migrate_last_run(data)
    return changes(data, fingerprints(data))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("shop"))
    run(project)
    return project


def test_editing_every_comment_and_the_server_does_nothing_again(project, tmp_path):
    for package in "models", "pipelines", "storage":
        shutil.copytree(ROOT / package, tmp_path / "windowshop" / package, ignore=shutil.ignore_patterns("*.pyc"))
    for file in tmp_path.rglob("*.py"):
        file.write_text(file.read_text(encoding="utf-8") + "# A comment.\n", encoding="utf-8")
    with (tmp_path / "windowshop/pipelines/serving/server.py").open("a") as server:
        server.write("SHUTDOWN_SECONDS = 31\n")
    notes = {path: path.stat().st_mtime_ns for path in project.glob("store/datasets/shop/*.parquet")}
    del notes[project / "store/datasets/shop/images.parquet"]  # the crawl always runs
    code = (
        "import sys; from windowshop.pipelines import cli; assert cli.__file__.startswith(sys.argv[1]);"
        "cli.main(['run', '--json'])"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=project, env=environment)
    assert not any(json.loads(output)["datasets"]["shop"]["computed"].values())
    assert {path: path.stat().st_mtime_ns for path in notes} == notes and changed(project) == []


def test_a_models_code_version_retrains_that_model_alone(tmp_path, monkeypatch):
    project = make_shop(tmp_path)
    before = run(project)["models"]
    monkeypatch.setattr(SknnSettings, "code_version", 99)
    assert changed(project) == ["code"]
    after = run(project)
    assert after["computed"]["models"] == 1 and after["models"]["spop"] == before["spop"]
    assert changed(project) == []


@pytest.mark.parametrize("key", OTHER_VALUES)
def test_each_key_that_bears_on_a_result_is_some_steps_input(project, key):
    assert RunSettings.model_fields.keys() - OTHER_VALUES.keys() == {"plugins", "ray_address", "experiments"}
    try:
        configure(project, **{key: OTHER_VALUES[key]})
        assert changed(project) == ["config"]
    finally:
        configure(project)


def test_after_an_upgrade_from_0_3_0_only_a_changed_file_wakes_the_sensor(tmp_path):
    data = load_dataset(project := released_project(tmp_path / "shop", "0.3.0"), "shop")
    marker = data.layout.metadata("last_run")
    write_json(read_json(marker) | {"files": source_files(data), "photos": local_photos(data)}, marker)  # it was copied
    assert changed(project) == ["code"]
    add_sessions(project, 4, 1)
    assert changed(project) == ["files", "code"]


@pytest.mark.parametrize(("later", "kinds"), [(60, ["code"]), (-60, ["files", "code"])])
def test_a_store_of_0_1_0_goes_by_the_time_of_its_last_run(tmp_path, later, kinds):
    project = released_project(tmp_path / "shop")
    ended = (project / "events.csv").stat().st_ctime + later
    os.utime(project / "store/datasets/shop/evaluation.json", (ended, ended))
    assert changed(project) == kinds


def test_a_damaged_note_of_the_last_run_only_makes_everything_count_as_changed(tmp_path):
    run(project := make_shop(tmp_path))
    (project / "store/datasets/shop/last_run.json").write_text("{")
    assert "files" in changed(project)
    run(project)
    assert changed(project) == []
