import json
import sqlite3
import sys
import traceback
from contextlib import closing
from datetime import datetime

import pytest
import servers
from pydantic import ValidationError

from windowshop.pipelines.steps.inputs import files_version
from windowshop.storage.errors import DataError
from windowshop.storage.remote import query as queries

LOG = """
create table log (who text, item text, time timestamp);
insert into log values ('u-17', 'a', '2024-03-01 10:00:00'), ('u-17', 'b', '2024-03-01 10:01:00')
"""


def table(query="select * from log"):
    return {"path": "", "database": "env:SHOP_DB", "query": query}


def source(shop, query="select * from log", **keys):
    return shop.source(**table(query), user="who", **keys)


@pytest.fixture
def sqlite(shop, monkeypatch):
    shop.project.mkdir()
    monkeypatch.setenv("SHOP_DB", "sqlite:///shop.db")
    with closing(sqlite3.connect(shop.project / "shop.db", isolation_level=None)) as connection:
        yield connection.executescript


@pytest.fixture(params=["sql", "sqlite"])
def either(request):
    run = request.getfixturevalue(request.param)
    run(LOG)
    return run


@pytest.mark.parametrize("further", ["", ", array[1] as numbers"], ids=["parquet", "json"])
def test_postgres_types_survive(shop, sql, monkeypatch, further):
    monkeypatch.setattr(queries, "BATCH_ROWS", 1)
    monkeypatch.setenv("PGOPTIONS", "-c DateStyle=German -c TimeZone=Asia/Kolkata")
    who = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    sql(f"""create table log (who uuid, item text, code numeric(30), time timestamptz, wall timestamp, price numeric);
        insert into log values
            ('{who}', '007', 12345678901234567890123, '2024-03-01 10:00+02', '2024-03-01 10:00', null),
            ('{who}', '0070', 5, '2024-03-01 11:00:00.5+00', '2024-03-01 11:00', 1.234)""")
    query = f"select *, 'infinity'::date as until {further} from log"
    source(shop, query, price="price", timezone="Europe/Berlin").ingest(shop.layout)
    assert shop.events("user", "item_id", "price") == [(who, "007", None), (who, "0070", 1.234)]
    times = [time.replace(tzinfo=None) for time in shop.events("time")]
    assert times == [datetime(2024, 3, 1, 8), datetime(2024, 3, 1, 11, 0, 0, 500_000)]
    source(shop, query, item="code", time="wall", timezone="Europe/Berlin").ingest(shop.layout)
    assert shop.events("item_id") == ["12345678901234567890123", "5"]
    assert [time.hour for time in shop.events("time")] == [9, 10]


def test_json_and_arrays_are_read_as_in_a_json_file(shop, sql):
    sql("""create table log (who text, time date, properties json, tags text[]);
        insert into log values ('u', '2024-03-01', '{\n"sku": "007"\n}', '{red,wool}')""")
    source(shop, item="properties.sku", text="tags").ingest(shop.layout)
    assert shop.products("item_id", "text") == [("007", "red, wool")]


def test_sqlite_may_mix_types_in_a_column(shop, sqlite, monkeypatch):
    monkeypatch.setattr(queries, "BATCH_ROWS", 1)
    sqlite("""create table log (who, item, time, price);
        insert into log values (1, 7, '2024-03-01 10:00', null), ('é', '007x', '2024-03-01 10:01', 1.234),
            (2.0, x'6162', 1709287320, '5.50')""")
    source(shop, price="price").ingest(shop.layout)
    assert shop.events("user", "item_id", "price") == [("1", "7", None), ("é", "007x", 1.234), ("2", "ab", 5.5)]


def test_the_query_stays_as_typed(shop, either):
    query = "select who, item || ' 5%s :x %(y)s' as item, time from log where item like 'a%' -- only a\n;"
    source(shop, query).ingest(shop.layout)
    assert shop.events("item_id") == ["a 5%s :x %(y)s"]


