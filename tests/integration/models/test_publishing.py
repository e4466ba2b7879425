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
    project = make_shop(tmp_path_factory.mktemp("first"), models=["sknn"])
    advance(project)
    return project


@pytest.fixture
def project(first, tmp_path):
    return shutil.copytree(first, tmp_path / "shop")


def actions(project):
    return [entry.action for entry in registry(project).history().entries]


def version(project):
    return version_of(registry(project).current())


def test_a_worse_model_is_turned_away_and_the_published_one_keeps_following_the_catalogue(first, project):
    configure(project, models=["spop"])
    edit_products(project, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    result = windowshop(project, "run", "--strict", ok=False)
    output = result.stdout
    assert f"was turned away. It is worse than {version(first)}" in output and "Still serving sknn" in output
    assert result.exit_code == 3 and "`windowshop publish` accepts it" in output
    assert "too thin" in output and "With 20 test sessions" in output
    assert version(project) == version(first) and "new" in served(project).recommend(["002"], 100)
    figures = decision(project).comparisons[0]
    assert figures.on == "trusted" and figures.high < 0

    edit_products(project, lambda rows: rows[:-1])
    assert advance(project) == 0 and "new" not in served(project).recommend(["002"], 100)
    assert actions(project) == ["published", "refreshed", "turned away"]
    windowshop(project, "publish")
    assert served(project).name == "spop"
    windowshop(project, "run", "--strict")


def test_a_change_that_is_taken_back_leaves_nothing_to_publish(first, project):
    for model in "spop", "sknn":
        configure(project, models=[model])
        advance(project)
    assert actions(project) == ["published", "turned away", "published"]
    assert windowshop(project, "publish").stdout == f"{version(first)} is published already.\n"


def test_the_gates_figures_are_those_of_the_served_models_on_sessions_that_neither_was_trained_on(project, monkeypatch):
    fitted, fit = [], Sknn.fit
    monkeypatch.setattr(Sknn, "fit", lambda self, sessions, *a, **k: fitted.append(sessions) or fit(self, sessions))
    live, trusted = served(project), read_table(registry(project).current() / "holdout.parquet")["items"].to_pylist()
    add_sessions(project, 4, 100)
    advance(project)
    held = read_table(registry(project).current() / "holdout.parquet")["items"].to_pylist()
    assert len(fitted) == 2 and len(fitted[-1]) == 300 - len(held) and held[: len(trusted)] == trusted

    def ndcg(model, sessions):
        lists = [(model.recommend(items[:place]), items[place]) for items in sessions for place in (1, 2)]
        return np.mean([1 / np.log2(found.index(target) + 2) if target in found else 0 for found, target in lists])

    old, new = decision(project).comparisons
    assert (old.on, old.sessions, new.on, new.sessions) == ("trusted", len(trusted), "new", len(held) - len(trusted))
    assert (old.ours, old.theirs) == pytest.approx((ndcg(served(project), trusted), ndcg(live, trusted)))
    assert new.theirs == pytest.approx(ndcg(live, held[len(trusted) :])) and decision(project).action == "published"


def test_a_model_that_trains_on_from_its_trial_has_never_seen_a_held_out_session(tmp_path, monkeypatch):
    seen, fit = [], Blend.fit
    monkeypatch.setattr(
        Blend, "fit", lambda self, sessions, *a, **k: seen.append(sessions) or fit(self, sessions, *a, **k)
    )
    advance(project := make_shop(tmp_path, models=["blend"], settings={"blend": {"max_epochs": 1, "width": 8}}))
    times = read_table(registry(project).current() / "holdout.parquet")["time"].to_numpy()
    assert times.min() > np.datetime64("2024-03-15") and list(map(len, seen)) == [140]


@pytest.mark.parametrize(("sessions", "action"), [(120, "turned away"), (195, "published")])
def test_an_export_that_is_cut_short_is_turned_away(project, sessions, action):
    lines = (project / "events.csv").read_text().splitlines(keepends=True)
    (project / "events.csv").write_text("".join(lines[: 1 + 3 * sessions]))
    advance(project)
    assert decision(project).action == action and ("cut short" in decision(project).reason) == (action != "published")


@pytest.mark.parametrize("corrected", [False, True])
def test_a_day_from_a_wrong_clock_does_not_keep_later_sessions_from_being_new(project, corrected):
    replace_in(project / "events.csv", "2024-03-20", "2062-03-20")
    advance(project)
    assert served(project).record["until"].startswith("2062")
    if corrected:
        replace_in(project / "events.csv", "2062-03-20", "2024-03-20")
    add_sessions(project, 4, 60)
    advance(project)
    assert decision(project).action == "published" and decision(project).comparisons[-1].on == "new"


def test_a_log_that_has_turned_into_noise_is_not_learned_from(first, project):
    header, *rows = (line.split(",") for line in (project / "events.csv").read_text().splitlines())
    items = np.random.default_rng(0).permutation([item for _, item, _ in rows])
    write_csv(
        project / "events.csv",
        [header, *([user, item, time] for (user, _, time), item in zip(rows, items, strict=True))],
    )
    advance(project)
    assert "other items or times" in decision(project).reason and version(project) == version(first)

    shutil.rmtree(project / "store/models")  # with nothing else to serve, it is served
    advance(project)
    assert decision(project).action == "published"


def test_popularity_alone_is_published_and_stays_fresh(tmp_path):
    project = make_shop(tmp_path, models=["spop"])
    advance(project)
    add_sessions(project, 4, 40)
    advance(project)
    assert actions(project) == ["published", "published"] and served(project).counts.sum() == 720


def test_a_rollback_restores_the_model_and_its_catalogue_and_holds_until_publishing_is_asked_for(first, project):
    assert "no earlier published version" in windowshop(project, "rollback", ok=False).stderr
    add_sessions(project, 4, 5)
    edit_products(project, lambda rows: rows[1:])
    advance(project)
    second = version(project)
    assert "000" not in served(project).recommend(["002"], 100)
    windowshop(project, "rollback")
    for _ in "before a run", "and after one on the same files":
        assert served(project).recommend(["002"], 100) == served(first).recommend(["002"], 100)
        assert version(project) == version(first) != second and advance(project) == 0

    add_sessions(project, 5, 5)
    edit_products(project, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    assert (advance(project), advance(project)) == (1, 0)
    assert version(project) == version(first) and "new" in served(project).recommend(["002"], 100)
    assert actions(project)[-4:] == ["rolled back", "catalogue held", "refreshed", "held"]
    windowshop(project, "publish", "--resume")
    assert version(project) == version(first)
    advance(project)
    assert served(project).counts.sum() == 630

    configure(project, plugins={"mine": "gone:Model"})
    assert "no version on disk" in windowshop(project, "rollback", "--to", "../x", ok=False).stderr
    windowshop(project, "rollback", "--to", second.split("/")[1][:6])
    assert version(project) == second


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


def test_a_run_that_stops_before_any_rename_ends_as_an_undisturbed_one(project, tmp_path, monkeypatch):
    add_sessions(project, 4, 40)
    edit_products(project, lambda rows: [*rows, ["new", "odd boot", "boot", 9]])
    stops = []

    def copying(rename):
        def renamed(source, target):
            if any(word in str(target) for word in ("models/", "snapshot")):
                stops.append(shutil.copytree(project, tmp_path / str(len(stops))))  # what a SIGKILL here would leave
            return rename(source, target)

        return renamed

    with monkeypatch.context() as patch:
        for name in "replace", "rename":
            patch.setattr(os, name, copying(getattr(os, name)))
        advance(project)

    def state(place):
        entries = [vars(entry) | {"time": None} for entry in registry(place).history().entries]
        folders = sorted(path.name for path in registry(place).folder.glob("*/*") if path.is_dir())
        return entries, folders, served(place).recommend(["002"], 100)

    assert len(stops) > 6 and actions(project) == ["published", "refreshed", "published"]
    for stop in stops:
        last = [entry for entry in registry(stop).history().entries if entry.served][-1]
        assert registry(stop).current() == registry(stop).folder / last.folder and served(stop).recommend(["002"])
        advance(stop)
        assert state(stop) == state(project)


@pytest.mark.parametrize("file", ["current.json", "sknn/current.json", "sknn/*/model.json"])
def test_a_newer_format_is_refused_and_not_written_over(project, file):
    [path] = registry(project).folder.glob(file)
    path.write_text(newer := json.dumps(json.loads(path.read_text()) | {"windowshop_format": 99}))
    edit_products(project, lambda rows: rows[1:])
    with pytest.raises((DataError, ModelError), match="newer Windowshop"):
        advance(project)
    assert path.read_text() == newer
