import gzip
import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import loopback
import pytest
from loopback import Cut, Drop, Endless, Reply, Stall, redirect, throttle

from windowshop.storage.errors import DataError
from windowshop.storage.net.download import download

DATA = gzip.compress(random.Random(0).randbytes(100_000))
OTHER = gzip.compress(random.Random(1).randbytes(90_000))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "downloads" / "a.gz"


def visible_files(path):
    return sorted(file.name for file in path.parent.glob("[!.]*"))


def leave_a_part(server, path):
    server.faults = {"a.gz": [Cut(), Reply(503)]}
    with pytest.raises(DataError, match=r"HTTP 503\. Run again to resume"):
        download(server.url("a.gz"), path, retries=0, backoff=0)
    assert not path.exists()


def test_cut_transfers_resume_where_they_stopped(path):
    with loopback.serve({"a.gz": DATA}, {"a.gz": [Drop(), Cut(), throttle(), Cut(), Cut()]}) as server:
        download(server.url("a.gz"), path, sha256=hashlib.sha256(DATA).hexdigest(), retries=1, backoff=0)
    assert path.read_bytes() == DATA
    half = f"bytes={len(DATA) // 2}-"
    assert [request.headers.get("Range") for request in server.requests[:4]] == [None, None, half, half]
    assert visible_files(path) == ["a.gz"]


def test_a_later_run_resumes(path):
    with loopback.serve({"a.gz": DATA}) as server:
        leave_a_part(server, path)
        assert download(server.url("a.gz"), path).read_bytes() == DATA
    assert server.requests[-1].headers["Range"] == f"bytes={len(DATA) // 2}-"


@pytest.mark.parametrize("change", ["file", "url", "no ranges", "whole part", "wrong part"])
def test_a_part_that_cannot_be_continued_is_replaced(path, change):
    with loopback.serve({"a.gz": DATA, "b.gz": OTHER}, ranges=change != "no ranges") as server:
        leave_a_part(server, path)
        name = "b.gz" if change == "url" else "a.gz"
        if change == "file":
            server.files["a.gz"] = OTHER
        if change == "whole part":
            path.with_name("a.gz.part").write_bytes(DATA)
        if change == "wrong part":
            server.faults["a.gz"].append(Reply(206, {"Content-Range": "bytes 3-5/6"}, b"abc"))
        assert download(server.url(name), path, backoff=0).read_bytes() == server.files[name]


def test_a_server_that_never_gets_further_is_given_up(path):
    with loopback.serve({"a.gz": DATA}, lambda *_: Cut(), ranges=False) as server:
        with pytest.raises(DataError, match="ended after"):
            download(server.url("a.gz"), path, retries=2, backoff=0)
        assert len(server.requests) == 4


def test_a_file_is_fetched_once_however_many_ask(path):
    with loopback.serve({"b c.gz": DATA}, {"é.gz": [redirect("b%20c.gz")]}) as server, ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: download(server.url("é.gz"), path), range(4)))
    assert paths == [path] * 4
    assert server.hits == {"é.gz": 1, "b c.gz": 1}


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        (Reply(404), {}, "HTTP 404. Check the address"),
        (throttle(9999), {}, "wait of 9,999 s"),
        (Stall(), {"timeout": 0.05, "retries": 0}, "timed out"),
        (Reply(200), {}, "empty"),
        (Reply(200, {"Link": "x" * 70_000}, DATA), {}, "header of the answer is longer than the limit"),
        (Reply(200, body=b"<!DOCTYPE html><p>Sign in"), {}, "web page"),
        (Reply(200, body=DATA[:-4]), {}, "not a whole gzip"),
        (Reply(200, body=DATA[:999] + b"damage" + DATA[1005:]), {}, "not a whole gzip"),
        (Reply(200, body=DATA), {"sha256": "0" * 64}, "SHA-256"),
        (Reply(200, body=DATA), {"max_bytes": 1000}, "larger than 1,000"),
        (Endless(), {"max_bytes": 10**6}, "larger than 1,000,000"),
    ],
)
def test_a_bad_answer_is_explained_and_leaves_nothing(path, fault, options, message):
    with loopback.serve({}, {"a.gz": [fault]}) as server, pytest.raises(DataError, match=message) as caught:
        download(server.url("a.gz"), path, **options)
    assert str(path) in str(caught.value)
    assert len(server.requests) == 1
    assert visible_files(path) == []


def test_a_long_header_does_no_harm(path):
    with loopback.serve({}, {"a.gz": [Reply(200, {"Content-Security-Policy": "x" * 60_000}, DATA)]}) as server:
        assert download(server.url("a.gz"), path).read_bytes() == DATA


def test_an_untrusted_certificate_is_named_with_a_fix_that_works(path, tmp_path, monkeypatch):
    certificate = loopback.certificate(tmp_path)
    with loopback.serve({"a.gz": DATA}, tls=certificate) as server:
        with pytest.raises(DataError, match=r"certificate is not trusted.*SSL_CERT_FILE") as caught:
            download(server.url("a.gz"), path)
        assert "Run again" not in str(caught.value) and server.connections == 1
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert download(server.url("a.gz"), path).read_bytes() == DATA


def test_only_http_is_spoken(path, tmp_path):
    with pytest.raises(DataError, match="http or https"):
        download((tmp_path / "a.gz").as_uri(), path)
