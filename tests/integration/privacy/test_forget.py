"""`forget`, judged by searching every file of the project's store."""

import csv
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file
from shop import IDS, configure, make_shop, run, windowshop, write_csv

from windowshop.models.histories import HISTORIES, customer_key
from windowshop.models.model_folder import is_whole
from windowshop.pipelines import train
from windowshop.pipelines.config.dataset import load_dataset
from windowshop.pipelines.steps import forget as step
from windowshop.pipelines.steps.ingest import ingest
from windowshop.storage.errors import DataError
from windowshop.storage.store.disk import read_table

USER = "7319004417850"
KEYS = {"models": ["sknn"], "events": {"session": "visit"}, "exports": {"placements": ["for-you"], "k": 2}}


def traces(project, *needles):
    """The names of the files that hold one of the `needles`."""
    found = set()
    for path in filter(lambda path: path.is_file(), [*project.glob("store/**/*"), project / "windowshop.forgotten"]):
        content = str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        if path.name == HISTORIES:
            content += str(load_file(path)["customers"].tolist()).encode()
        found |= {path.name for needle in needles if str(needle).encode() in content}
    return found


def key(project):
    return customer_key((project / "store/salts/shop").read_text(), USER)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The customer has a quarter of the sessions, each with an anonymous start, and there are two versions."""
    project = make_shop(tmp_path_factory.mktemp("trained"), **KEYS)
    header, *rows = csv.reader((project / "events.csv").read_text().splitlines())
    for place, row in enumerate(rows):
        is_theirs = place // 3 % 4 == 1
        row.append(f"{'theirs' if is_theirs else 'visit'}-{place // 3}")
        if is_theirs:
            row[0] = ["", USER, f"{USER}.0"][place % 3]
    faulty = [[USER, "001", "2024-03-01", "a", "b"], [USER, "", "2024-03-01", "theirs-1"], ["u0", "001", "soon", "v"]]
    write_csv(project / "events.csv", [[*header, "visit"], *faulty, *rows])
    run(project)
    write_csv(project / "events.csv", [["u0", item, "2024-03-21 10:00", "last"] for item in IDS[:2]], "a")
    run(project)
    return project


@pytest.fixture
def project(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "shop")


def test_no_trace_stays_or_comes_back_and_the_next_model_is_published(project):
    needles = USER, key(project), "theirs-"
    (project / "store/datasets/shop/.events.parquet.1.tmp").write_text(USER)
    names = {
        "events.parquet",
        "timeline.parquet",
        "histories.safetensors",
        "holdout.parquet",
        "rejected.csv",
        "for-you.csv",
    }
    assert traces(project, *needles) >= names
    folders = list(project.glob("store/models/shop/sknn/*/"))

    said = windowshop(project, "forget", f" {USER}.0").output
    assert "events: 150" in said and "rejected rows: 2" in said and USER not in said and "unknown" not in said
    assert traces(project, *needles) == set()
    assert len(folders) == 2 and all(map(is_whole, folders))
    assert len(read_table(project / "store/datasets/shop/sessions.parquet")) == 151
    assert traces(project, "u0") >= {"events.parquet", "for-you.csv"} and "rejected.csv" in traces(project, "soon")

    assert "unknown, or forgotten already" in windowshop(project, "forget", USER).output
    windowshop(project, "gc")
    summary = run(project)
    assert (summary["held"], summary["decision"]["action"], summary["computed"]["models"]) == ([], "published", 1)
    assert [summary["counts"][name] for name in ("events_read", "filtered", "rejected")] == [452, 152, 1]
    assert traces(project, *needles) == set()

    shutil.rmtree(project / "store")
    assert ingest(load_dataset(project, "shop")).metadata.events == 452


@pytest.mark.parametrize("part", ["write_table", "erase", "split_sessions"])
def test_a_repeat_finishes_what_an_interruption_left(project, monkeypatch, part):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(step, part, interrupt)
        windowshop(project, "forget", USER, ok=False)
    assert all(map(is_whole, project.glob("store/models/shop/sknn/*/")))
    windowshop(project, "forget", USER)
    assert traces(project, USER, key(project), "theirs-") == set()


def test_the_models_are_cleaned_after_the_data_sets_folder_and_salt_were_deleted(project):
    theirs = key(project)
    shutil.rmtree(project / "store/datasets/shop")
    shutil.rmtree(project / "store/salts")
    assert "histories in model folders: 2" in windowshop(project, "forget", USER).output
    assert traces(project, theirs) == set()


def test_an_unknown_id_is_remembered_and_found_in_any_rejected_row(tmp_path):
    project = make_shop(tmp_path, max_rejected=0)
    assert "IDs at places 1, 2 are unknown" in windowshop(project, "forget", "Smith, Ann", "ann@example.com").output
    rows = [
        ["Smith, Ann", "001", "2024-03-01"],
        ["1", "2", "3", "Smith, Ann", "5"],
        ['{"user":"ann@example.com"}'],
        ["x" * 190, "ann@example.com", "3", "4"],
        ["joann@example.com", "2", "3", "4"],
    ]
    write_csv(project / "events.csv", rows, "a")
    with pytest.raises(DataError, match="max_rejected"):
        ingest(load_dataset(project, "shop"))
    rejected = (project / "store/datasets/shop/rejected.csv").read_text(encoding="utf-8-sig")
    assert [row["value"] for row in csv.DictReader(rejected.splitlines())] == ["", "joann@example.com,2,3,4"]
    configure(project)
    report = ingest(load_dataset(project, "shop")).metadata
    assert (report.events, report.filtered, sum(report.rejected.values())) == (600, 3, 2)

    (project / "windowshop.forgotten").write_text("{")
    assert "Restore it from a backup" in windowshop(project, "check", ok=False).stderr


def test_a_visit_number_that_others_share_takes_no_anonymous_rows_along(tmp_path):
    project = make_shop(tmp_path, events={"session": "visit"})
    rows = [[user, "001", "2024-03-01", visit] for user, visit in ["a1", "b1", ("", "1"), "a2", ("", "2")]]
    write_csv(project / "events.csv", [["customer_id", "sku", "timestamp", "visit"], *rows])
    windowshop(project, "forget", "a")
    ingest(load_dataset(project, "shop"))
    assert read_table(project / "store/datasets/shop/events.parquet")["user"].to_pylist() == ["b", None]


def test_another_source_is_cleaned_and_one_data_set_can_be_named(tmp_path):
    views = f"1;{USER};1;1;2016-05-09\n1;NA;2;2;2016-05-09\n2;5;1;1;2016-05-09\n3;{USER};1;1;never\n"
    (tmp_path / "train-item-views.csv").write_text("sessionId;userId;itemId;timeframe;eventdate\n" + views)
    table = 'source = "diginetica"\npath = "."\nmax_rejected = 1\n'
    (tmp_path / "windowshop.toml").write_text(f"[datasets.one]\n{table}[datasets.other]\n{table}")
    windowshop(tmp_path, "forget", USER, "--dataset", "one")
    report = ingest(load_dataset(tmp_path, "one")).metadata
    assert (report.events, report.filtered, report.rejected, traces(tmp_path, USER)) == (1, 3, {}, set())
    assert ingest(load_dataset(tmp_path, "other")).metadata.events == 3


def test_no_copy_of_a_database_is_kept_once_it_holds_a_forgotten_customer(tmp_path):
    project = make_shop(tmp_path)
    with closing(sqlite3.connect(project / "shop.db")) as database:
        pd.read_csv(project / "events.csv", dtype=str).replace("u7", USER).to_sql("log", database)
    config = project / "windowshop.toml"
    remote = 'database = "sqlite:///shop.db"\nquery = "select * from log"'
    config.write_text(config.read_text().replace('path = "events.csv"', remote))
    data = load_dataset(project, "shop")
    ingest(data)
    assert "events.jsonl" in traces(project, USER)
    windowshop(project, "forget", USER)
    assert traces(project, USER) == set()
    assert [ingest(data).metadata.filtered for _ in range(2)] == [3, 3] and traces(project, USER) == set()


@pytest.mark.filterwarnings("ignore:The data is too thin")
def test_the_table_that_train_keeps_is_cleaned_now_and_later(tmp_path):
    events = pd.read_csv(make_shop(tmp_path / "files") / "events.csv", dtype={"sku": str})
    events["customer_id"] = events["customer_id"].str[1:].astype(float).replace(7, int(USER))
    project, frame = tmp_path / "project", tmp_path / "project/store/frames/events.parquet"
    train(events, project=project, features="none", models=["spop"])
    windowshop(project, "forget", USER)
    assert len(pq.read_table(frame)) == 597 and traces(project, USER) == set()
    train(events, project=project, features="none", models=["spop"])
    assert len(pq.read_table(frame)) == 597 and traces(project, USER) == set()
