"""Placements, customers, rules and exports, through the commands and the service of one trained shop."""

import csv
import logging
import shutil
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from service import as_json, eventually, serving
from shop import IDS, configure, make_shop, run, windowshop, write_csv

from windowshop.models import load
from windowshop.models.rules import Rules
from windowshop.pipelines.steps import exports

REGULAR = "regular-17"
ODD_USERS = ["007", "-Nx3_b", "+4917", 'a,"b"', "Zoë", "=1+1", "x;@SUM(A1)"]
KEYS = {"models": ["sknn"], "exports": {"placements": ["similar", "for_you"], "k": 2}}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The regular customer has chosen 020 and 021 every day."""
    project = make_shop(tmp_path_factory.mktemp("shop"), **KEYS)
    rows = [[REGULAR, item, f"2024-03-{day:02} 07:00"] for day in range(1, 6) for item in ("020", "021")]
    write_csv(project / "events.csv", rows + [[user, "002", "2024-03-02 07:00"] for user in ODD_USERS], "a")
    run(project)
    return project


@pytest.fixture(scope="module")
def model(project):
    return load(project / "store/models/shop")


def printed(project, line):
    return windowshop(project, *line.split()).stdout.split()


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("placement", ["next", "similar", "together", "trending"])
def test_the_command_gives_what_python_gives(project, model, placement):
    expected = model.recommend(["007"], 5, user=REGULAR, placement=placement)
    assert printed(project, f"recommend -k 5 --placement {placement} --user {REGULAR} 007") == expected != []


def test_a_customer_without_a_session_gets_their_own(project):
    assert set(printed(project, f"recommend -k 2 --user {REGULAR}")) == {"020", "021"}
    assert printed(project, "recommend --user nobody") == printed(project, "recommend --placement trending")


def test_rules_on_the_command_line(project):
    found = printed(project, "recommend --pin 023 --pin 013=3 --block category=boot --block 008 --cap category=2 007")
    assert (found[0], found[2]) == ("023", "013") and not {"008", *IDS[:6]} & {*found}
    assert max(Counter(int(item) // 6 for item in found).values()) == 2
    assert printed(project, "recommend -k 1 --boost id=014=100 007") == ["014"]
    said = windowshop(project, "recommend", "--category", "boot", "--category", "hat", "--pin", "gone").stderr
    assert said == "Skipped unknown IDs: gone\nSkipped unknown categories: hat\n"
    for option, value, words in (
        ("--boost", "014", "ITEMS=FACTOR"),
        ("--cap", "category=0", "max"),
        ("--placement", "x", "next"),
    ):
        assert words in windowshop(project, "recommend", option, value, ok=False).stderr


def test_rerank_drops_nothing(project):
    assert printed(project, "rerank gone 002 008 --session 007") == ["008", "002", "gone"]
    assert printed(project, f"rerank 002 020 --user {REGULAR}") == ["020", "002"]


def test_a_file_of_sessions_may_have_users_types_times_and_no_items(project, model, tmp_path):
    columns = {"session_id": ["a", "b"], "item_id": [None, "007"], "user_id": [REGULAR, None]}
    pq.write_table(pa.table(columns | {"event_type": [None, "cart"], "time": [None, "2024-04-01"]}), tmp_path / "in")
    windowshop(project, "recommend", "-k", 2, "--sessions", tmp_path / "in", "--out", tmp_path / "out")
    event = {"id": "007", "type": "cart", "time": "2024-04-01"}
    expected = model.recommend([], 2, user=REGULAR) + model.recommend([event], 2)
    assert pq.read_table(tmp_path / "out")["item_id"].to_pylist() == expected


def test_an_export_has_a_list_for_every_product_in_either_format(project, model, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "ROWS_PER_CHUNK", 15)
    for name in "a.csv", "a.parquet":
        windowshop(project, "export", "--placement", "similar", "-k", 3, "--why", "--out", tmp_path / name)
    lists = {item: model.recommend([item], 3, placement="similar", explain=True) for item in IDS}
    expected = [(item, other) for item, found in lists.items() for other in found]
    for rows in read_csv(tmp_path / "a.csv"), pq.read_table(tmp_path / "a.parquet").to_pylist():
        assert [(row["product_id"], row["item_id"]) for row in rows] == expected
    texts = [" ".join(one.text for one in reasons) for found in lists.values() for reasons in found.reasons]
    assert [row["reasons"] for row in read_csv(tmp_path / "a.csv")] == texts

    windowshop(project, "export", "--placement", "trending", "--category", "scarf", "--out", tmp_path / "b.csv")
    rows = read_csv(tmp_path / "b.csv")
    assert list(rows[0]) == ["rank", "item_id", "score"] and {row["item_id"] for row in rows} == set(IDS[6:12])
    assert ".csv or .parquet" in windowshop(project, "export", "--out", tmp_path / "c.xlsx", ok=False).stderr


def test_an_export_for_customers_changes_only_ids_that_a_spreadsheet_would_run(project, tmp_path):
    said = windowshop(project, "export", "--customers", "-k", 1, "--out", tmp_path / "a.csv").stderr
    windowshop(project, "export", "--placement", "For You", "-k", 1, "--out", tmp_path / "a.parquet")
    users = {REGULAR, *ODD_USERS, *(f"u{number}" for number in range(200))}
    assert set(pq.read_table(tmp_path / "a.parquet")["user_id"].to_pylist()) == users
    written = {row["user_id"] for row in read_csv(tmp_path / "a.csv")}
    assert written ^ users == {"=1+1", "'=1+1", "x;@SUM(A1)", "x;'@SUM(A1)"} and "formula (2)" in said


def test_a_run_writes_the_configured_exports_once_and_under_the_configured_rules(project, tmp_path):
    project = shutil.copytree(project, tmp_path / "shop")
    folder = project / "store/datasets/shop/exports"
    run(project)
    written = {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}
    run(project)
    assert {path.name: path.stat().st_mtime_ns for path in folder.iterdir()} == written
    assert written.keys() == {"similar.csv", "for-you.csv"} and len(read_csv(folder / "similar.csv")) == 48

    exported = {"placements": ["trending"], "format": "parquet"}
    configure(project, models=["sknn"], exports=exported, rules={"pins": [{"id": "023"}]})
    assert run(project)["computed"]["models"] == 0
    assert [path.name for path in folder.iterdir()] == ["trending.parquet"]
    assert pq.read_table(folder / "trending.parquet")["item_id"][0].as_py() == "023"
    assert printed(project, "recommend -k 1 007") == ["023"]


def test_the_service_takes_events_users_placements_and_rules(project, model):
    rules = {"pins": [{"id": "023", "position": 2}], "blocks": [{"categories": ["hat", "boot"]}]}
    sessions = [
        {"items": ["007", {"id": "013", "type": "cart", "time": "2024-04-01T10:00:00Z"}], "user": REGULAR},
        {"user": REGULAR},
        {"items": ["007"], "placement": "similar"},
        {"placement": "trending"},
        {"items": [{"id": "007", "time": "0001-01-01"}, {"id": "008", "time": "9999-12-31T23:59-12:00"}], "user": ""},
    ]
    expected = [as_json(model.recommend(one, 4, rules=Rules(**rules))) for one in sessions]
    assert expected[0]["unknown_categories"] == ["hat"]
    with serving(project) as client:
        for session, wanted in zip(sessions, expected, strict=True):
            answer = client.post("/recommend", json=session | {"k": 4, "rules": rules}).json()
            assert {key: answer[key] for key in wanted} == wanted
        batch = {"sessions": sessions, "k": 4, "rules": rules}
        assert client.post("/recommend/batch", json=batch).json()["sessions"] == expected
        answer = client.post("/rerank", json={"page": ["gone", "002", "020"], "user": REGULAR}).json()
        assert (answer["items"], answer["scores"][-1], answer["unknown"]) == (["020", "002", "gone"], None, ["gone"])


def test_a_running_service_loses_a_forgotten_customer_and_names_them_nowhere(project, tmp_path, caplog):
    project = shutil.copytree(project, tmp_path / "shop")
    caplog.set_level(logging.DEBUG, "windowshop")
    with serving(project) as client:

        def ask(user):
            return client.post("/recommend", json={"user": user}).json()["items"]

        assert ask(REGULAR) != ask("nobody")
        windowshop(project, "forget", REGULAR)
        eventually(lambda: ask(REGULAR) == ask("nobody"))
        refusals = [client.post("/recommend", json=body) for body in ({"user": [REGULAR]}, {"user": REGULAR, "k": 0})]
    assert all(reply.status_code == 422 and REGULAR not in reply.text for reply in refusals)
    windowshop(project, "export", "--customers", "--out", tmp_path / "a.csv")
    assert REGULAR not in caplog.text + (tmp_path / "a.csv").read_text()
