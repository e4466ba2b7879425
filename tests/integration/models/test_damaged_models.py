"""Damage to a saved model is always seen, and never lets a model go live that was not accepted."""

import shutil

import pytest
from lifetime import add_sessions, advance, decision, edit_products, registry, served
from service import serving
from shop import configure, make_shop, run, windowshop

from windowshop.models import load
from windowshop.models.errors import ModelError
from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps.gc import prune


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Three versions were published, which know 600, 615 and 630 events."""
    project = make_shop(tmp_path_factory.mktemp("three"), models=["sknn"])
    advance(project)
    for month in 4, 5:
        add_sessions(project, month, 5)
        advance(project)
    return project


@pytest.fixture
def project(three, tmp_path):
    return shutil.copytree(three, tmp_path / "shop")


def flip(file, place=None):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 if place is None else place] ^= 1
    file.write_bytes(content)


def test_a_flipped_bit_in_any_file_is_seen_and_the_last_whole_version_answers(project):
    live = registry(project).current()
    files = sorted(live.iterdir())
    assert len(files) == 11
    for file in files:
        flip(file)
        with pytest.raises(ModelError, match="not a whole saved model"):
            load(live)
        assert served(project).counts.sum() == 615
        flip(file)
        assert served(project).counts.sum() == 630


def test_the_command_line_and_a_server_that_starts_fall_back_and_a_run_repairs(project):
    flip(registry(project).current() / "weights.safetensors")
    earlier = registry(project).accepted()[1]
    assert windowshop(project, "recommend", "002").stdout.split() == load(earlier).recommend(["002"])
    with serving(project) as client:
        assert client.post("/recommend", json={"items": ["002"]}).json()["version"] == earlier.name
    windowshop(project, "gc", "--keep", 1)
    assert served(project).counts.sum() == 615
    assert not run(project)["held"] and served(project).counts.sum() == 630


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda folder: flip(folder / "items.parquet")])
def test_damage_keeps_a_rollback(project, damage):
    windowshop(project, "rollback")
    damage(registry(project).current())
    add_sessions(project, 6, 5)
    advance(project)
    assert (
        registry(project).history().pinned
        and served(project).counts.sum() == 600
        and decision(project).action == "held"
    )


def test_a_model_that_was_turned_away_does_not_go_live_because_all_others_are_gone(project):
    configure(project, models=["spop"])
    advance(project)
    shutil.rmtree(registry(project).folder / "sknn")
    assert "`windowshop publish`" in windowshop(project, "run", ok=False).stderr
    with pytest.raises(ModelError, match="not a whole saved model"):
        served(project)
    windowshop(project, "publish")
    assert served(project).name == "spop"


def test_a_pointer_of_the_wrong_shape_gets_one_message(project):
    (registry(project).folder / "current.json").write_text("[]")
    for command in "status", "recommend", "rollback", "publish", "gc", "run":
        assert "current.json is damaged. Copy" in windowshop(project, command, ok=False).stderr
    with pytest.raises(ModelError, match=r"current\.json is damaged"):
        served(project)


def advance_and_prune(project):
    advance(project)
    prune(load_dataset(project, "shop"))


def test_runs_keep_the_number_of_model_folders_and_trials_bounded(project):
    configure(project, models=["sknn"], keep_versions=2)
    for night, update in (6, advance_and_prune), (7, advance_and_prune), (8, run):
        add_sessions(project, night, 5)
        update(project)
        for price in 8, 9:
            edit_products(project, lambda rows, price=price: [[*rows[0][:3], price], *rows[1:]])
            update(project)
            assert len(registry(project).saved()) <= 3
    assert len(list(project.glob("store/datasets/shop/trials/*.json"))) <= 3
    windowshop(project, "rollback")
    assert served(project).counts.sum() == 660


def test_a_copy_needs_only_the_three_files_that_load_reads(project, tmp_path):
    for name in "model.json", "items.parquet", "weights.safetensors":
        shutil.copy(registry(project).current() / name, tmp_path)
    assert load(tmp_path).recommend(["002"]) == served(project).recommend(["002"])
