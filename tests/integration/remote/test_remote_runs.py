"""A shop whose events are in PostgreSQL and whose catalogue is in a bucket."""

import shutil
import time

import dagster as dg
import servers
import tomlkit
from shop import make_shop, run, windowshop

from windowshop.pipelines.orchestration import pacing
from windowshop.pipelines.orchestration.build import build_definitions
from windowshop.pipelines.orchestration.instance import instance_folder
from windowshop.storage.remote.copies import LocalCopy


def tick(project):
    """The sensor's reason for skipping, or None if it asks for a run."""
    repository = build_definitions(project).get_repository_def()
    with dg.DagsterInstance.from_config(str(instance_folder(project))) as instance:
        context = dg.build_sensor_context(instance, repository_def=repository)
        return repository.get_sensor_def("watch_shop").evaluate_tick(context).skip_message


def test_from_init_to_the_sensor(tmp_path, sql, postgres, bucket, monkeypatch):
    files, project = make_shop(tmp_path / "files"), tmp_path / "project"
    shutil.copy(files / "products.csv", bucket)
    sql("create table log (customer_id text, sku text, timestamp timestamp)")
    with sql("select").copy("copy log from stdin (format csv, header)") as copy:
        copy.write((files / "events.csv").read_text())
    catalogue = f"s3://{bucket.name}/products.csv"
    shown = windowshop(project, "init", "--database", postgres, "--query", "table log", "--items", catalogue).output
    config = tomlkit.parse((project / "windowshop.toml").read_text())
    shop = config["datasets"]["shop"]
    assert (shop["events"]["database"], shop["events"]["item"], shop["items"]["path"]) == (postgres, "sku", catalogue)
    shop["events"]["database"] = "env:SHOP_DB"
    shop.update(features="none", models=["spop"], settle_seconds=0)
    (project / "windowshop.toml").write_text(tomlkit.dumps(config))

    assert run(project)["counts"]["events_read"] == 600
    events = project / "store/datasets/shop/events.parquet"
    written = events.stat().st_mtime_ns
    sql("update log set sku = sku where sku < '010'")  # moves those rows to the table's end
    looks, listing = [], LocalCopy._listing
    monkeypatch.setattr(LocalCopy, "_listing", lambda copy, spool: looks.append(copy.name) or listing(copy, spool))
    assert not any(run(project)["computed"].values())
    assert events.stat().st_mtime_ns == written and looks == ["events", "items"]

    monkeypatch.setattr(pacing, "PAUSE_FACTOR", 0)
    assert "No source file has changed" in tick(project)
    (bucket / "products.csv").write_text((files / "products.csv").read_text().replace("red", "tan"))
    assert tick(project) is None
    shutil.copy(files / "products.csv", bucket)
    assert "No source file has changed" in tick(project)
    sql("update log set sku = '001' where customer_id = 'u5'")
    assert tick(project) is None

    monkeypatch.setattr(pacing, "PAUSE_FACTOR", 1e6)
    monkeypatch.setenv("SHOP_DB", postgres.replace("owner:", "owner:x"))
    assert "refused the login" in tick(project)
    assert "To spare the database" in tick(project)
    now = time.time()
    with monkeypatch.context() as later:
        later.setattr(pacing.time, "time", lambda: now + 1e8)
        assert "refused the login" in tick(project)

    monkeypatch.setenv("SHOP_DB", postgres)
    shop["events"]["query"] = "select sku, timestamp, (customer_id || '-private')::int from log"
    (project / "windowshop.toml").write_text(tomlkit.dumps(config))
    shown += windowshop(project, "run", ok=False).output
    assert "failed while its rows were read" in shown
    stored = b"".join(path.read_bytes() for path in (project / "store").rglob("*") if path.is_file())
    for secret in servers.PASSWORD, servers.S3_SECRET, servers.S3_KEY, "-private":
        assert secret.encode() not in shown.encode() + stored

    shop["items"]["path"] = str(files / "products.csv")
    (project / "windowshop.toml").write_text(tomlkit.dumps(config))
    windowshop(project, "gc")
    assert {path.stem for path in (project / "store/datasets/shop/fetched").iterdir()} == {"events"}
