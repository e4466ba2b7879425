"""The gate, the history and going back."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from lifetime import add_sessions, advance, decision, edit_products, registry, served
from shop import configure, make_shop, windowshop, write_csv
from stepwise import replace_in

from windowshop.models.errors import ModelError
from windowshop.models.recommenders.baselines.sknn import Sknn
from windowshop.models.recommenders.blend.model import Blend
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.history import version_of


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    home = make_shop(tmp_path_factory.mktemp("first"), models=["sknn"])
    advance(home)
    return home


@pytest.fixture
def home(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


def actions(home):
    return [entry.action for entry in registry(home).history().entries]


def version(home):
    return version_of(registry(home).current())


def test_a_worse_model_is_turned_away_and_the_published_one_keeps_following_the_catalogue(first, home):
    configure(home, models=["spop"])
    edit_products(home, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    result = windowshop(home, "run", "--strict", ok=False)
    output = result.stdout
    assert f"was turned away. It is worse than {version(first)}" in output and "Still serving sknn" in output
    assert result.exit_code == 3 and "`windowshop publish` accepts it" in output
    assert "too thin" in output and "With 20 test sessions" in output
    assert version(home) == version(first) and "new" in served(home).recommend(["002"], 100)
    figures = decision(home).comparisons[0]
    assert figures.on == "trusted" and figures.high < 0

    edit_products(home, lambda rows: rows[:-1])
    assert advance(home) == 0 and "new" not in served(home).recommend(["002"], 100)
    assert actions(home) == ["published", "refreshed", "turned away"]
    windowshop(home, "publish")
    assert served(home).name == "spop"
    windowshop(home, "run", "--strict")


def test_a_change_that_is_taken_back_leaves_nothing_to_publish(first, home):
    for model in "spop", "sknn":
        configure(home, models=[model])
        advance(home)
    assert actions(home) == ["published", "turned away", "published"]
    assert windowshop(home, "publish").stdout == f"{version(first)} is published already.\n"


def test_the_gates_figures_are_those_of_the_served_models_on_sessions_that_neither_was_trained_on(home, monkeypatch):
    fitted, fit = [], Sknn.fit
    monkeypatch.setattr(Sknn, "fit", lambda self, sessions, *a, **k: fitted.append(sessions) or fit(self, sessions))
    live, trusted = served(home), read_table(registry(home).current() / "holdout.parquet")["items"].to_pylist()
    add_sessions(home, 4, 100)
    advance(home)
    held = read_table(registry(home).current() / "holdout.parquet")["items"].to_pylist()
    assert len(fitted) == 2 and len(fitted[-1]) == 300 - len(held) and held[: len(trusted)] == trusted

    def ndcg(model, sessions):
        lists = [(model.recommend(items[:place]), items[place]) for items in sessions for place in (1, 2)]
        return np.mean([1 / np.log2(found.index(target) + 2) if target in found else 0 for found, target in lists])

    old, new = decision(home).comparisons
    assert (old.on, old.sessions, new.on, new.sessions) == ("trusted", len(trusted), "new", len(held) - len(trusted))
    assert (old.ours, old.theirs) == pytest.approx((ndcg(served(home), trusted), ndcg(live, trusted)))
    assert new.theirs == pytest.approx(ndcg(live, held[len(trusted) :])) and decision(home).action == "published"


def test_a_model_that_trains_on_from_its_trial_has_never_seen_a_held_out_session(tmp_path, monkeypatch):
    seen, fit = [], Blend.fit
    monkeypatch.setattr(
        Blend, "fit", lambda self, sessions, *a, **k: seen.append(sessions) or fit(self, sessions, *a, **k)
    )
    advance(home := make_shop(tmp_path, models=["blend"], settings={"blend": {"max_epochs": 1, "width": 8}}))
    times = read_table(registry(home).current() / "holdout.parquet")["time"].to_numpy()
    in_training = np.count_nonzero(times < np.datetime64("2024-03-15"))
    assert in_training and list(map(len, seen)) == [140, 140 - in_training]


@pytest.mark.parametrize(("sessions", "action"), [(120, "turned away"), (195, "published")])
def test_an_export_that_is_cut_short_is_turned_away(home, sessions, action):
    lines = (home / "events.csv").read_text().splitlines(keepends=True)
    (home / "events.csv").write_text("".join(lines[: 1 + 3 * sessions]))
    advance(home)
    assert decision(home).action == action and ("cut short" in decision(home).reason) == (action != "published")


@pytest.mark.parametrize("corrected", [False, True])
def test_a_day_from_a_wrong_clock_does_not_keep_later_sessions_from_being_new(home, corrected):
    replace_in(home / "events.csv", "2024-03-20", "2062-03-20")
    advance(home)
    assert served(home).record["until"].startswith("2062")
    if corrected:
        replace_in(home / "events.csv", "2062-03-20", "2024-03-20")
    add_sessions(home, 4, 60)
    advance(home)
    assert decision(home).action == "published" and decision(home).comparisons[-1].on == "new"


def test_a_log_that_has_turned_into_noise_is_not_learned_from(first, home):
    header, *rows = (line.split(",") for line in (home / "events.csv").read_text().splitlines())
    items = np.random.default_rng(0).permutation([item for _, item, _ in rows])
    write_csv(
        home / "events.csv", [header, *([user, item, time] for (user, _, time), item in zip(rows, items, strict=True))]
    )
    advance(home)
    assert "other items or times" in decision(home).reason and version(home) == version(first)

    shutil.rmtree(home / "store/models")  # with nothing else to serve, it is served
    advance(home)
    assert decision(home).action == "published"


def test_popularity_alone_is_published_and_stays_fresh(tmp_path):
    home = make_shop(tmp_path, models=["spop"])
    advance(home)
    add_sessions(home, 4, 40)
    advance(home)
    assert actions(home) == ["published", "published"] and served(home).counts.sum() == 720


def test_a_rollback_restores_the_model_and_its_catalogue_and_holds_until_publishing_is_asked_for(first, home):
    assert "no earlier published version" in windowshop(home, "rollback", ok=False).stderr
    add_sessions(home, 4, 5)
    edit_products(home, lambda rows: rows[1:])
    advance(home)
    second = version(home)
    assert "000" not in served(home).recommend(["002"], 100)
    windowshop(home, "rollback")
    for _ in "before a run", "and after one on the same files":
        assert served(home).recommend(["002"], 100) == served(first).recommend(["002"], 100)
        assert version(home) == version(first) != second and advance(home) == 0

    add_sessions(home, 5, 5)
    edit_products(home, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    assert (advance(home), advance(home)) == (1, 0)
    assert version(home) == version(first) and "new" in served(home).recommend(["002"], 100)
    assert actions(home)[-4:] == ["rolled back", "catalogue held", "refreshed", "held"]
    windowshop(home, "publish", "--resume")
    assert version(home) == version(first)
    advance(home)
    assert served(home).counts.sum() == 630

    configure(home, plugins={"mine": "gone:Model"})
    assert "no version on disk" in windowshop(home, "rollback", "--to", "../x", ok=False).stderr
    windowshop(home, "rollback", "--to", second.split("/")[1][:6])
    assert version(home) == second


def test_status_shows_each_versions_origin_without_dagster_or_torch(first):
    code = (
        "import sys; from windowshop.pipelines.cli import main;"
        "main(['status', '--json'], standalone_mode=False); assert not {'torch', 'dagster'} & {*sys.modules}"
    )
    output = subprocess.run([sys.executable, "-c", code], cwd=first, stdout=subprocess.PIPE, check=True).stdout
    status = json.loads(output)["datasets"]["shop"]
    origin = status["versions"][status["version"]]
    assert (status["published"], origin["seed"], origin["config"]["events"]["path"]) == ("sknn", 0, "events.csv")
    assert origin["until"] == "2024-03-20T17:02:00" and {"events", "products", "sessions"} <= origin["data"].keys()
    assert "for popularity; the lead is between +" in windowshop(first, "status").stdout


def test_a_run_that_stops_before_any_rename_ends_as_an_undisturbed_one(home, tmp_path, monkeypatch):
    add_sessions(home, 4, 40)
    edit_products(home, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    stops = []

    def copying(rename):
        def renamed(source, target):
            if any(word in str(target) for word in ("models/", "snapshot")):
                stops.append(shutil.copytree(home, tmp_path / str(len(stops))))  # what a SIGKILL here would leave
            return rename(source, target)

        return renamed

    with monkeypatch.context() as patch:
        for name in "replace", "rename":
            patch.setattr(os, name, copying(getattr(os, name)))
        advance(home)

    def state(place):
        entries = [vars(entry) | {"time": None} for entry in registry(place).history().entries]
        folders = sorted(path.name for path in registry(place).folder.glob("*/*") if path.is_dir())
        return entries, folders, served(place).recommend(["002"], 100)

    assert len(stops) > 6 and actions(home) == ["published", "refreshed", "published"]
    for stop in stops:
        last = [entry for entry in registry(stop).history().entries if entry.served][-1]
        assert registry(stop).current() == registry(stop).folder / last.folder and served(stop).recommend(["002"])
        advance(stop)
        assert state(stop) == state(home)


@pytest.mark.parametrize("file", ["current.json", "sknn/current.json", "sknn/*/model.json"])
def test_a_newer_format_is_refused_and_not_written_over(home, file):
    [path] = registry(home).folder.glob(file)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"windowshop_format": 99}))
    edit_products(home, lambda rows: rows[1:])
    with pytest.raises((DataError, ModelError), match="newer Windowshop"):
        advance(home)
    assert path.read_text() == newer
