"""A run that publishes to S3, and a server that has nothing but the bucket."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import servers
from lifetime import advance, edit_products, registry, served
from service import KEY, client_of, eventually, status
from shop import configure, make_shop, windowshop

from windowshop.models import load
from windowshop.models.model_folder import SERVED_FILES, read_description, write_description
from windowshop.pipelines.serving import follower
from windowshop.pipelines.serving.published import Published
from windowshop.pipelines.steps.models.bucket import update_bucket
from windowshop.storage.errors import DataError
from windowshop.storage.remote.model_bucket import ModelBucket
from windowshop.storage.store.layout import Layout
from windowshop.storage.store.registry import Registry

MAIN = "from windowshop.pipelines.cli import main; main()"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = make_shop(tmp_path_factory.mktemp("trained"), models=["sknn"])
    advance(project)
    return project


@pytest.fixture
def url(bucket):
    return f"s3://{bucket.name}/models"


@pytest.fixture
def project(trained, tmp_path, url):
    project = shutil.copytree(trained, tmp_path / "project")
    configure(project, models=["sknn"], publish_to=url)
    update_bucket(registry(project), url)
    return project


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Its function looks at a bucket once, as a server does, and returns what is then served."""
    monkeypatch.setattr(follower, "GRACE_SECONDS", 0)
    monkeypatch.setattr(follower, "POLL_SECONDS", 0)
    layout = Layout(tmp_path / "server", "shop")
    published = Published(layout)

    def look(url, *plugins):
        follower.Copy(Registry(layout.models), f"{url}/shop", plugins).update()
        published.refresh()
        return published

    return look


def objects(bucket):
    return {path.name: path.stat().st_mtime_ns for path in (bucket / "models/shop/files").iterdir()}


def knows(model, user):
    return model.recommend([], user=user) != model.recommend([])


def test_a_refresh_a_rollback_and_forget_reach_the_server(project, bucket, url, server, tmp_path, monkeypatch):
    first = server(url).loaded
    assert first.saved.recommend(["001"], user="u1") == served(project).recommend(["001"], user="u1")
    assert {path.name for path in first.saved.histories.folder.iterdir()} == {*SERVED_FILES}
    before = objects(bucket)

    downloads, download = [], ModelBucket.download
    monkeypatch.setattr(ModelBucket, "download", lambda *given: downloads.append(given) or download(*given))
    edit_products(project, lambda rows: [[*row[:3], "9" if row[0] == "002" else row[3]] for row in rows])
    advance(project)
    assert server(url).loaded.source.version == registry(project).current().name != first.source.version
    assert len(downloads) == 2 and len(objects(bucket).items() & before.items()) == 2 and len(objects(bucket)) == 4

    windowshop(project, "rollback")
    assert server(url).loaded.source.version == first.source.version and objects(bucket).keys() == before.keys()

    assert knows(server(url).loaded.saved, "u1")
    windowshop(project, "forget", "u1")
    assert not knows(server(url).loaded.saved, "u1") and knows(server(url).loaded.saved, "u2")
    histories = (registry(project).current() / "histories.safetensors").read_bytes()
    for folder in bucket, tmp_path / "server":
        files = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
        assert {content for content in files if b'"customers":{' in content} == {histories}
    assert first.saved.recommend(["001"])  # its folder is gone


def test_the_server_keeps_its_model_while_the_bucket_is_faulty(project, bucket, url, server, monkeypatch):
    first = server(url).loaded
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
        assert "Access was refused" in server(url).error
        said = windowshop(project, "forget", "u3", ok=False).output
        assert "the bucket is not" in said and "still have the histories" in said and "a-wrong-secret" not in said
    url = f"file://{bucket}/models"  # rclone would not notice the changes below
    configure(project, models=["sknn"], publish_to=url)
    windowshop(project, "forget", "u1")
    manifest = bucket / "models/shop/current.json"
    whole = manifest.read_text()
    new = bucket / "models/shop/files" / json.loads(whole)["files"]["histories.safetensors"]["checksum"]
    faults = [
        (lambda: manifest.write_text(whole[:40]), "is damaged"),
        (lambda: manifest.write_text(whole.replace(first.source.version, "../../up")), "is damaged"),
        (lambda: manifest.write_text(whole.replace("items.parquet", "../items.parquet")), "not hold a whole model"),
        (manifest.unlink, "has no model"),
        (lambda: (manifest.write_text(whole), new.rename(new.with_name("aside")), drop_copy()), "lacks a file"),
        (lambda: new.write_bytes(b"cut short"), "does not match its checksum"),
        (lambda: manifest.write_text(whole.replace('"size": ', f'"size": {10**18}')), "does not match its checksum"),
    ]

    def drop_copy():
        (first.saved.histories.folder.parents[1] / ".files" / new.name).unlink()

    for damage, message in faults:
        damage()
        published = server(url)
        assert published.loaded is first and message in published.error and knows(first.saved, "u2")
    windowshop(project, "publish")
    published = server(url)
    assert published.error is None and not any(knows(published.loaded.saved, user) for user in ("u1", "u3"))


def test_a_class_that_a_bucket_names_is_imported_only_if_it_was_allowed(project, url, server, tmp_path, monkeypatch):
    (tmp_path / "from_bucket.py").write_text(
        "from windowshop.models.recommenders.baselines.sknn import Sknn\n"
        "from windowshop.models.settings import SknnSettings\n"
        "class Own(Sknn):\n    Settings = SknnSettings\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    live = registry(project).current()
    write_description(live, read_description(live) | {"class": "from_bucket:Own"})
    update_bucket(registry(project), url)
    published = server(url, "other:Class")
    assert published.loaded is None and "--plugin" in published.error and "from_bucket" not in sys.modules
    assert type(server(url, "from_bucket:Own").loaded.saved.recommender) is sys.modules.pop("from_bucket").Own


def test_an_address_with_a_secret_is_refused_without_quoting_it(trained, tmp_path):
    project = shutil.copytree(trained, tmp_path / "project")
    configure(project, publish_to="s3://key:hunter2@bucket/models")
    for command in "gc", "publish":
        said = windowshop(project, command, ok=False).output
        assert "without credentials" in said and "hunter2" not in said
    for urls in ["s3://key:hunter2@bucket/shop"], ["file:///a/shop", "file:///b/shop"], ["file:///a/.."]:
        with pytest.raises(DataError, match="--from") as refusal, follower.following(tmp_path, urls, ()):
            pass
        assert "hunter2" not in str(refusal.value)


def test_serve_follows_a_bucket_and_starts_from_its_copy_while_that_is_away(project, url, tmp_path, monkeypatch):
    (empty := tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("WINDOWSHOP_API_KEY", KEY)
    expected = load(registry(project).folder).recommend(["001"], user="u1")
    for endpoint_is_away in False, True:
        if endpoint_is_away:
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{servers.free_port()}")
        command = [sys.executable, "-c", MAIN, "serve", "--from", f"{url}/shop", "-p", "0", "--workers", "1"]
        with subprocess.Popen(command, cwd=empty, stderr=subprocess.PIPE, text=True) as process:
            try:
                with client_of(re.search(r":(\d+)$", process.stderr.readline())[1]) as client:
                    eventually(
                        lambda away=endpoint_is_away: status(client)["model"] and bool(status(client)["error"]) == away
                    )
                    assert client.post("/recommend", json={"items": ["001"], "user": "u1"}).json()["items"] == expected
            finally:
                process.terminate()
            assert "Traceback" not in process.stderr.read()  # it ends only once the follower has too
