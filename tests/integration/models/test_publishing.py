"""The gate, the history and going back."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from lifetime import add_sessions, advance, decision, edit_products, registry, served
from shop import IDS, configure, make_shop, windowshop, write_csv
from stepwise import embed

from windowshop.models.data.catalogue import Catalogue
from windowshop.models.data.sessions import Sessions
from windowshop.models.errors import ModelError
from windowshop.models.evaluation.metrics import target_ranks
from windowshop.models.evaluation.popularity import popularity_ranks
from windowshop.models.recommenders import create
from windowshop.models.recommenders.baselines.sknn import Sknn
from windowshop.models.settings import SPopSettings
from windowshop.pipelines.config.dataset import load_config
from windowshop.pipelines.steps.models.holdout import new_sessions
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table
from windowshop.storage.store.registry import Registry, version_of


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
    output = windowshop(home, "run").stdout
    assert f"was turned away. It is worse than {version(first)}" in output and "Still serving sknn" in output
    assert "too thin" in output and "With 20 test sessions" in output
    assert version(home) == version(first) and "new" in served(home).recommend(["002"], 100)
    figures = decision(home).comparisons[-1]
    assert figures.on == "validation" and figures.high < 0
    assert figures.theirs == served(first).record["validation"]["ndcg@20"]

    edit_products(home, lambda rows: rows[:-1])
    assert advance(home) == 0 and "new" not in served(home).recommend(["002"], 100)
    assert actions(home) == ["published", "refreshed", "turned away", "refreshed"]
    windowshop(home, "publish")
    assert served(home).name == "spop"


def test_a_change_that_is_taken_back_leaves_nothing_to_publish(first, home):
    for model in "spop", "sknn":
        configure(home, models=[model])
        advance(home)
    assert actions(home) == ["published", "turned away", "published"]
    assert windowshop(home, "publish").stdout == f"{version(first)} is published already.\n"


def test_new_sessions_are_judged_by_a_proxy_model_that_has_seen_only_the_earlier_ones(first, home, monkeypatch):
    fitted, fit = [], Sknn.fit
    monkeypatch.setattr(
        Sknn, "fit", lambda self, sessions, *a, **k: fitted.append(len(sessions)) or fit(self, sessions)
    )
    add_sessions(home, 4, 70, shelf=lambda session: IDS[session % 2 :: 6])  # tastes have changed
    advance(home)
    assert fitted == [189, 270, 240]  # the trial, the served model, the proxy model
    direct = decision(home).comparisons[-1]
    assert (direct.rival, direct.on, direct.sessions) == (version(first), "new", 30)
    assert direct.low > 0 and decision(home).action == "published"


def test_a_worse_model_is_turned_away_on_new_sessions_too(first, home):
    add_sessions(home, 4, 40)
    configure(home, models=["spop"])
    advance(home)
    assert decision(home).action == "turned away" and decision(home).comparisons[-1].on == "new"
    assert version(home) == version(first)


def test_with_few_new_sessions_the_incumbents_settings_are_tried_on_the_present_split(first, home):
    add_sessions(home, 4, 5)
    configure(home, models=["spop"])
    advance(home)
    assert f"worse than the settings of {version(first)}" in decision(home).reason
    configure(home, models=["sknn"])
    advance(home)
    assert decision(home).action == "published" and served(home).counts.sum() == 615


def test_unchanged_settings_are_not_tried_a_second_time(home):
    configure(home, models=["narm"], settings={"narm": {"max_epochs": 1, "width": 8}})
    advance(home)
    windowshop(home, "publish")
    add_sessions(home, 4, 5)
    before = set(home.glob("store/datasets/shop/trials/*.json"))
    advance(home)
    assert decision(home).comparisons[-1].rival.startswith("the settings of narm/")
    assert len(set(home.glob("store/datasets/shop/trials/*.json")) - before) == 1


@pytest.mark.parametrize(("sessions", "action"), [(120, "turned away"), (195, "published")])
def test_an_export_that_is_cut_short_is_turned_away(home, sessions, action):
    lines = (home / "events.csv").read_text().splitlines(keepends=True)
    (home / "events.csv").write_text("".join(lines[: 1 + 3 * sessions]))
    advance(home)
    assert decision(home).action == action and ("cut short" in decision(home).reason) == (action != "published")


def test_a_session_from_a_wrong_clock_does_not_keep_later_ones_from_being_new(home):
    write_csv(home / "events.csv", [["ahead", f"00{item}", f"2098-01-01 08:0{item}:00"] for item in (2, 3)], "a")
    advance(home)
    assert served(home).record["until"].startswith("2098")
    add_sessions(home, 4, 3)
    embed(home)
    table = read_table(load_config(home)["shop"].layout.table("sessions"))
    assert new_sessions(table, IDS, registry(home).current()).tolist() == [200, 201, 202]


def test_a_log_that_has_turned_into_noise_is_not_learned_from(first, home):
    write_csv(home / "events.csv", [["customer_id", "sku", "timestamp"]])
    add_sessions(home, 3, 200, shelf=lambda session: IDS)
    advance(home)
    assert "does not beat popularity" in decision(home).reason and version(home) == version(first)

    shutil.rmtree(home / "store/models")  # with nothing else to serve, it is served
    advance(home)
    assert decision(home).action == "published"


def test_popularity_alone_is_published_and_stays_fresh(tmp_path):
    home = make_shop(tmp_path, models=["spop"])
    advance(home)
    add_sessions(home, 4, 40)
    advance(home)
    assert actions(home) == ["published", "published"] and served(home).counts.sum() == 720


def test_a_session_that_goes_on_is_not_new(first, home):
    write_csv(home / "events.csv", [["u199", "002", "2024-03-20 17:20:00"]], "a")
    add_sessions(home, 4, 3)
    embed(home)
    layout = load_config(home)["shop"].layout
    table = read_table(layout.table("sessions"))
    assert len(table["items"][199]) == 4
    assert new_sessions(table, IDS, registry(home).current()).tolist() == [200, 201, 202]


def test_popularity_ranks_are_those_of_the_scored_model():
    random = np.random.default_rng(0)
    sessions = Sessions.of([random.choice(40, random.integers(2, 9), replace=False) for _ in range(700)])
    catalogue = Catalogue.of([str(item) for item in range(40)])
    catalogue.offered[::7] = False
    model = create(SPopSettings(), catalogue, repeats=False)
    model.fit(sessions)
    found = popularity_ranks(sessions, sessions.examples(), catalogue.offered, repeats=False)
    assert found.tolist() == target_ranks(model, sessions.examples(), 40).tolist()


def test_a_rollback_takes_the_present_catalogue_and_holds_until_publishing_is_asked_for(first, home):
    assert "no earlier published version" in windowshop(home, "rollback", ok=False).stderr
    add_sessions(home, 4, 5)
    edit_products(home, lambda rows: rows[1:])
    advance(home)
    second = version(home)
    windowshop(home, "rollback")
    assert version(home) == version(first) != second and "000" not in served(home).recommend(["002"], 100)

    add_sessions(home, 5, 5)
    edit_products(home, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    assert (advance(home), advance(home)) == (1, 0)
    assert version(home) == version(first) and "new" in served(home).recommend(["002"], 100)
    assert actions(home)[-3:] == ["rolled back", "refreshed", "held"]

    windowshop(home, "publish", "--resume")
    assert version(home) == version(first)
    advance(home)
    assert served(home).counts.sum() == 630

    configure(home, plugins={"mine": "gone:Model"})
    assert "no version on disk" in windowshop(home, "rollback", "--to", "../x", ok=False).stderr
    assert "only with the next run" in windowshop(home, "rollback", "--to", second.split("/")[1][:6]).stdout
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


def test_going_back_twice_and_what_a_clean_up_keeps(tmp_path):
    models, folders = Registry(tmp_path), {}
    for name in "a", "b-1", "b-2", "c", "d":
        (folders.setdefault(name, tmp_path / "m" / name)).mkdir(parents=True)
        models.note("refreshed" if name == "b-2" else "turned away" if name == "d" else "published", folders[name], "")
    models.make_current(folders["d"])
    assert models.kept(0) == {folders["c"], folders["d"]}
    assert models.kept(2) == {folders["b-2"], folders["c"], folders["d"]}
    models.note("rolled back", folders["b-2"], "")
    assert models.history().trail == ["m/a", "m/b"] and models.history().pinned
    assert models.kept(0) == {folders["b-2"], folders["d"]}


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
