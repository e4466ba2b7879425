import sys

import loopback
import pytest
import servers
from pydantic import ValidationError

from windowshop.pipelines.steps.inputs import files_version
from windowshop.storage.errors import DataError
from windowshop.storage.remote.bucket import is_table_path


def put(bucket, name, *items):
    (bucket / name).parent.mkdir(parents=True, exist_ok=True)
    (bucket / name).write_text("user,item,time\n" + "".join(f"u,{item},2024-03-01 10:00:00\n" for item in items))


def test_a_path_names_the_same_files_in_a_bucket_as_on_disk(shop, bucket):
    names = "a.csv", "b[1].csv", "c.txt", "_SUCCESS", ".part.csv", "day=1/d.csv", "day=1/x/e.csv", "old/f.csv"
    for name in (*names, ".trash/g.csv"):
        put(bucket, f"log/{name}", name)
    for path, count in {"": 5, "/": 5, "/a.csv": 1, "/b[1].csv": 1, "/*.csv": 2, "/*/?.csv": 2, "/**/*.csv": 5}.items():
        found = []
        for start in bucket, f"s3://{bucket.name}":
            shop.ingest(path=f"{start}/log{path}")
            found.append(shop.events("item_id", "source"))
        assert found[0] == found[1] and len(found[0]) == count, path


def test_only_changed_objects_are_fetched_and_looking_fetches_nothing(shop, bucket):
    def source():
        return shop.source(path=f"s3://{bucket.name}/*.csv")

    for name in "abc":
        put(bucket, f"{name}.csv", name)
    seen = source().remote_versions(shop.layout)
    assert not shop.project.exists()
    files = source().fetch(shop.layout)
    whole, first = files_version(files), files_version(files[:1])

    put(bucket, "a.csv", "a")  # the same bytes, uploaded again
    assert source().remote_versions(shop.layout) == seen
    assert files_version(source().fetch(shop.layout)) == whole

    put(bucket, "b.csv", "B")
    (bucket / "c.csv").unlink()
    assert source().remote_versions(shop.layout) != seen
    source().ingest(shop.layout)
    assert shop.events("item_id") == ["a", "B"]
    assert files_version(files[:1]) == first

    files[0].write_text("damaged")
    source().ingest(shop.layout)
    assert shop.events("item_id") == ["a", "B"]


@pytest.mark.parametrize("key", ["../x.csv", "day=1/../../x.csv", "/x.csv", "day=1//x.csv", "day=1/"])
def test_no_key_leads_out_of_the_copy(key):
    assert not is_table_path(key)


@pytest.mark.parametrize(
    ("path", "variables", "words"),
    [
        ("s3://no-such-bucket/*.csv", {}, "no such bucket"),
        ("s3://BUCKET/*.parquet", {}, "No file matches"),
        ("s3://BUCKET/a.csv", {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "access was refused"),
        ("s3://BUCKET/a.csv", {"AWS_SECRET_ACCESS_KEY": ""}, "no credentials .* AWS_SECRET_ACCESS_KEY"),
        ("s4://BUCKET/a.csv", {}, "knows no s4"),
    ],
)
def test_a_fault_names_its_fix_and_leaves_the_tables(shop, bucket, monkeypatch, path, variables, words):
    put(bucket, "a.csv", "a")
    shop.ingest(path=str(bucket))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(DataError, match=words) as caught:
        shop.ingest(path=path.replace("BUCKET", bucket.name))
    assert servers.S3_KEY not in str(caught.value) and "wrong-secret" not in str(caught.value)
    assert shop.events("item_id") == ["a"]


def test_a_missing_driver_is_named(shop, bucket, monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with pytest.raises(DataError, match="pip install s3fs"):
        shop.ingest(path=f"s3://{bucket.name}")


def test_a_cut_transfer_leaves_the_copy_and_the_tables_whole(shop):
    files = {"log.csv": b"user,item,time\nu,a,2024-03-01\n"}
    faults = []
    with loopback.serve(files, lambda *_: faults[0] if faults else None) as server:
        (copy,) = shop.source(path=server.url("log.csv")).fetch(shop.layout)
        shop.ingest(path=server.url("log.csv"))
        before = copy.read_bytes()
        files["log.csv"] += b"u,b,2024-03-02\n"
        faults.append(loopback.Cut())
        with pytest.raises(DataError, match=r"[Rr]un again"):
            shop.ingest(path=server.url("log.csv"))
    assert copy.read_bytes() == before
    assert shop.events("item_id") == ["a"]


def test_relative_photos_of_a_catalogue_in_a_bucket_need_a_local_folder(shop, bucket):
    put(bucket, "log.csv", "a")
    (bucket / "items.csv").write_text("item,photo\na,photos/a.jpg\n")
    items = {"path": f"s3://{bucket.name}/items.csv", "image": "photo"}
    log = str(bucket / "log.csv")
    assert "set `image_folder`" in " ".join(shop.ingest(path=log, items=items).notes)
    local = shop.source(path=log, items=items | {"image_folder": "pictures"})
    assert local.image_folder(shop.layout) == shop.project / "pictures"
    with pytest.raises(ValidationError, match="cannot be a URL"):
        shop.source(items=items | {"image": "s3://photos/{item}.jpg"})
