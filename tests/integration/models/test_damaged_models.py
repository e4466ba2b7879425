"""Damage to a saved model is always seen, and never lets a model go live that was not accepted."""

import shutil

import pytest
from fastapi.testclient import TestClient
from lifetime import add_sessions, advance, decision, edit_products, registry, served
from shop import configure, make_shop, run, windowshop

from windowshop.models import load
from windowshop.models.errors import ModelError
from windowshop.pipelines.serving.app import create_app


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """Three versions were published, which know 600, 615 and 630 events."""
    home = make_shop(tmp_path_factory.mktemp("three"), models=["sknn"])
    advance(home)
    for month in 4, 5:
        add_sessions(home, month, 5)
        advance(home)
    return home


@pytest.fixture
def home(three, tmp_path):
    return shutil.copytree(three, tmp_path / "shop")


def flip(file, place=None):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 if place is None else place] ^= 1
    file.write_bytes(content)


def test_a_flipped_bit_in_any_file_is_seen_and_the_last_whole_version_answers(home):
    live = registry(home).current()
    files = sorted(live.iterdir())
    assert len(files) == 10
    for file in files:
        flip(file)
        with pytest.raises(ModelError, match="not a whole saved model"):
            load(live)
        assert served(home).counts.sum() == 615
        flip(file)
        assert served(home).counts.sum() == 630


def test_the_command_line_and_a_server_that_starts_fall_back_and_a_run_repairs(home):
    flip(registry(home).current() / "weights.safetensors")
    earlier = registry(home).accepted()[1]
    assert windowshop(home, "recommend", "002").stdout.split() == load(earlier).recommend(["002"])
    with TestClient(create_app(home, ["shop"])) as client:
        assert client.post("/recommend", json={"items": ["002"]}).json()["version"] == earlier.name
    windowshop(home, "gc", "--keep", 1)
    assert served(home).counts.sum() == 615
    assert not run(home)["held"] and served(home).counts.sum() == 630


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda folder: flip(folder / "items.parquet")])
def test_damage_keeps_a_rollback(home, damage):
    windowshop(home, "rollback")
    damage(registry(home).current())
    add_sessions(home, 6, 5)
    advance(home)
    assert registry(home).history().pinned and served(home).counts.sum() == 600 and decision(home).action == "held"


def test_a_model_that_was_turned_away_does_not_go_live_because_all_others_are_gone(home):
    configure(home, models=["spop"])
    advance(home)
    shutil.rmtree(registry(home).folder / "sknn")
    assert "`windowshop publish`" in windowshop(home, "run", ok=False).stderr
    with pytest.raises(ModelError, match="not a whole saved model"):
        served(home)
    windowshop(home, "publish")
    assert served(home).name == "spop"


def test_a_pointer_of_the_wrong_shape_gets_one_message(home):
    (registry(home).folder / "current.json").write_text("[]")
    for command in "status", "recommend", "rollback", "publish", "gc", "run":
        assert "current.json is damaged. Copy" in windowshop(home, command, ok=False).stderr
    with pytest.raises(ModelError, match=r"current\.json is damaged"):
        served(home)


def test_runs_keep_the_number_of_model_folders_and_trials_bounded(home):
    configure(home, models=["sknn"], keep_versions=2)
    for night in range(6, 9):
        add_sessions(home, night, 5)
        run(home)
        for price in 8, 9:
            edit_products(home, lambda rows, price=price: [[*rows[0][:3], price], *rows[1:]])
            run(home)
            assert len(registry(home).saved()) <= 3
    assert len(list(home.glob("store/datasets/shop/trials/*.json"))) <= 3
    windowshop(home, "rollback")
    assert served(home).counts.sum() == 660


def test_a_copy_needs_only_the_three_files_that_load_reads(home, tmp_path):
    for name in "model.json", "items.parquet", "weights.safetensors":
        shutil.copy(registry(home).current() / name, tmp_path)
    assert load(tmp_path).recommend(["002"]) == served(home).recommend(["002"])
