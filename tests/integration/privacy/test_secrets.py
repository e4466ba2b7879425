"""Passwords and tokens reach their server, and nothing that is shown or stored."""

import base64
import io
import json
import sqlite3
import stat
from contextlib import closing

import loopback
import pyarrow.parquet as pq
import pytest
import standins
from shop import IDS, configure, make_shop, windowshop, write_csv

from windowshop.storage.images.crawl import crawl
from windowshop.storage.images.settings import CrawlSettings
from windowshop.storage.images.store import ImageStore
from windowshop.storage.net.private_urls import FILE_NAME
from windowshop.storage.redaction import url_alias

PASSWORD = "pw-SECRET"
QUERY = "token=tk-SECRET"
LOGIN = "Basic " + base64.b64encode(f"ann:{PASSWORD}".encode()).decode()


def photo(number):
    standins.photo(number).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


def with_login(url):
    return url.replace("//", f"//ann:{PASSWORD}@")


def content_of(path):
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        content += str(pq.read_table(path).to_pydict()).encode()
    if content.startswith(b"SQLite"):
        with closing(sqlite3.connect(path)) as database:
            content += "".join(database.iterdump()).encode()
    return content


def files_with(project, *words):
    files = [path for path in project.rglob("*") if path.is_file()]
    return {path.name for path in files if any(word.encode() in content_of(path) for word in words)}


@pytest.mark.parametrize("given_in", ["cells", "template"])
def test_photo_urls(tmp_path, weights, given_in):
    project = make_shop(tmp_path)
    faults = {
        "001": [loopback.Reply(403)] * 9,
        "002": [loopback.Drop()] * 9,
        "003": [loopback.redirect(f"/004?{QUERY}")] * 9,
        "005": [loopback.redirect(f"ftp://ann:{PASSWORD}@127.0.0.1/a?{QUERY}")] * 9,
        "006": [loopback.Reply(302, {"Bad Header": f"/a?{QUERY}"})] * 9,
    }
    with loopback.serve({item: photo(int(item)) for item in IDS[:10]}, faults) as server:
        template = with_login(server.url("{sku}?" + QUERY))
        keys = {
            "features": {"preset": "none", "image": str(weights / "googlenet")},
            "models": ["blend"],
            "crawl": {"allow_hosts": [server.host], "retries": 0},
        }
        output = ""
        if given_in == "cells":
            rows = [[item, f"item {item}", "a", 5, template.format(sku=item)] for item in IDS]
            rejected = ["", "no ID", "a", 5, template.format(sku="x")]
            write_csv(project / "products.csv", [["sku", "title", "type", "price", "image"], *rows, rejected])
            files = "--events", project / "events.csv", "--items", project / "products.csv"
            output += windowshop(project, "init", "--name", "other", *files).output
        configure(project, items={"image": "image" if given_in == "cells" else template}, **keys)
        output += windowshop(project, "check").output + windowshop(project, "run").output
    assert "6 of 24 photos arrived" in output
    assert "SECRET" not in output and "?***" in output
    assert all(QUERY in sent.target and sent.headers["Authorization"] == LOGIN for sent in server.requests)
    assert files_with(project, "SECRET") == {FILE_NAME, "products.csv" if given_in == "cells" else "windowshop.toml"}
    assert stat.S_IMODE((project / "store/datasets/shop" / FILE_NAME).stat().st_mode) == 0o600


def test_download_urls(tmp_path):
    with loopback.serve({}) as other, loopback.serve({}) as server:
        server.faults = {
            "cut.dat": [loopback.redirect("/moved"), loopback.Reply(403)],
            "moved": [loopback.redirect(other.url(f"elsewhere?{QUERY}"))],
            "odd.dat": [loopback.redirect(f"gopher://ann:{PASSWORD}@127.0.0.1/?{QUERY}")],
        }
        sources = {
            "cut": ["--yoochoose", with_login(server.url(f"cut.dat?{QUERY}"))],
            "odd": ["--diginetica", with_login(server.url(f"odd.dat?{QUERY}"))],
            "mirror": ["--amazon", "Toys", "--base-url", with_login(server.url(f"mirror?{QUERY}"))],
        }
        output = "".join(windowshop(tmp_path, "init", "--name", name, *given).output for name, given in sources.items())
        output += windowshop(tmp_path, "run", ok=False).output + windowshop(tmp_path, "check", ok=False).output
    assert "SECRET" not in output and "cut.dat?***: HTTP 403" in output
    assert all(sent.headers["Authorization"] == LOGIN for sent in server.requests)
    assert any(sent.target.endswith(f"Toys_5.json.gz?{QUERY}") for sent in server.requests)
    assert [sent.headers.get("Authorization") for sent in other.requests] == [None]
    assert files_with(tmp_path, "Cannot download")  # Dagster's history is among the files searched
    assert files_with(tmp_path, "SECRET") == {"windowshop.toml"}
    assert stat.S_IMODE((tmp_path / "windowshop.toml").stat().st_mode) == 0o600


def test_a_stopped_run_leaves_no_user_in_the_history(tmp_path):
    project = make_shop(tmp_path)
    write_csv(project / "events.csv", [["ann-PRIVATE", "001", "2024-03-01", "surplus"]] * 100, "a")
    output = windowshop(project, "run", ok=False).output
    assert "row 602 of events.csv" in output and "PRIVATE" not in output
    assert files_with(project, "PRIVATE") == {"events.csv", "rejected.csv"}


def test_queries_tell_photos_apart_and_a_ledger_of_whole_urls_is_still_known(tmp_path):
    def hashes(urls):
        settings = CrawlSettings(allow_hosts=[server.host], recheck_seconds=0)
        return crawl(urls, store=ImageStore(tmp_path), image_folder=None, settings=settings).table["content_hash"]

    with loopback.serve({}, lambda _, earlier: loopback.Reply(200, {}, photo(earlier))) as server:
        urls = [server.url(f"photo?id={number}&{QUERY}") for number in (1, 2)]
        first = hashes(urls)
        ledger = tmp_path / "ledger-v1.jsonl"
        entries = {key: rest for key, *rest in map(json.loads, ledger.read_text().strip().splitlines())}
        ledger.write_text("".join("\n" + json.dumps([url, *entries[url_alias(url)]]) for url in urls))
        assert hashes(urls) == first and len(set(first.to_pylist())) == 2
        assert hashes([url_alias(server.url("photo?id=3"))]).null_count == 1
    assert len(server.requests) == 2 and not files_with(tmp_path, "SECRET")