def test_an_update_is_a_change_and_another_order_is_none(shop, either):
    seen = source(shop).remote_versions(shop.layout)
    assert not shop.layout.folder.exists()
    fetched = files_version(source(shop).fetch(shop.layout))
    either("delete from log where item = 'a'; insert into log values ('u-17', 'a', '2024-03-01 10:00:00')")
    assert source(shop).remote_versions(shop.layout) == seen
    assert files_version(source(shop).fetch(shop.layout)) == fetched
    either("update log set item = 'c' where item = 'b'")
    assert source(shop).remote_versions(shop.layout) != seen
    source(shop).ingest(shop.layout)
    assert sorted(shop.events("item_id")) == ["a", "c"]


def test_a_query_cannot_write(shop, either):
    for query in (
        "delete from log returning *",
        "select * from log; commit; drop table log",
        "with gone as (delete from log returning *) select * from gone",
        "drop table log",
    ):
        with pytest.raises(DataError, match="one SELECT"):
            source(shop, query).fetch(shop.layout)
    assert source(shop).ingest(shop.layout).events == 2


def test_a_function_cannot_write_either(shop, sql):
    sql(f"{LOG}; create sequence counter")
    with pytest.raises(DataError, match="ReadOnlySqlTransaction"):
        source(shop, "select *, nextval('counter') from log").fetch(shop.layout)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("select * from lag", "lag.* tables that exist"),
        ("select * from log where false", "returns no rows"),
        ("select *, item from log", 'several columns named "item"'),
    ],
)
def test_a_faulty_query_is_explained(shop, either, query, words):
    with pytest.raises(DataError, match=words):
        source(shop, query).fetch(shop.layout)


def test_no_message_holds_a_secret_or_a_row(shop, sql, postgres, monkeypatch):
    sql(f"""{LOG}; drop role if exists guest; create role guest login password '{servers.PASSWORD}';
        grant usage on schema public to guest""")
    port = postgres.rpartition(":")[2].partition("/")[0]
    for url, query, words in [
        ("", "table log", "SHOP_DB is not set"),
        (servers.PASSWORD, "table log", "not a database's URL"),
        (postgres.replace("owner:", "owner:x"), "table log", "refused the login"),
        (postgres + "x", "table log", "does not exist on that server"),
        (postgres.replace(f":{port}/", f":{servers.free_port()}/"), "table log", "cannot be reached"),
        (postgres.replace("owner", "guest"), "table log", "permission denied .* granted SELECT"),
        (postgres.replace("postgresql", "postgress"), "table log", "dialect for postgress"),
        (postgres.replace("postgresql", "postgres"), "select who::int from log", "InvalidTextRepresentation"),
        ("sqlite:///missing.db", "table log", "no SQLite file"),
    ]:
        monkeypatch.setenv("SHOP_DB", url)
        with pytest.raises(DataError, match=words) as caught:
            source(shop, query).fetch(shop.layout)
        shown = "".join(traceback.format_exception(caught.value))
        assert servers.PASSWORD not in shown and "u-17" not in shown
    monkeypatch.setenv("SHOP_DB", postgres)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(DataError, match=r"pip install 'psycopg\[binary\]'"):
        source(shop).fetch(shop.layout)
    written = shop.source(**table() | {"database": postgres})
    assert servers.PASSWORD not in repr(written) + json.dumps(written.model_dump(mode="json"))


def test_a_connection_lost_midway_leaves_the_copy_and_the_tables_whole(shop, sql, monkeypatch):
    sql(LOG)
    source(shop).ingest(shop.layout)
    (copy,) = source(shop).fetch(shop.layout)
    before = copy.read_bytes()
    sql("insert into log select * from log")
    column = queries._column

    def cut(*arguments):
        sql("select pg_terminate_backend(pid, 1000) from pg_stat_activity where state = 'idle in transaction'")
        return column(*arguments)

    monkeypatch.setattr(queries, "BATCH_ROWS", 1)
    monkeypatch.setattr(queries, "_column", cut)
    with pytest.raises(DataError, match="run again"):
        source(shop).ingest(shop.layout)
    assert list(copy.parent.iterdir()) == [copy] and copy.read_bytes() == before
    assert shop.events("item_id") == ["a", "b"]


@pytest.mark.parametrize("keys", [{"path": ""}, {"query": "select 1"}, table() | {"path": "a.csv"}, table("")])
def test_a_table_is_in_one_place(shop, keys):
    with pytest.raises(ValidationError, match="either `path`, or `database` and `query`"):
        shop.source(**keys)
